# What ./examples/quickstart trains with. docs/trainer.md lists every key.
model: HuggingFaceTB/SmolLM2-135M-Instruct
reward: math
max_tokens: 32
truncated_reward: 0  # a reply must end within max_tokens
steps: 64
prompts_per_step: 4
group_size: 8
learning_rate: 4e-4
decay_steps: 64
lora:
  rank: 16
  alpha: 32
