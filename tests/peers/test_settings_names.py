"""The table of settings in docs/peers.md names what the installed peers really have."""

import dataclasses
import importlib.util
import inspect
import re
from pathlib import Path

import peft
import transformers
import trl
import yaml

TABLE = (Path(__file__).parents[2] / "docs/peers.md").read_text().split("## Settings")[1]
ROWS = re.findall(r"^\|(.*)\|(.*)\| .* \|$", TABLE.split("\n## ")[0], re.MULTILINE)[1:]


def names_in(column):
    return {name for row in ROWS for name in re.findall("`(.*?)`", row[column])}


def test_trl_has_the_names():
    configs = [trl.GRPOConfig, trl.SFTConfig, trl.DPOConfig, trl.ModelConfig, trl.ScriptArguments]
    configs += [trl.DatasetMixtureConfig, peft.LoraConfig]
    known = {field.name for config in configs for field in dataclasses.fields(config)}
    known |= inspect.signature(trl.GRPOTrainer.__init__).parameters.keys()
    known |= vars(transformers.GenerationConfig()).keys()
    assert names_in(0) - known == {"model_name", "warmup_ratio"}  # Unsloth's, and transformers 4's


def test_verl_has_the_names():
    def keys(tree, prefix):
        for name, value in tree.items():
            yield f"{prefix}{name}".removeprefix("actor_rollout_ref.")
            if isinstance(value, dict):
                yield from keys(value, f"{prefix}{name}.")

    folder = Path(importlib.util.find_spec("verl").origin).parent
    config = yaml.safe_load((folder / "trainer/config/_generated_ppo_trainer.yaml").read_text())
    assert len(names_in(1)) > 60 and names_in(1) <= set(keys(config, ""))
