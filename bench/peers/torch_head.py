"""Runs the `head` workload in PyTorch, once for each line of the input.

Each chunk goes backward as soon as it has gone forward, so no logits are computed twice. One chunk
of all the tokens is the plain form.
"""

import torch
from figures import seconds_of, serve, torch_flags

TOKENS, WIDTH, VOCABULARY = 2048, 896, 151936


def main() -> None:
    parser = torch_flags(__doc__)
    parser.add_argument("--chunk", type=int, default=TOKENS)
    given = parser.parse_args()
    torch.set_num_threads(given.threads)
    dtype = getattr(torch, given.dtype)
    reach = (3 / WIDTH) ** 0.5
    weights = torch.empty(VOCABULARY, WIDTH, dtype=dtype).uniform_(-reach, reach)
    hidden = torch.empty(TOKENS, WIDTH, dtype=dtype).uniform_(-1, 1)
    slopes = torch.empty(TOKENS, dtype=dtype).uniform_(-1, 1)
    targets = torch.randint(VOCABULARY, (TOKENS,))

    def gradient(x: torch.Tensor, target: torch.Tensor, slope: torch.Tensor) -> torch.Tensor:
        x = x.detach().requires_grad_()
        logprobs = -torch.nn.functional.cross_entropy(x @ weights.T, target, reduction="none")
        return torch.autograd.grad(logprobs, x, slope)[0]

    def run() -> torch.Tensor:
        chunks = zip(*(whole.split(given.chunk) for whole in (hidden, targets, slopes)))
        return torch.cat([gradient(*chunk) for chunk in chunks])

    serve(lambda: {"head": {"seconds": seconds_of(run)}})


if __name__ == "__main__":
    main()
