"""The peers of the `gpu` benchmark, and tests/gpu's own sections, at a tiny size on the CPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "bench" / "peers"))

import torch_step  # noqa: E402
from torch_decoder import Decoder  # noqa: E402


def output(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def peer(name, *arguments):
    lines = output(sys.executable, ROOT / "bench" / "peers" / name, *arguments, "--device=cpu")
    return [json.loads(line) for line in lines.splitlines()]


def emulated(*arguments):
    return output(Path(os.environ["COHORT_BIN"]) / "peer-gpu", *arguments)


def test_the_peers_decoder_has_the_logits_of_transformers():
    torch.manual_seed(0)
    shape = torch_step.SHAPES["tiny"]
    model = torch_step.make_model(shape, torch.device("cpu"), torch.float32)
    for values in model.parameters():
        torch.nn.init.normal_(values, mean=1 if values.ndim == 1 else 0, std=0.2)
    start = shape.prompt_tokens
    decoder = Decoder(model, 8, start + shape.new_tokens, row_unit=2, key_unit=4)
    logits = []
    model.lm_head.register_forward_hook(lambda module, inputs, out: logits.append(out))

    for step in (1, 2):  # the second finds the first's keys in the cache, and another adapter
        lengths, order = torch.tensor(torch_step.reply_lengths(shape, step)).sort(descending=True)
        sizes = decoder.sizes(start, lengths.tolist())
        assert len(set(sizes)) > 3
        decoder.capture(sizes)
        prompts = torch.randint(shape.vocabulary, (shape.prompts, start))
        logits.clear()
        decoder.sample(prompts, order // shape.samples, sizes)
        assert decoder.tokens[:, :start].equal(prompts[order // shape.samples])
        for row, length in enumerate(lengths.tolist()):
            tokens = decoder.tokens[row, : start + length]
            wanted = model(tokens[None]).logits[0, start - 1 : -1].detach()
            found = torch.stack([batch[row] for batch in logits[:length]])
            torch.testing.assert_close(found, wanted, atol=1e-4, rtol=0)
            logprobs = wanted.log_softmax(-1).gather(1, tokens[start:, None])[:, 0]
            torch.testing.assert_close(
                decoder.logprobs[row, start : start + length], logprobs, atol=1e-4, rtol=0
            )
        for name, values in model.named_parameters():
            if "lora_B" in name:
                torch.nn.init.normal_(values, std=0.2)


@pytest.mark.parametrize("compiled", [False, True])
def test_the_peers_step_draws_as_many_tokens_as_ours_and_has_a_gradient(compiled):
    (theirs,) = peer("torch_step.py", "tiny", *([] if compiled else ["--eager"]))
    assert theirs["compiled"] == compiled
    assert 0 < theirs["sampling_seconds"] < theirs["seconds"]
    assert theirs["gradient_norm"] > 0 and theirs["logprob_gap"] < 0.05
    ours = json.loads(emulated("step", "tiny").splitlines()[0])
    assert (ours["reply_tokens"], ours["reused_share"]) == (theirs["reply_tokens"], 1)


def test_the_peer_times_the_products_that_we_do(tmp_path):
    (tmp_path / "ours").write_text(emulated("products", "tiny"))
    ours = [json.loads(line) for line in (tmp_path / "ours").read_text().splitlines()]
    theirs = peer("torch_products.py", tmp_path / "ours")
    assert all(line.pop("seconds") > 0 for line in ours + theirs)
    assert ours == theirs != []
