"""Each loss's value and gradient, from its formula. against_torch.py follows whole steps."""

import numpy as np
import pytest
from calls import logprobs, rollout, shifted, tokens
from tinker import RequestFailedError, types


def published(name, p, fixed, sampled, advantages):
    """A row's loss, as Tinker's documentation gives it. `fixed` is `p` without its gradient."""
    ratio = np.exp(p - sampled)
    if name == "gspo":
        ratio = np.exp(np.mean(fixed - sampled) + p - fixed)
    low, high = (0.9997, 1.0004) if name == "gspo" else (0.8, 1.2)
    clipped = -np.minimum(ratio * advantages, ratio.clip(low, high) * advantages)
    return {
        "importance_sampling": -ratio * advantages,
        "cispo": -np.exp(fixed - sampled).clip(0, 4) * p * advantages,
        "dro": 0.05 / 2 * (p - sampled) ** 2 - p * advantages,
    }.get(name, clipped)


@pytest.mark.parametrize("name", ["importance_sampling", "ppo", "cispo", "dro", "gspo"])
def test_a_loss_is_cross_entropy_weighted_by_its_slope(new_trainer, name):
    trainer, twin, ids = new_trainer(), new_trainer(), tokens(0, 30)
    p = np.array(logprobs(trainer, ids))
    advantages, noise = np.random.default_rng(0).normal(size=(2, len(p)))
    inputs = {"logprobs": p + noise, "advantages": advantages}
    inputs |= {"sequence_ratio_mask": np.ones(len(p))} if name == "gspo" else {}

    def loss(shift):
        return published(name, p + shift, p, p + noise, advantages)

    output = trainer.forward_backward([shifted(ids, **inputs)], name).result()
    assert output.metrics["loss:sum"] == pytest.approx(loss(0).sum(), rel=1e-4)
    weights = (loss(-1e-6) - loss(1e-6)) / 2e-6
    twin.forward_backward([shifted(ids, weights=weights)], "cross_entropy")
    adam = types.AdamParams(learning_rate=0.01, eps=1e-3)
    norms = [one.optim_step(adam).result().metrics["grad_norm"] for one in (trainer, twin)]
    assert norms[0] == pytest.approx(norms[1], rel=1e-4)
    assert logprobs(trainer, ids) == pytest.approx(logprobs(twin, ids), abs=1e-3)
    assert logprobs(trainer, ids) != pytest.approx(p, abs=1e-2)


def test_on_policy_stable_reinforce_is_the_policy_gradient(new_trainer):
    norms = []
    for name, settings in [("stable_reinforce", {"kl_coeff": 0}), ("importance_sampling", None)]:
        trainer = new_trainer()
        trainer.forward_backward(rollout(trainer, [5, 6])[1], name, settings)
        norms.append(trainer.optim_step(types.AdamParams()).result().metrics["grad_norm"])
    assert norms[0] == pytest.approx(norms[1], rel=1e-6)


def test_stable_reinforce_needs_true_records(new_trainer):
    trainer = new_trainer()
    with pytest.raises(RequestFailedError, match="record_stability_info"):
        trainer.forward_backward(rollout(trainer, [5, 6], False)[1], "stable_reinforce").result()
    first, second = rollout(trainer, [5, 6])[1][:2]
    mixed = first.with_provenance(second.model_input_spans, second.loss_fn_input_spans)
    with pytest.raises(RequestFailedError, match="not the tokens of the sequence"):
        trainer.forward_backward([mixed], "stable_reinforce").result()
