"""Draws three replies from the base model, with their log-probs."""

from common import Chat
from tinker import types

chat = Chat(__doc__)
prompt = types.ModelInput.from_ints(chat.prompt("What is the capital of France?"))
params = types.SamplingParams(max_tokens=16, temperature=0.7, seed=0)
for reply in chat.base.sample(prompt, 3, params).result().sequences:
    print(f"{sum(reply.logprobs):7.2f} {chat.text(reply.tokens)!r}")
chat.service.close("success").result()
