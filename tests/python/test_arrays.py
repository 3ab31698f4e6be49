import tracemalloc

import cohort
import numpy as np
import pytest


class Foreign:
    """A tensor of another library, which speaks DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


@pytest.fixture
def draw():
    return np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_grpo_by_its_formula_into_the_callers_memory(draw, dtype):
    rewards, out = draw.random(12).astype(dtype), np.zeros(12, dtype)
    found = cohort.advantages(Foreign(rewards), list("abc" * 4), "grpo:epsilon=0", out=Foreign(out))
    by_group = rewards.reshape(4, 3)
    expected = (by_group - by_group.mean(0)) / by_group.std(0, ddof=1)
    assert np.shares_memory(found, out) and out == pytest.approx(expected.ravel(), abs=1e-5)


def test_every_estimator_of_groups_agrees_with_the_pipeline(draw):
    rewards, lengths = draw.random(8), draw.integers(1, 5, 8)
    rows = [
        {"task": i % 2, "run": i, "tokens": [1] * (n + 1), "prompt_length": 1, "reward": reward}
        for i, (reward, n) in enumerate(zip(rewards, lengths))
    ]
    for name in ("grpo", "rloo", "reinforce", "opo", "pass_at_k", "opmd"):
        expected = [row["advantages"][0] for row in cohort.process(rows, name)]
        found = cohort.advantages(rewards, np.arange(8) % 2, name, lengths=lengths)
        assert found == pytest.approx(expected, abs=1e-6) and found.any()


def test_an_estimator_of_ones_own():
    rewards = [1, 5, np.nan, 2, 7, 3]
    found = cohort.advantages(
        rewards, [0, 0, 0, 1, 1, 1], lambda own: own - own.min(), missing=np.isnan(rewards)
    )
    assert found.tolist() == [0, 4, 0, 0, 5, 1]
    with pytest.raises(ZeroDivisionError) as caught:
        cohort.advantages([1, 2], [0, 0], lambda own: 1 / 0)
    assert caught.traceback[-1].name == "<lambda>"


def test_gae_steps_over_what_is_masked():
    rewards, values = [[0, 0, 0, 1.0]], [[0.5, np.nan, 0.25, 0.75]]
    found, returns = cohort.token_advantages(
        rewards, "gae:whiten=false,gamma=1,lambda=1", values=values, mask=[[1, 0, 1, 1]]
    )
    assert found.tolist() == [[0.5, 0, 0.75, 0.25]] and returns.tolist() == [[1, 0, 1, 1]]


def batch_of(draw, rows=6, width=5):
    logprobs = -draw.random((rows, width))
    return logprobs, {
        "mask": np.arange(width) < draw.integers(1, width, (rows, 1)),
        "old_logprobs": logprobs + draw.normal(0, 0.3, logprobs.shape),
        "reference_logprobs": logprobs + draw.normal(0, 0.3, logprobs.shape),
        "advantages": draw.normal(size=rows),
    }


def squared(tokens):
    gap = tokens.logprobs - tokens.old_logprobs
    return tokens.advantages * gap**2, 2 * tokens.advantages * gap


@pytest.mark.parametrize("objective", ["ppo", "gspo:low=0.2,high=0.2", "sft", "dpo", squared])
def test_a_gradient_is_the_losss_slope(draw, objective):
    logprobs, arrays = batch_of(draw)
    arrays["kl"] = "k3:coefficient=0.1"
    gradient = cohort.loss(logprobs, objective, **arrays).gradient
    way = draw.normal(size=logprobs.shape) * 1e-6
    up, down = (cohort.loss(logprobs + s * way, objective, **arrays).value for s in (1, -1))
    assert (up - down) / 2 == pytest.approx((gradient * way).sum(), rel=1e-5)
    assert gradient[arrays["mask"]].all() and not gradient[~arrays["mask"]].any()


@pytest.mark.parametrize("seed", range(20))
def test_placeholders_and_the_layout_change_no_bit(seed):
    draw = np.random.default_rng(seed)
    logprobs, arrays = batch_of(draw)
    rewards, runs = draw.random(6), np.sort(draw.integers(0, 3, 6))
    arrays["advantages"] = cohort.advantages(rewards, np.zeros(6, int))
    expected = cohort.loss(logprobs, **arrays)
    for index, placeholders in (cohort.pad_steps(runs, 7), cohort.pad_to_multiple(6, 4)):
        assert len(index) in (8, 7 * len(set(runs)))
        padded = {key: value[index] for key, value in arrays.items()}
        padded["advantages"] = cohort.advantages(
            rewards[index], index * 0, placeholders=placeholders
        )
        spoilt = np.where(placeholders[:, None], np.nan, logprobs[index])
        found = cohort.loss(spoilt, placeholders=placeholders, **padded)
        assert found.value == expected.value and not found.gradient[placeholders].any()
        assert np.array_equal(found.gradient[~placeholders], expected.gradient)
    mask = arrays.pop("mask")
    flat = {key: value[mask] if value.ndim == 2 else value for key, value in arrays.items()}
    if mask.sum() > 6:
        found = cohort.loss(logprobs[mask], offsets=np.r_[0, mask.sum(1).cumsum()], **flat)
        assert found.value == expected.value


def test_a_loss_copies_no_array(draw):
    logprobs = -draw.random((100, 1000), np.float32)
    arrays = {"old_logprobs": logprobs, "advantages": logprobs, "mask": logprobs < -0.5}
    tracemalloc.start()
    found = cohort.loss(Foreign(logprobs), **{key: Foreign(one) for key, one in arrays.items()})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < logprobs.size / 2 and found.gradient.dtype == np.float32


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda: cohort.advantages([1, 2], [0]), r"group_ids has the shape \(1,\)"),
        (lambda: cohort.advantages([1, np.nan], [0, 0]), "row 1: reward is nan"),
        (lambda: cohort.advantages([1, 2], [0, 0], "gae"), "choose from grpo"),
        (lambda: cohort.advantages([1, 2], [0, 0], out=np.zeros(4)[::2]), "out must be"),
        (lambda: cohort.advantages([1, 2], [0, 0], out=[0.0, 0.0]), "out must be"),
        (lambda: cohort.advantages([1, 2], [0, 0], lambda own: [0]), "estimator's result"),
        (lambda: cohort.loss([[-1.0]]), "logprobs is missing"),
        (lambda: cohort.loss([-1.0, -2.0], "sft"), "give a matrix"),
        (lambda: cohort.loss([-1.0, -2.0], "sft", offsets=[0, 3]), "offsets"),
        (lambda: cohort.loss([[-1.0]], lambda tokens: 0.5), "two arrays"),
        (lambda: cohort.pad_steps([0, 0], 1, too_long="error"), "its run has 2 steps"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(cohort.InputError, match=cause):
        call()
