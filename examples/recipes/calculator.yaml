# GRPO with a calculator, on word problems whose numbers are too large for the model alone.
# `./examples/recipe calculator` runs calculator_warmup.yaml first, and passes its adapter.
model: HuggingFaceTB/SmolLM2-135M-Instruct
data: build/recipes/calculator_train.jsonl
test_data: build/recipes/calculator_test.jsonl
tools: [calculator]
reward: math
max_turns: 2
max_tokens: 48
truncated_reward: 0
steps: 40
prompts_per_step: 4
group_size: 8
learning_rate: 2e-4
