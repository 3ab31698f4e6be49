# SFT that gives the model a new name, tested on phrasings that it never saw.
mode: sft
model: HuggingFaceTB/SmolLM2-135M-Instruct
data: build/recipes/self_cognition_train.jsonl
test_data: build/recipes/self_cognition_test.jsonl
preprocessor: self_cognition:name=Juniper,author=Orchard Lab
reward: regex:Juniper
max_tokens: 24
steps: 20
prompts_per_step: 8
learning_rate: 1e-3
schedule: cosine:steps=20,floor=0.1
