"""Times the `gpu` workload through PyTorch with PEFT in bf16, and prints one JSON line.

It samples with torch_decoder.py. The update is one pass of the clipped loss through transformers'
model, with its blocks and the loss under torch.compile, in micro-batches of like lengths that are
as large as memory allows. The weights are random. With no GPU it exits with 77.
"""

import argparse
import json
import sys
import time
from typing import Any, NamedTuple

import peft
import torch
import transformers
from torch_decoder import Decoder

STEPS = range(1, 5)  # the first is the warm-up
MOST_TOKENS = 16384  # a larger micro-batch only adds padding


class Shape(NamedTuple):
    hidden: int
    intermediate: int
    layers: int
    heads: int
    key_heads: int = 8
    head_size: int = 128
    vocabulary: int = 151936
    prompts: int = 16
    prompt_tokens: int = 256
    samples: int = 8
    fewest_new_tokens: int = 32
    new_tokens: int = 480


SHAPES = {  # as in bench/gpu.hpp
    "0.6B": Shape(1024, 3072, 28, 16),
    "4B": Shape(2560, 9728, 36, 32),
    "tiny": Shape(32, 48, 2, 4, 2, 16, 100, 2, 6, 4, 2, 9),
}


def mix(word: int) -> int:
    """SplitMix64's hash, as in cohort's RandomStream."""
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
    return word ^ word >> 31


def reply_lengths(shape: Shape, step: int) -> list[int]:
    """Those of `reply_length` in bench/step.hpp."""
    replies = range(1, shape.prompts * shape.samples + 1)
    words = [mix((mix(step) + reply * 0x9E3779B97F4A7C15) % 2**64) for reply in replies]
    choices = range(shape.fewest_new_tokens, shape.new_tokens + 1)
    return [choices[word % len(choices)] for word in words]


def config_of(shape: Shape) -> Any:
    return transformers.Qwen3Config(
        vocab_size=shape.vocabulary,
        hidden_size=shape.hidden,
        intermediate_size=shape.intermediate,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.key_heads,
        head_dim=shape.head_size,
        tie_word_embeddings=True,
    )


def make_model(shape: Shape, device: torch.device, dtype: torch.dtype = torch.bfloat16) -> Any:
    with device:
        base = transformers.AutoModelForCausalLM.from_config(config_of(shape), dtype=dtype)
    lora = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")
    return peft.get_peft_model(base, lora, autocast_adapter_dtype=False).get_base_model()


def head_logprobs(hidden: torch.Tensor, head: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    return -torch.nn.functional.cross_entropy((hidden @ head.T).float(), tokens, reduction="none")


class Step:
    def __init__(self, shape: Shape, device: torch.device) -> None:
        self.shape, self.device = shape, device
        self.model = make_model(shape, device)
        self.trained = [value for value in self.model.parameters() if value.requires_grad]
        self.optimizer = torch.optim.AdamW(self.trained, lr=3e-4, weight_decay=0, fused=True)
        self.longest = shape.prompt_tokens + shape.new_tokens
        self.decoder = Decoder(self.model, shape.prompts * shape.samples, self.longest)
        self.lengths = {step: reply_lengths(shape, step) for step in STEPS}
        self.sizes = {
            step: self.decoder.sizes(shape.prompt_tokens, self.lengths[step]) for step in STEPS
        }
        self.decoder.capture(size for sizes in self.sizes.values() for size in sizes)
        self.head_logprobs = head_logprobs
        self.micro_batch_tokens = 4 * self.longest

    def now(self) -> float:
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def backward(self, rows: slice, lengths: list[int], advantages: torch.Tensor) -> torch.Tensor:
        """Adds to the gradient, and gives the gap from the sampler's log-probs to the trainer's."""
        start = self.shape.prompt_tokens
        end = start + lengths[rows][0]
        tokens = self.decoder.tokens[rows, :end]
        real = torch.arange(end - start) < torch.tensor(lengths[rows])[:, None]
        row, place = real.nonzero().T.to(self.device)
        place = place + start
        hidden = self.model.model(tokens[:, :-1], use_cache=False).last_hidden_state
        head = self.model.lm_head.weight
        logprobs = self.head_logprobs(hidden[row, place - 1], head, tokens[row, place])
        change = logprobs - self.decoder.logprobs[rows][row, place]
        ratio, advantage = change.exp(), advantages[rows][row]
        gain = torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
        (-gain.sum() / sum(lengths)).backward()
        return change.detach().abs().max()

    def try_two_rows(self) -> None:
        self.backward(slice(2), [self.shape.new_tokens] * 2, torch.zeros(2, device=self.device))
        self.optimizer.zero_grad()

    def compile(self) -> bool:
        self.model.enable_input_require_grads()  # or the first block is compiled separately
        for layer in self.model.model.layers:
            layer.compile(dynamic=True)
        self.head_logprobs = torch.compile(head_logprobs, dynamic=True)
        try:
            self.try_two_rows()
        except Exception as error:
            print(f"torch.compile failed, so the update is not compiled: {error}", flush=True)
            torch.compiler.set_stance("force_eager")
            return False
        return True

    def fit_micro_batches(self) -> None:
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        self.try_two_rows()
        for_each_token = (torch.cuda.max_memory_allocated() - before) / (2 * self.longest)
        torch.cuda.empty_cache()
        room = 0.75 * torch.cuda.mem_get_info()[0]
        self.micro_batch_tokens = min(int(room / for_each_token), MOST_TOKENS)

    def update(self, lengths: list[int], order: torch.Tensor) -> dict[str, float]:
        rewards = torch.rand(self.shape.prompts, self.shape.samples, device=self.device)
        spread = rewards.std(dim=1, keepdim=True) + 1e-6
        advantages = ((rewards - rewards.mean(dim=1, keepdim=True)) / spread).flatten()[order]
        gaps, first = [], 0
        while first < len(lengths):
            fit = self.micro_batch_tokens // (self.shape.prompt_tokens + lengths[first])
            count = max(2, fit - fit % 2)  # a single row would be compiled again
            gaps.append(self.backward(slice(first, first + count), lengths, advantages))
            first += count
        norm = torch.nn.utils.clip_grad_norm_(self.trained, 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return {"gradient_norm": float(norm), "logprob_gap": float(torch.stack(gaps).max())}

    def __call__(self, step: int) -> dict[str, float]:
        shape = self.shape
        size = (shape.prompts, shape.prompt_tokens)
        prompts = torch.randint(shape.vocabulary, size, device=self.device)
        lengths, order = torch.tensor(self.lengths[step], device=self.device).sort(descending=True)
        start = self.now()
        self.decoder.sample(prompts, order // shape.samples, self.sizes[step])
        sampled = self.now()
        figures = self.update(lengths.tolist(), order)
        # Rounding gives far less. A sampler that is wrong, and so perhaps too quick, gives more.
        assert figures["logprob_gap"] < 1, f"the sampler and the trainer disagree: {figures}"
        return {"seconds": self.now() - start, "sampling_seconds": sampled - start} | figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=SHAPES)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--eager", action="store_true", help="leave torch.compile out")
    arguments = parser.parse_args()
    on_gpu = arguments.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        print("skipped: PyTorch sees no GPU")
        sys.exit(77)
    torch.manual_seed(0)
    torch.backends.cuda.enable_cudnn_sdp(False)  # it compiles a kernel for each new length
    step = Step(SHAPES[arguments.size], torch.device(arguments.device))
    compiled = not arguments.eager and step.compile()
    if on_gpu:
        step.fit_micro_batches()
    runs = [step(number) for number in STEPS][1:]
    settings = {
        "size": arguments.size,
        "reply_tokens": sum(sum(step.lengths[number]) for number in STEPS[1:]),
        "compiled": compiled,
        "micro_batch_tokens": step.micro_batch_tokens,
        "graphs": len(step.decoder.graphs) if on_gpu else 0,
        "peak_gigabytes": torch.cuda.max_memory_allocated() / 1e9 if on_gpu else None,
        "versions": {module.__name__: module.__version__ for module in (torch, transformers, peft)},
    }
    print(json.dumps(sorted(runs, key=lambda run: run["seconds"])[1] | settings))


if __name__ == "__main__":
    main()
