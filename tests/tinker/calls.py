"""Short forms of the SDK's calls."""

import os
import random
import subprocess
import sys
import urllib.request
from pathlib import Path

from tinker import types

text = types.ModelInput.from_ints


def tokens(seed, length):
    draw = random.Random(seed)
    return [draw.randrange(3, 300) for _ in range(length)]


def shifted(ids, **inputs):
    inputs = inputs or {"weights": [1.0] * (len(ids) - 1)}
    return types.Datum(text(ids[:-1]), {"target_tokens": ids[1:]} | inputs)


def step(trainer, seed=0):
    trainer.forward_backward([shifted(tokens(seed, 20))], "cross_entropy")
    trainer.optim_step(types.AdamParams(learning_rate=0.003)).result()
    return trainer


def logprobs(trainer, ids=None):
    output = trainer.forward([shifted(ids or tokens(99, 20))], "cross_entropy").result()
    return output.loss_fn_outputs[0]["logprobs"].tolist()


def snapshot(trainer, **options):
    return trainer.save_weights_and_get_sampling_client(**options).result()


def download(service, trainer, folder):
    path = trainer.save_weights_external(folder.name).result().path
    folder.mkdir()
    for name, url in (
        service.create_rest_client().get_external_weights_urls(path).result().urls.items()
    ):
        urllib.request.urlretrieve(url, folder / name)
    return folder


def from_sample(prompt, sequence, advantage):
    """A datum for the RL losses, with its provenance."""
    skipped, drawn, name = len(prompt) - 1, len(sequence.tokens), sequence.sequence_id
    return shifted(
        prompt + sequence.tokens,
        logprobs=[0.0] * skipped + sequence.logprobs,
        advantages=[0.0] * skipped + [advantage] * drawn,
    ).with_provenance(
        [
            types.PromptProvenanceSpan(sequence_id=name, length=skipped + 1),
            types.SampledProvenanceSpan(sequence_id=name, length=drawn - 1),
        ],
        [
            types.PromptProvenanceSpan(sequence_id=name, offset=1, length=skipped),
            types.SampledProvenanceSpan(sequence_id=name, length=drawn),
        ],
    )


def rollout(trainer, prompt, record=True):
    params = types.SamplingParams(max_tokens=7, stop=[], seed=0)
    sampler = snapshot(trainer, record_stability_info=record)
    sequences = sampler.sample(text(prompt), 4, params, topk_sample_logprobs=16).result().sequences
    return sequences, [from_sample(prompt, one, row - 1.2) for row, one in enumerate(sequences)]


PROMPT = tokens(1, 70)


def params(**changes):
    return types.SamplingParams(**({"max_tokens": 20, "seed": 3, "stop": []} | changes))


def draw(sampler, **changes):
    return sampler.sample(text(PROMPT), 1, params(**changes)).result().sequences[0]


def download_by_command(server, trainer, folder):
    """A training checkpoint and a sampler's, each into a folder of its own."""
    program = Path(sys.executable).parent / "tinker"
    for save in (trainer.save_state, trainer.save_weights_for_sampler):
        command = [program, "checkpoint", "download", save("a").result().path, "-o", folder]
        subprocess.run(command, env=os.environ | {"TINKER_BASE_URL": server.url}, check=True)
