"""sft.py MODEL ADAPTER OUT"""

import sys

from datasets import Dataset
from peft import PeftModel
from transformers import AutoModelForCausalLM
from trl import SFTConfig, SFTTrainer

name, adapter, out = sys.argv[1:]
dataset = Dataset.from_list(
    [
        {
            "messages": [
                {"role": "user", "content": f"What is {a} times {b}?"},
                {"role": "assistant", "content": f"{a} times {b} is {a * b}." + " Yes." * (a % 3)},
            ]
        }
        for a in range(2, 7)
        for b in range(11, 15)
    ]
)
model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
model = PeftModel.from_pretrained(model, adapter, is_trainable=True)

trainer = SFTTrainer(
    model=model,
    args=SFTConfig(
        out,
        learning_rate=2e-4,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        num_train_epochs=1,
        logging_steps=1,
        bf16=False,
        use_cpu=True,
    ),
    train_dataset=dataset,
)
trainer.train()
trainer.save_state()
model.save_pretrained(out)
