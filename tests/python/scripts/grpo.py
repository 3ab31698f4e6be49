"""grpo.py MODEL ADAPTER OUT"""

import sys

from datasets import Dataset
from peft import LoraConfig
from trl import GRPOConfig, GRPOTrainer

name, _, out = sys.argv[1:]
dataset = Dataset.from_list(
    [
        {"prompt": [{"role": "user", "content": f"Name a {thing}."}], "letter": thing[0]}
        for thing in ("fruit", "colour", "bird", "river")
    ]
)


def count_letter(completions, letter, **kwargs):
    return [reply[0]["content"].count(one) for reply, one in zip(completions, letter)]


async def brevity(completion_ids, **kwargs):
    return [-len(set(ids)) / 10 for ids in completion_ids]


trainer = GRPOTrainer(
    model=name,
    reward_funcs=[count_letter, brevity],
    args=GRPOConfig(
        out,
        learning_rate=1e-4,
        per_device_train_batch_size=4,
        num_generations=4,
        max_completion_length=12,
        reward_weights=[1.0, 0.5],
        beta=0.04,
        max_steps=2,
        logging_steps=1,
        bf16=False,
        use_cpu=True,
    ),
    train_dataset=dataset,
    peft_config=LoraConfig(r=4, target_modules="all-linear", task_type="CAUSAL_LM"),
)
trainer.train()
trainer.save_state()
trainer.model.save_pretrained(out)
