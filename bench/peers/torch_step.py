"""Times the `gpu` workload through PyTorch with PEFT in bf16, and prints one JSON line.

It samples with transformers' `generate`, and makes one pass of the clipped loss, as TRL does when
it is on policy. The weights are random, so nothing is downloaded.
"""

import argparse
import json
import statistics
import time
from typing import Any, NamedTuple

import peft
import torch
import transformers


class Shape(NamedTuple):
    prompts: int
    prompt_tokens: int
    samples: int
    new_tokens: int
    model: dict[str, int]


def sizes(vocabulary: int, hidden: int, mlp: int, layers: int, heads: int) -> dict[str, int]:
    return {
        "vocab_size": vocabulary,
        "hidden_size": hidden,
        "intermediate_size": mlp,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": 2,
    }


SHAPES = {
    "gpu": Shape(16, 256, 8, 256, sizes(151936, 896, 4864, 24, 14)),  # as in bench/gpu.hpp
    "tiny": Shape(2, 6, 4, 5, sizes(100, 32, 48, 2, 4)),  # to try this script out
}


class Step:
    def __init__(self, shape: Shape, device: torch.device, micro_batch: int) -> None:
        self.shape, self.device, self.micro_batch = shape, device, micro_batch
        config = transformers.AutoConfig.for_model("qwen2", tie_word_embeddings=True, **shape.model)
        with device:
            base = transformers.AutoModelForCausalLM.from_config(config).to(torch.bfloat16)
        lora = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")
        self.model: Any = peft.get_peft_model(base, lora, autocast_adapter_dtype=False)
        self.trained = [value for value in self.model.parameters() if value.requires_grad]
        self.optimizer = torch.optim.AdamW(self.trained, lr=3e-4, weight_decay=0, fused=True)

    def now(self) -> float:
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def sample(self) -> torch.Tensor:
        shape = self.shape
        size = (shape.prompts, shape.prompt_tokens)
        prompts = torch.randint(shape.model["vocab_size"], size, device=self.device)
        prompts = prompts.repeat_interleave(shape.samples, dim=0)
        self.model.eval()
        tokens: torch.Tensor = self.model.generate(
            input_ids=prompts,
            attention_mask=torch.ones_like(prompts),
            generation_config=transformers.GenerationConfig(
                do_sample=True, top_k=0, max_new_tokens=shape.new_tokens, pad_token_id=0
            ),
        )
        assert tokens.shape[1] == shape.prompt_tokens + shape.new_tokens
        return tokens

    def update(self, tokens: torch.Tensor) -> float:
        new = self.shape.new_tokens
        rewards = torch.rand(self.shape.prompts, self.shape.samples, device=self.device)
        spread = rewards.std(dim=1, keepdim=True) + 1e-6
        advantages = ((rewards - rewards.mean(dim=1, keepdim=True)) / spread).reshape(-1, 1)
        self.model.train()
        for first in range(0, len(tokens), self.micro_batch):
            rows = slice(first, first + self.micro_batch)
            logits = self.model(tokens[rows, :-1], use_cache=False, logits_to_keep=new).logits
            logprobs = logits.log_softmax(-1).gather(-1, tokens[rows, -new:, None])[..., 0].float()
            ratio = (logprobs - logprobs.detach()).exp()
            gain = torch.minimum(ratio * advantages[rows], ratio.clamp(0.8, 1.2) * advantages[rows])
            (-gain.sum() / (len(tokens) * new)).backward()
        norm = torch.nn.utils.clip_grad_norm_(self.trained, 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return float(norm)

    def __call__(self) -> dict[str, float]:
        start = self.now()
        tokens = self.sample()
        sampled = self.now()
        norm = self.update(tokens)
        return {
            "seconds": self.now() - start,
            "sampling_seconds": sampled - start,
            "gradient_norm": norm,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="gpu")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--micro-batch", type=int, help="sequences; by default 1 for each 2.5 GB")
    arguments = parser.parse_args()
    device = torch.device(arguments.device)
    memory = torch.cuda.mem_get_info()[0] if device.type == "cuda" else 10e9
    micro_batch = arguments.micro_batch or max(1, round(memory / 2.5e9))
    torch.manual_seed(0)
    step = Step(SHAPES[arguments.shape], device, micro_batch)
    step()
    runs = [step() for _ in range(3)]
    median = statistics.median(run["seconds"] for run in runs)
    result = next(run for run in runs if run["seconds"] == median)
    peak = torch.cuda.max_memory_allocated() / 1e9 if device.type == "cuda" else None
    print(json.dumps(result | {"micro_batch": micro_batch, "peak_gigabytes": peak}))


if __name__ == "__main__":
    main()
