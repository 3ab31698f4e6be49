"""The model and the adapter that a trainer's arguments stand for, on an engine."""

import dataclasses
import json
import os
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cohort import _native
from cohort._errors import InputError
from cohort._progress import Chores
from cohort._settings import make_config, to_json
from cohort.model import BASE, POLICY, REFERENCE
from cohort.trl import torch_model
from cohort.trl.config import TrainingConfig, lacking
from cohort.trl.text import Text

_CONFIG = "adapter_config.json"
_INERT_AT_LOADING = """dtype torch_dtype device_map attn_implementation trust_remote_code use_cache
    low_cpu_mem_usage use_kernels use_safetensors""".split()
_NO_ADAPTER = """\
without peft_config TRL tunes every weight, and cohort trains LoRA adapters alone. Add
    peft_config=LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"),
with LoraConfig from peft or cohort.trl. LoRA wants about ten times the learning_rate."""


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{file} is no JSON object: {error}") from None


def _fields_of(peft_config: Any) -> dict[str, Any]:
    if hasattr(peft_config, "to_dict"):
        peft_config = peft_config.to_dict()
    elif dataclasses.is_dataclass(peft_config) and not isinstance(peft_config, type):
        peft_config = dataclasses.asdict(peft_config)
    if not isinstance(peft_config, Mapping):
        raise InputError(f"peft_config is a {type(peft_config).__name__}, and not a LoraConfig")
    return dict(json.loads(to_json({"peft_type": "LORA", **peft_config})))


class Policy:
    """Its files are fetched at once. `load` comes after the data has been read."""

    engine: _native.Engine

    def __init__(self, model: Any, args: TrainingConfig, peft_config: Any, tokenizer: Any) -> None:
        self._args = args
        self._scratch = tempfile.TemporaryDirectory(prefix="cohort-")
        self._torch = None if isinstance(model, str | os.PathLike) else model
        self._was_given = self._torch is not None
        self._agreed: Any = None  # the object's adapter, when it last had the engine's weights
        self._moved = False  # whether the engine's have changed since
        self._start: Path | None = None  # the adapter to start from
        self._fields = None if peft_config is None else _fields_of(peft_config)
        if self._torch is None:
            name, revision = self._read_name(os.fspath(model))
        else:
            name, revision = torch_model.source_of(model)
        if (self._fields is None) != (self._start is not None or torch_model.is_peft(model)):
            already = "the model has an adapter already; leave out peft_config, or merge it first"
            raise InputError(_NO_ADAPTER if self._fields is None else already)

        self._settings = {"model": name, "revision": revision, **self._how_to_compute()}
        self._files = self._config({}).fetch()
        self.context = self._files.context
        self._refuse_noise()
        own = self._start if self._start and (self._start / "tokenizer.json").exists() else None
        folder, spare = self._files.folder, self._spare("tokenizer")
        self.text = Text(folder, own or folder, tokenizer, args.trust_remote_code, spare)
        self._choose_adapter()
        self.reference = BASE if self._fields is not None else REFERENCE

    def load(self, longest_row: int, settings: Mapping[str, Any]) -> None:
        """`settings` describe a step, for the memory plan."""
        config = self._config({"adapter": self._start, **settings})
        if self._start is None:
            config.set_peft(self._files, to_json(self._fields))
        self.engine = _native.Engine(config, longest_row)
        if self._start is None:
            self.engine.make_adapter(POLICY, config)
        else:
            self.engine.load_adapter(POLICY, self._start, False)
        if self.reference == REFERENCE:
            self.engine.copy_adapter(POLICY, REFERENCE)

    def optimize(self, adamw: Mapping[str, float]) -> tuple[float, bool]:
        self._moved = True
        return self.engine.optimize(POLICY, to_json(adamw))

    def load_adapter(self, folder: Path) -> None:
        self._moved = True
        self.engine.load_adapter(POLICY, folder, False)

    def save_checkpoint(self, file: Path) -> None:
        state = {"micro_batch_tokens": self.engine.micro_batch_tokens}
        self.engine.save_checkpoint(POLICY, file, to_json(state))

    def load_checkpoint(self, file: Path) -> None:
        self._moved = True
        state = json.loads(self.engine.load_checkpoint(POLICY, file))
        self.engine.micro_batch_tokens = state["micro_batch_tokens"]

    def adapter_form(self) -> dict[str, Any]:
        self.engine.save_adapter(POLICY, folder := self._spare("latest"))
        names = (
            "r lora_alpha use_rslora target_modules target_parameters rank_pattern alpha_pattern"
        )
        fields = _read(folder / _CONFIG)
        return {name: fields.get(name) for name in names.split()}

    def generation_config(self) -> dict[str, Any]:
        if self._was_given and self._torch is not None:
            return dict(self._torch.generation_config.to_dict())
        file = self._files.folder / "generation_config.json"
        return _read(file) if file.exists() else {}

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Writes the adapter for PEFT, with its tokenizer."""
        self._save_adapter(Path(folder))
        if self._was_given and self._torch is not None:
            if torch_model.is_only_a_part(self._torch, _read(Path(folder) / _CONFIG)):
                self.as_peft_model().save_pretrained(folder)  # under the names that it has
        self.text.save(Path(folder))

    def as_peft_model(self) -> Any:
        if self._torch is None or self._moved:
            self._save_adapter(folder := self._spare("latest"))
            if self._torch is None:
                dtype = (self._args.model_init_kwargs or {}).get("dtype", "float32")
                self._torch = torch_model.load(self._files.folder, folder, dtype)
            torch_model.set_weights(self._torch, folder)
            torch_model.end_with(self._torch, self.text.tokenizer.eos_token_id)
            self._agreed, self._moved = torch_model.adapter_weights(self._torch), False
        return self._torch

    def update_torch_model(self) -> None:
        if self._torch is not None:
            self.as_peft_model()

    def follow_torch_model(self) -> None:
        """Takes the adapter's weights from the object, if the script has changed them there."""
        if self._torch is None:
            return
        if not (now := torch_model.adapter_weights(self._torch)):  # it has been merged
            self._torch = None
            return
        torch_model.check_trainable(self._torch)
        if not torch_model.are_equal(now, self._agreed):
            self.load_adapter(torch_model.save_adapter(self._torch, self._spare("changed")))
            self._agreed, self._moved = now, False

    def _save_adapter(self, folder: Path) -> None:
        self.engine.save_adapter(POLICY, folder)
        if self.dropout:
            fields = _read(folder / _CONFIG) | {"lora_dropout": self.dropout}
            draft = folder / f".{_CONFIG}.draft"
            draft.write_text(json.dumps(fields, indent=2) + "\n", encoding="utf-8")
            draft.replace(folder / _CONFIG)

    def _spare(self, name: str) -> Path:
        return Path(self._scratch.name) / name

    def _config(self, more: Mapping[str, Any]) -> _native.Config:
        config = make_config({**self._settings, **more})
        Chores(quiet=bool(self._args.disable_tqdm)).follow(config)
        return config

    def _read_name(self, name: str) -> tuple[str, str | None]:
        given = dict(self._args.model_init_kwargs or {})
        revision = given.pop("revision", None)
        for key, value in given.items():
            if (
                key not in _INERT_AT_LOADING
                and value is not None
                and not torch_model.is_dropout(key)
            ):
                raise lacking(f"model_init_kwargs[{key!r}]")
        if not (Path(name) / _CONFIG).is_file():
            return name, revision
        self._start = Path(name)
        fields = _read(self._start / _CONFIG)
        return fields.get("base_model_name_or_path") or "", revision or fields.get("revision")

    def _how_to_compute(self) -> dict[str, Any]:
        args = self._args
        if args.backend is None and not args.use_cpu and _native.has_gpu():
            remedy = "set backend='cuda'" if _native.has_cuda() else "build cohort with nvcc"
            warnings.warn(f"training on the CPU; to use this machine's GPU, {remedy}", stacklevel=5)
        return {
            "backend": args.backend,
            "model_mode": args.model_mode or (None if args.bf16 or args.fp16 else "fp32"),
            "threads": args.threads,
            "memory_mb": args.memory_mb,
            "seed": args.seed,
        }

    def _refuse_noise(self) -> None:
        """Refuses what the model's config would have TRL do in training."""
        given = self._args.model_init_kwargs or {}
        loaded = self._torch
        config = loaded.config.to_dict() if loaded else _read(self._files.folder / "config.json")
        config = (config.get("text_config") or config) | ({} if loaded else given)
        for key in filter(torch_model.is_dropout, config):
            if config[key]:
                remedy = f"set model.config.{key}" if loaded else f"set model_init_kwargs[{key!r}]"
                raise lacking(f"the model's {key}={config[key]}", f"{remedy} to 0")
        coefficient = self._args.router_aux_loss_coef
        experts = config.get("num_experts") or config.get("num_local_experts")
        if coefficient is None and experts and "gemma" not in config.get("model_type", ""):
            coefficient = config.get("router_aux_loss_coef", 0.001)
        if coefficient:
            what = f"the routers' balancing loss ({coefficient})"
            raise lacking(what, "set router_aux_loss_coef=0")

    def _choose_adapter(self) -> None:
        if self._fields is not None:
            self._config({}).set_peft(self._files, to_json(self._fields))  # refuses what we lack
            start = self._fields.get("init_lora_weights", True)
            if self._torch is not None:
                self._torch = torch_model.with_adapter(self._torch, self._fields, self._args.seed)
            elif start is not True:
                raise lacking(f"init_lora_weights={start!r}", "load the model with transformers")
        if self._torch is not None:
            torch_model.check_trainable(self._torch)
            self._start = torch_model.save_adapter(self._torch, self._spare("start"))
            self._agreed = torch_model.adapter_weights(self._torch)
        fields = self._fields if self._start is None else _read(self._start / _CONFIG)
        self.dropout = (fields or {}).get("lora_dropout") or 0.0
        if not (isinstance(self.dropout, int | float) and 0 <= self.dropout < 1):
            raise InputError(f"lora_dropout is {self.dropout!r}; give a number from 0 to below 1")
