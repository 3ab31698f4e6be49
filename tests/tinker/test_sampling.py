import pickle

import numpy as np
import pytest
import torch
import transformers
from calls import logprobs, snapshot, step, text, tokens
from tinker import types

PROMPT = tokens(1, 70)


def params(**changes):
    return types.SamplingParams(**({"max_tokens": 20, "seed": 3, "stop": []} | changes))


def draw(sampler, **changes):
    return sampler.sample(text(PROMPT), 1, params(**changes)).result().sequences[0]


@pytest.fixture
def base(server, service):
    return service.create_sampling_client(base_model=server.model).result()


@pytest.fixture(scope="module")
def expected(server):
    """The base model's log-probs after each token of the prompt."""
    model = transformers.AutoModelForCausalLM.from_pretrained(server.model, dtype=torch.float64)
    return model(torch.tensor([PROMPT])).logits[0].log_softmax(-1).detach()


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-4)


def test_sample_and_forward_give_the_same_bits(new_trainer):
    trainer = step(step(new_trainer()))
    sampler = snapshot(trainer)
    reply = sampler.sample(text(PROMPT), 8, params(), include_prompt_logprobs=True).result()
    for sequence in reply.sequences:
        whole = PROMPT + sequence.tokens
        scored = reply.prompt_logprobs + sequence.logprobs
        assert [None, *logprobs(trainer, whole)] == scored
        assert sampler.compute_logprobs(text(whole)).result() == scored


def test_top_k_logprobs(base, expected):
    options = {"topk_prompt_logprobs": 3, "topk_sample_logprobs": 2, "prompt_logprobs_last_n": 5}
    reply = base.sample(text(PROMPT), 2, params(), include_prompt_logprobs=True, **options).result()
    assert reply.prompt_logprobs[:-5] == reply.topk_prompt_logprobs[:-5] == [None] * 65
    close(reply.prompt_logprobs[-5:], expected[range(64, 69), PROMPT[-5:]])
    top = expected[-6:-1].topk(3)
    assert reply.topk_prompt_logprobs_np.token_ids[-5:].tolist() == top.indices.tolist()
    close(reply.topk_prompt_logprobs_np.logprobs[-5:], top.values)
    for sequence in reply.sequences:
        assert sequence.topk_logprobs_np.logprobs.shape == (20, 2)
        close(sequence.topk_logprobs_np.logprobs[0], expected[-1].topk(2).values)
    assert base.sample(text(PROMPT), 1, params()).result().prompt_cache_hit_tokens == 70


def test_targets_and_draws_in_the_prompt(base, expected):
    targets = torch.tensor(tokens(2, 69 * 4)).view(69, 4)
    targets[:60, 1:] = targets[3] = -1
    wanted = targets >= 0
    scores = expected[:-1].gather(1, targets.clamp(min=0)) * wanted
    sparse = types.TensorData(
        targets[wanted].tolist(),
        "int64",
        [69, 4],
        [0, *wanted.sum(1).cumsum(0).tolist()],
        wanted.nonzero()[:, 1].tolist(),
    )
    for given in (types.TensorData.from_torch(targets), sparse):
        options = {"target_prompt_logprobs": given, "prompt_alt_tokens_k": 5}
        reply = base.sample(text(PROMPT), 1, params(), **options).result()
        assert reply.target_prompt_logprobs.sparse_col_indices == given.sparse_col_indices
        close(reply.target_prompt_logprobs.to_torch(), scores)
        drawn = reply.prompt_alt_tokens.tokens.to_torch()
        assert drawn.shape == (69, 5) and (drawn[:, 0] != drawn[:, 1]).any()
        close(reply.prompt_alt_tokens.logprobs.to_torch(), expected[:-1].gather(1, drawn))


def test_temperature_and_filters(base, expected):
    greedy = draw(base, temperature=0)
    assert greedy.tokens[0] == expected[-1].argmax()
    assert draw(base, top_k=1).tokens == draw(base, top_p=1e-6).tokens == greedy.tokens
    warm = draw(base, temperature=0.5)
    close(warm.logprobs[0], (2 * expected[-1]).log_softmax(-1)[warm.tokens[0]])


def test_a_reply_keeps_its_stop(base):
    whole = draw(base, max_tokens=None)
    assert (len(whole.tokens), whole.stop_reason) == (128 - 70, "length")
    letter = next(token for token in whole.tokens if 3 <= token < 97)
    until = whole.tokens[: whole.tokens.index(letter) + 1]
    for stop in ([letter], chr(letter + 30), ["unseen", chr(letter + 30)]):
        stopped = draw(base, max_tokens=None, stop=stop)
        assert (stopped.tokens, stopped.stop_reason) == (until, "stop")
        assert len(stopped.logprobs) == len(until)


def test_the_end_token_stops_unless_stop_is_empty(base):
    for stop, ends in [(None, True), ([], False)]:
        reply = base.sample(text([5]), 200, params(max_tokens=50, stop=stop)).result()
        with_end = [one for one in reply.sequences if 2 in one.tokens]
        assert with_end and all((one.stop_reason == "stop") == ends for one in with_end)


def test_snapshot_inflight_and_pickled_samplers(new_trainer):
    trainer = new_trainer()
    frozen, inflight = snapshot(trainer), snapshot(trainer, kind="inflight")
    before = draw(frozen).logprobs
    newest = snapshot(step(trainer), kind="inflight")
    assert draw(inflight).logprobs == draw(newest).logprobs != before
    assert draw(pickle.loads(pickle.dumps(frozen))).logprobs == before
