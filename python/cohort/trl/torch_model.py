"""A model that the script has loaded with transformers or PEFT. Only this file imports PyTorch.

The engine reads the model's files. The object gets the adapter, and after training its weights.
"""

from pathlib import Path
from typing import Any

from cohort._errors import Error, InputError

# These say how transformers runs a model, and not what it computes.
_PASSING = {"use_cache", "dtype", "torch_dtype", "pad_token_id", "transformers_version"}


def is_peft(model: Any) -> bool:
    return hasattr(model, "peft_config") and hasattr(model, "get_base_model")


def source_of(model: Any) -> tuple[str, str | None]:
    """The name and the commit of the files that hold this very model."""
    base = model.get_base_model() if is_peft(model) else model
    if not hasattr(base, "name_or_path"):
        raise InputError(f"model is a {type(model).__name__}; give a hub id, a folder or a model")
    if getattr(base, "is_loaded_in_4bit", False) or getattr(base, "is_loaded_in_8bit", False):
        raise InputError(
            "the model is quantised; give its name, and set model_mode to int4 or int8"
        )
    name, commit = base.name_or_path, getattr(base.config, "_commit_hash", None)
    if (cause := _difference(base, name, commit)) is not None:
        raise InputError(
            f"cohort reads a model from its files, and {cause}; write it with save_pretrained, "
            "and give that folder"
        )
    return name, commit


def _difference(base: Any, name: str, commit: str | None) -> str | None:
    import torch

    if not name:
        return "this one has none"
    stored = type(base).from_pretrained(name, revision=commit or "main", dtype=base.dtype)
    now, then = base.config.to_dict(), stored.config.to_dict()
    for key in now.keys() & then.keys() - _PASSING:
        if now[key] != then[key] and not key.startswith("_"):
            return f"its config has another {key} than {name}"
    weights = {key.replace(".base_layer", ""): value for key, value in base.state_dict().items()}
    for key, value in stored.state_dict().items():
        if key not in weights or not torch.equal(weights[key].cpu().to(value.dtype), value):
            return f"its {key} differs from that of {name}"
    return None


def with_adapter(model: Any, fields: dict[str, Any], seed: int) -> Any:
    """Adds a new adapter to the model in place, as TRL does."""
    import peft
    import transformers

    transformers.set_seed(seed)
    given = {key: value for key, value in fields.items() if value is not None}
    return peft.get_peft_model(model, peft.LoraConfig(**given))


def save_adapter(model: Any, folder: Path) -> Path:
    """Gives the folder that has the active adapter."""
    active = model.active_adapters
    if len(active) != 1:
        raise InputError(f"the model has {len(active)} active adapters, and must have one")
    model.save_pretrained(folder, selected_adapters=active)
    return folder if active[0] == "default" else folder / active[0]


def load(base: Path, adapter: Path) -> Any:
    try:
        import peft
        import transformers
    except ImportError as error:
        raise AttributeError("trainer.model needs PEFT; save_model writes the adapter") from error
    model = transformers.AutoModelForCausalLM.from_pretrained(base, dtype="float32")
    config = peft.LoraConfig.from_pretrained(adapter)
    if isinstance(config.target_modules, set | list):
        config.target_modules = {_text_name(model, name) for name in config.target_modules}
    return peft.get_peft_model(model, config)


def _text_name(model: Any, name: str) -> str:
    """AutoModelForCausalLM may load only the text model of a multimodal checkpoint."""
    whole = any(".language_model" in f".{key}" for key, _ in model.named_modules())
    return name if whole else name.replace("language_model.", "")


def set_weights(model: Any, adapter: Path) -> None:
    import peft
    import safetensors.torch

    stored = safetensors.torch.load_file(adapter / "adapter_model.safetensors")
    weights = {_text_name(model, key): value for key, value in stored.items()}
    result = peft.set_peft_model_state_dict(model, weights, model.active_adapters[0])
    if result.unexpected_keys:
        raise Error(f"the model has no place for the adapter's {result.unexpected_keys[0]}")
