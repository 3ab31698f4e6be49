"""A model that the script has loaded with transformers or PEFT. Only this file imports PyTorch.

The engine reads the model's files. The object gets the adapter, and after training its weights.
"""

from pathlib import Path
from typing import Any

from cohort._errors import Error, InputError

# These say how transformers runs a model, and not what it computes.
_PASSING = {"use_cache", "dtype", "torch_dtype", "transformers_version"}
_PASSING |= {"pad_token_id", "bos_token_id", "eos_token_id"}


def is_dropout(key: str) -> bool:
    return key.endswith(("_dropout", "_pdrop"))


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
        if now[key] != then[key] and not key.startswith("_") and not is_dropout(key):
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


def check_trainable(model: Any) -> None:
    """A model that was loaded with nothing trainable has its whole adapter trained."""
    flags = {name: value.requires_grad for name, value in model.named_parameters()}
    for name, trainable in flags.items() if any(flags.values()) else ():
        if trainable != (".lora_" in name and model.active_adapters[0] in name.split(".")):
            raise InputError(
                f"{name} has requires_grad={trainable}, and cohort trains the whole adapter and "
                "nothing else"
            )


def adapter_weights(model: Any) -> dict[str, Any]:
    return {
        key: value.detach().clone() for key, value in model.named_parameters() if ".lora_" in key
    }


def are_equal(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Of two sets of weights, those that both have. TRL's reference is one more adapter."""
    return all(first[key].equal(second[key].to(first[key])) for key in first.keys() & second.keys())


def end_with(model: Any, token: int | None) -> None:
    """Makes `generate` stop where training has ended its replies."""
    known = model.generation_config.eos_token_id
    known = [known] if isinstance(known, int) else known or []
    if token is not None and token not in known:
        model.generation_config.eos_token_id = [token, *known]


def save_adapter(model: Any, folder: Path) -> Path:
    """Gives the folder that has the active adapter."""
    active = model.active_adapters
    if len(active) != 1:
        raise InputError(f"the model has {len(active)} active adapters, and must have one")
    model.save_pretrained(folder, selected_adapters=active)
    return folder if active[0] == "default" else folder / active[0]


def load(base: Path, adapter: Path, dtype: Any) -> Any:
    try:
        import peft
        import transformers
    except ImportError as error:
        raise AttributeError("trainer.model needs PEFT; save_model writes the adapter") from error
    names = transformers.AutoConfig.from_pretrained(base).architectures or ["AutoModelForCausalLM"]
    model = getattr(transformers, names[0]).from_pretrained(base, dtype=dtype)
    config = peft.LoraConfig.from_pretrained(adapter)
    config.inference_mode = False
    model.name_or_path = model.config.name_or_path = config.base_model_name_or_path
    return peft.get_peft_model(model, config)


def _is_whole(model: Any) -> bool:
    return any(".language_model" in f".{key}" for key, _ in model.named_modules())


def is_only_a_part(model: Any, adapter_config: dict[str, Any]) -> bool:
    """AutoModelForCausalLM may load only the text model of a multimodal checkpoint."""
    return "language_model." in str(adapter_config["target_modules"]) and not _is_whole(model)


def set_weights(model: Any, adapter: Path) -> None:
    import peft
    import safetensors.torch

    stored = safetensors.torch.load_file(adapter / "adapter_model.safetensors")
    dropped = "" if _is_whole(model) else "language_model."
    weights = {key.replace(dropped, ""): value for key, value in stored.items()}
    result = peft.set_peft_model_state_dict(model, weights, model.active_adapters[0])
    if result.unexpected_keys:
        raise Error(f"the model has no place for the adapter's {result.unexpected_keys[0]}")
