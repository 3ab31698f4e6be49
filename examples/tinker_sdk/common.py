"""What the examples share: their flags, a training client, and chat in tokens."""

import argparse
from typing import Any

import tinker
from tinker import types


class Chat:
    """Connects to TINKER_BASE_URL with TINKER_API_KEY."""

    def __init__(self, description: str | None, steps: int = 0) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
        if steps:
            parser.add_argument("--steps", type=int, default=steps)
        self.flags = parser.parse_args()
        self.service = tinker.ServiceClient()
        self.base = self.service.create_sampling_client(base_model=self.flags.model).result()
        self.tokenizer = self.base.get_tokenizer()

    def trainer(self) -> Any:
        return self.service.create_lora_training_client(self.flags.model, rank=8).result()

    def prompt(self, question: str) -> list[int]:
        messages = [{"role": "user", "content": question}]
        text = self.tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, tokenize=False
        )
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def text(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True))

    def lesson(self, question: str, answer: str) -> types.Datum:
        """A datum that trains on the answer and its end token alone."""
        prompt = self.prompt(question)
        reply = [
            *self.tokenizer.encode(answer, add_special_tokens=False),
            self.tokenizer.eos_token_id,
        ]
        return shifted(prompt, reply, weights=[1.0] * len(reply))

    def ask(self, sampler: Any, question: str) -> str:
        params = types.SamplingParams(max_tokens=24, temperature=0)
        reply = sampler.sample(types.ModelInput.from_ints(self.prompt(question)), 1, params)
        return self.text(reply.result().sequences[0].tokens)


def shifted(prompt: list[int], reply: list[int], **by_reply_token: list[float]) -> types.Datum:
    """Each position's target is the next token. The inputs are 0 where that is of the prompt."""
    tokens = prompt + reply
    inputs = {name: [0.0] * (len(prompt) - 1) + values for name, values in by_reply_token.items()}
    return types.Datum(
        types.ModelInput.from_ints(tokens[:-1]), {"target_tokens": tokens[1:], **inputs}
    )


def teach(trainer: Any, lessons: list[types.Datum], steps: int) -> None:
    tokens = sum(sum(lesson.loss_fn_inputs["weights"].tolist()) for lesson in lessons)
    for step in range(steps):
        output = trainer.forward_backward(lessons, "cross_entropy")
        trainer.optim_step(types.AdamParams(learning_rate=1e-3)).result()
        print(f"step {step} loss {output.result().metrics['loss:sum'] / tokens:.3f}", flush=True)
