"""dpo.py MODEL ADAPTER OUT"""

import sys

from datasets import Dataset
from peft import AutoPeftModelForCausalLM
from transformers import AutoTokenizer
from trl import DPOConfig, DPOTrainer

name, adapter, out = sys.argv[1:]
dataset = Dataset.from_list(
    [
        {
            "prompt": [{"role": "user", "content": f"What is {a} plus {b}?"}],
            "chosen": [{"role": "assistant", "content": f"It is {a + b}."}],
            "rejected": [{"role": "assistant", "content": f"I think that it may be {a * b}."}],
        }
        for a in range(2, 7)
        for b in range(11, 13)
    ]
)

trainer = DPOTrainer(
    model=AutoPeftModelForCausalLM.from_pretrained(adapter, is_trainable=True, dtype="float32"),
    args=DPOConfig(
        out,
        learning_rate=5e-5,
        per_device_train_batch_size=2,
        max_steps=5,
        logging_steps=1,
        bf16=False,
        use_cpu=True,
    ),
    train_dataset=dataset,
    processing_class=AutoTokenizer.from_pretrained(name),
)
trainer.train()
trainer.save_state()
trainer.save_model()
