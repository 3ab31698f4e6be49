"""Short forms of the SDK's calls."""

import random
import urllib.request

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
