# Teaches the form of a tool call, on plain additions. calculator.yaml starts from its adapter.
mode: sft
model: HuggingFaceTB/SmolLM2-135M-Instruct
data: build/recipes/calculator_warmup.jsonl
tools: [calculator]
steps: 12
prompts_per_step: 4
learning_rate: 1e-3
schedule: linear:steps=12,floor=0.3
