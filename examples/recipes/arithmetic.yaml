# GRPO on one-step word problems: what ./examples/quickstart runs. docs/trainer.md lists every key.
model: HuggingFaceTB/SmolLM2-135M-Instruct
data: build/recipes/arithmetic_train.jsonl
test_data: build/recipes/arithmetic_test.jsonl
reward: math
max_tokens: 32
truncated_reward: 0  # a reply must end within max_tokens
steps: 64
prompts_per_step: 4
group_size: 8
learning_rate: 4e-4
schedule: linear:steps=64,floor=0.1
lora:
  rank: 16
  alpha: 32
