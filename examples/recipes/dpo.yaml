# DPO that prefers the right equation for a word problem to one with another operation.
mode: dpo
model: HuggingFaceTB/SmolLM2-135M-Instruct
data: build/recipes/dpo_train.jsonl
test_data: build/recipes/dpo_test.jsonl
loss: dpo:beta=0.1
steps: 16
prompts_per_step: 6
learning_rate: 2e-4
