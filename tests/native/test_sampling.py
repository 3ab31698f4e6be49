"""The sampler's routes, and remote rewards."""

import cohort_client
import pytest
from cohort_client import CohortError, MathReward, Sampler
from native_support import MODEL, ROWS, chat
from pytest import approx, raises

PARAMS = {"max_tokens": 8, "seed": 1, "logprobs": 1}


@pytest.fixture
def sampler(client):
    return Sampler(client, MODEL)


def logprobs_of(sequence):
    return [position[0][1] for position in sequence["logprobs"]]


def test_the_trainer_has_the_samplers_bits_for_live_and_saved_adapters(sampler, new_model):
    model = new_model()
    model.forward_backward(ROWS)
    model.clip_grad_and_step()
    params = PARAMS | {"temperature": 0.7, "num_samples": 3}
    prompts = [chat("a"), {"text": "bc"}, {"input_ids": [70, 71]}]
    live = sampler.sample(prompts, sampling_params=params, adapter_name="adapter0")
    assert live == sampler.sample(prompts, sampling_params=params, adapter_uri=model.save())
    assert live != sampler.sample(prompts, sampling_params=params)
    sequences = [sequence for sample in live for sequence in sample["sequences"]]
    assert len(sequences) == 9
    rows = [sequence["new_input_feature"] for sequence in sequences]
    old = [logprobs_of(sequence) for sequence in sequences]
    model.set_loss("GRPOLoss")
    outputs = model.forward_backward(rows, temperature=0.7, advantages=[2] * 9, old_logps=old)
    assert [[value for value in row if value] for row in outputs["logps"]] == old
    assert outputs["loss"] == approx(-2, abs=1e-12)
    assert rows[0]["messages"][-1] == {"role": "assistant", "content": sequences[0]["decoded"]}


def test_a_seed_repeats_and_equal_prompts_differ(sampler):
    first, second = sampler.sample([chat("a")] * 2, sampling_params=PARAMS)
    assert first != second
    assert [first] == sampler.sample(
        {"input_ids": first["prompt_token_ids"]} | chat("a"), sampling_params=PARAMS
    )


def test_stops_and_alternatives(sampler, new_model):
    [whole] = sampler.sample(chat("a"), sampling_params=PARAMS | {"logprobs": 3})
    [sequence] = whole["sequences"]
    assert sequence["stop_reason"] == "length"
    for token, position in zip(sequence["tokens"], sequence["logprobs"], strict=True):
        assert position[0][0] == token and len({scored[0] for scored in position}) in (3, 4)
    [cut] = sampler.sample(chat("a"), sampling_params=PARAMS | {"stop": sequence["tokens"][:1]})
    assert cut["sequences"][0]["tokens"] == sequence["tokens"][:1]
    assert cut["sequences"][0]["stop_reason"] == "stop"

    row = {"text": "hello"}
    [scored] = sampler.sample(row, sampling_params={"max_tokens": 0, "prompt_logprobs": 2})
    assert scored["sequences"][0]["tokens"] == []
    assert scored["prompt_logprobs"] == [None, *new_model().forward_only(row)["logps"][0][:-2]]
    assert [top and len(top) for top in scored["topk_prompt_logprobs"]] == [None, 2, 2, 2, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampling_params": {"repetition_penalty": 0}}, "repetition_penalty"),
        ({"sampling_params": {"beams": 2}}, "beams.*the options are.*top_p"),
        ({"sampling_params": {"num_samples": 2}, "num_samples": 3}, "num_samples is 3"),
        ({"num_samples": 5000}, "1 to 1024"),
        ({"adapter_name": "nobody"}, "no adapter.*nobody"),
        ({"adapter_uri": "/tmp"}, "twinkle://RUN/KIND/NAME"),
    ],
)
def test_refusals(sampler, options, message):
    with raises(CohortError, match=message):
        sampler.sample(chat("a"), **options)


@pytest.mark.parametrize(
    ("name", "options", "row", "good", "bad", "values"),
    [
        ("MathReward", {}, {"answer": "1/2"}, r"\boxed{0.5}", "2", [1, 0]),
        ("ExactMatchReward", {"field": "a", "ignore_case": True}, {"a": "Y"}, "y", "n", [1, 0]),
        ("FormatReward", {"tags": ["b"]}, {}, "<b>x</b>", "x", [1, 0]),
        ("LengthReward", {"max": 2, "fade": 4}, {}, "ab", "abcd", [1, 0.5]),
        ("RepetitionReward", {"words": 1}, {}, "a b", "a a", [0, -0.5]),
        ("CountdownReward", {}, {"nums": [2, 3], "target": 6}, "2 * 3", "2 + 3", [1, 0]),
    ],
)
def test_rewards(client, name, options, row, good, bad, values):
    reward = getattr(cohort_client, name)(client, **options)
    assert reward.score([row, row], responses=[good, bad]) == values
    assert reward.score([row | chat("?", good), row | chat("?", bad)]) == values


def test_a_reward_that_cannot_be_worked_out_is_an_error_and_no_code_runs(client):
    with raises(CohortError, match="row 1: the row has no 'answer'"):
        MathReward(client).score([{"answer": 1}, {}], responses=["1", "1"])
    with raises(CohortError, match='"exec:true".*"MathReward"'):
        client.post("processor/twinkle/create", processor_type="reward", class_type="exec:true")
