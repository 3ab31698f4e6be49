"""GRPO on sums: a reply earns 1 if it ends in time and its last number is right."""

import random
import re
import statistics

from common import Chat, shifted
from tinker import types

PROMPTS, GROUP = 6, 8

chat = Chat(__doc__, steps=12)
trainer = chat.trainer()
draw = random.Random(0)


def grade(reply: types.SampledSequence, answer: int) -> float:
    numbers = re.findall(r"\d+", chat.text(reply.tokens))
    return float(reply.stop_reason == "stop" and numbers[-1:] == [str(answer)])


for step in range(chat.flags.steps):
    sampler = trainer.save_weights_and_get_sampling_client().result()
    params = types.SamplingParams(max_tokens=16, seed=step)
    groups = []
    for _ in range(PROMPTS):
        a, b = draw.randrange(10), draw.randrange(10)
        prompt = chat.prompt(f"What is {a} + {b}?")
        groups.append(
            (prompt, a + b, sampler.sample(types.ModelInput.from_ints(prompt), GROUP, params))
        )

    data, means = [], []
    for prompt, answer, future in groups:
        replies = future.result().sequences
        rewards = [grade(reply, answer) for reply in replies]
        mean, spread = statistics.mean(rewards), statistics.stdev(rewards)
        means.append(mean)
        for reply, reward in zip(replies, rewards):
            if spread > 0:
                advantages = [(reward - mean) / spread] * len(reply.tokens)
                data.append(
                    shifted(prompt, reply.tokens, logprobs=reply.logprobs, advantages=advantages)
                )
    if data:
        output = trainer.forward_backward(data, "ppo")
        trainer.optim_step(types.AdamParams(learning_rate=5e-4)).result()
        output.result()
    print(f"step {step} reward {statistics.mean(means):.3f}", flush=True)
chat.service.close("success").result()
