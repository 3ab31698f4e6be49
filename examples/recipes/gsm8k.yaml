# GRPO on GSM8K (Cobbe et al., 2021), from your own copy in JSON Lines or Parquet:
#
#     ./examples/recipe gsm8k --data train.jsonl --test-data test.jsonl
model: HuggingFaceTB/SmolLM2-360M-Instruct
preprocessor: gsm8k
system: Solve the problem step by step, and end with the answer as a number.
reward: math
max_tokens: 256
truncated_reward: 0
max_test_rows: 200
steps: 200
prompts_per_step: 8
group_size: 8
resample_rounds: 2
loss: ppo:low=0.2,high=0.28
learning_rate: 1e-4
schedule: constant:warmup=5
