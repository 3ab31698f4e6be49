"""Runs the `sft` workload in PyTorch with PEFT, once for each line of the input."""

import peft
import torch
import transformers
from figures import MODEL, seconds_of, serve, torch_flags

ROWS, TOKENS = 4, 256


def main() -> None:
    parser = torch_flags(__doc__)
    parser.add_argument("--micro-batch", type=int, choices=[1, 2, 4], default=4)
    given = parser.parse_args()
    torch.set_num_threads(given.threads)
    base = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=given.dtype)
    lora = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")
    model = peft.get_peft_model(base, lora, autocast_adapter_dtype=False).train()
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=3e-4, fused=True)

    def step() -> None:
        for rows in torch.randint(base.config.vocab_size, (ROWS, TOKENS)).split(given.micro_batch):
            loss = model(input_ids=rows, labels=rows, use_cache=False).loss
            (loss * given.micro_batch / ROWS).backward()
        torch.nn.utils.clip_grad_norm_(trained, 1, error_if_nonfinite=True)
        optimizer.step()
        optimizer.zero_grad()

    serve(lambda: {"sft": {"seconds": seconds_of(step)}})


if __name__ == "__main__":
    main()
