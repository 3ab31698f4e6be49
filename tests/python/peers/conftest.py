import peft
import pytest
import torch
import transformers


@pytest.fixture(scope="session")
def write_start():
    """Writes an adapter that has already moved."""

    def write(name, folder, spread):
        torch.manual_seed(0)
        base = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
        config = peft.LoraConfig(r=4, target_modules="all-linear", task_type="CAUSAL_LM")
        adapted = peft.get_peft_model(base, config)
        for key, value in adapted.named_parameters():
            if "lora_B" in key:
                value.data.normal_(0, spread)
        adapted.save_pretrained(folder)
        return str(folder)

    return write


@pytest.fixture(scope="session")
def start(model, write_start, tmp_path_factory):
    return write_start(model, tmp_path_factory.mktemp("start"), 0.05)
