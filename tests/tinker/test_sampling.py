import pickle

from calls import PROMPT, draw, logprobs, params, snapshot, step, text


def test_sample_and_forward_give_the_same_bits(new_trainer):
    trainer = step(step(new_trainer()))
    sampler = snapshot(trainer)
    reply = sampler.sample(text(PROMPT), 8, params(), include_prompt_logprobs=True).result()
    for sequence in reply.sequences:
        whole = PROMPT + sequence.tokens
        scored = reply.prompt_logprobs + sequence.logprobs
        assert [None, *logprobs(trainer, whole)] == scored
        assert sampler.compute_logprobs(text(whole)).result() == scored


def test_top_k_logprobs_and_filters(base):
    options = {"topk_prompt_logprobs": 20, "topk_sample_logprobs": 2, "prompt_logprobs_last_n": 5}
    greedy = params(temperature=0)
    reply = base.sample(text(PROMPT), 1, greedy, include_prompt_logprobs=True, **options).result()
    assert reply.prompt_logprobs[:-5] == reply.topk_prompt_logprobs[:-5] == [None] * 65
    scores = [score for _, score in reply.topk_prompt_logprobs[-1]]
    assert len(scores) == 20 and scores == sorted(scores, reverse=True)
    [sequence] = reply.sequences
    assert sequence.topk_logprobs_np.token_ids[:, 0].tolist() == sequence.tokens
    assert draw(base, top_k=1).tokens == draw(base, top_p=1e-6).tokens == sequence.tokens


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
