# GRPO on GSM8K (Cobbe et al., 2021), within an hour on 2 cores. docs/results.md has its figures.
# It takes the hub's dataset, or your own copy: --data train.jsonl --test-data test.jsonl
model: ibm-granite/granite-4.0-350m
model_mode: int8
data: openai/gsm8k:main
test_data: openai/gsm8k:main
preprocessor: gsm8k
system: Solve the problem step by step, and end with the answer as a number.
reward: math
max_tokens: 320
truncated_reward: 0
steps: 140
prompts_per_step: 8
group_size: 8
learning_rate: 4e-5
schedule: linear:warmup=5,floor=0.1
