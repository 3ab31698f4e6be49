"""The cookbook's recipes at the length where they learn. docs/results.md has the figures."""

from statistics import mean

from recipes import CONVERSATIONS, run_recipe


def test_math_rl_raises_its_reward(real, tmp_path):
    flags = {"groups_per_batch": 8, "group_size": 8, "lora_rank": 8, "learning_rate": 2e-4}
    # Within the recipe's own 5 tokens this model is so seldom right that a run may never start.
    steps = run_recipe(real, "math_rl", tmp_path, max_tokens=16, max_steps=10, **flags)
    rewards = [step["env/all/reward/total"] for step in steps]
    print("math_rl", rewards)
    assert mean(rewards[-3:]) >= mean(rewards[:2]) + 0.2


def test_chat_sl_lowers_its_loss(real, tmp_path):
    flags = {"batch_size": 4, "max_length": 256, "lora_rank": 8, "learning_rate": 1e-3}
    steps = run_recipe(real, "chat_sl", tmp_path, dataset=CONVERSATIONS, max_steps=16, **flags)
    losses = [step["train_mean_nll"] for step in steps]
    print("chat_sl", losses)
    assert mean(losses[-4:]) <= 0.8 * mean(losses[:2])


def test_guess_number_takes_a_step(real, tmp_path):
    flags = {"batch_size": 2, "group_size": 2, "max_tokens": 8, "max_steps": 1}
    [step] = run_recipe(real, "multiplayer_rl.guess_number", tmp_path, **flags)
    assert step["optim/kl_sample_train_v1"] == 0
