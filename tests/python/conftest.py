import json

import pytest
import tiny_models

# Tool calls are in Qwen's form.
TEMPLATE = """\
{%- if tools %}<|im_start|>system
{% for tool in tools %}{{ tool.function.name }} {% endfor %}<tool_call></tool_call><|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or "" }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>
{%- endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def write_chat_model(folder, **changes):
    config = tiny_models.BASE | {"max_position_embeddings": 4096, "vocab_size": 259} | changes
    config["architectures"] = ["LlamaForCausalLM"]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    tiny_models.write_tensors(folder / "model.safetensors", tiny_models.model_tensors(config))
    tiny_models.write_tokenizer(folder)
    named = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>", "chat_template": TEMPLATE}
    named["tokenizer_class"] = "PreTrainedTokenizerFast"
    (folder / "tokenizer_config.json").write_text(json.dumps(named))
    return folder


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return str(write_chat_model(tmp_path_factory.mktemp("model")))


@pytest.fixture(scope="session")
def caller(tmp_path_factory):
    """An adapter's folder. It has learnt to call `add` once, and then to say "ok"."""
    from cohort.trl import LoraConfig, SFTConfig, SFTTrainer

    folder = tmp_path_factory.mktemp("caller")
    base = write_chat_model(folder / "base", hidden_size=64, intermediate_size=128)
    calls = [{"function": {"name": "add", "arguments": {"a": a}}} for a in range(1, 5)]
    rows = [
        {
            "messages": [
                {"role": "user", "content": "Go" + "." * dots},
                {"role": "assistant", "content": "", "tool_calls": [call]},
                {"role": "tool", "content": str(a + dots)},
                {"role": "assistant", "content": "ok"},
            ],
            "tools": [{"name": "add"}],
        }
        for a, call in enumerate(calls, 1)
        for dots in range(2)
    ]
    settings = {"max_steps": 150, "learning_rate": 0.01, "save_strategy": "no"}
    args = SFTConfig(folder / "run", assistant_only_loss=True, bf16=False, **settings)
    lora = LoraConfig(r=32, lora_alpha=32, target_modules=".*_proj|lm_head")
    trainer = SFTTrainer(str(base), args, train_dataset=rows, peft_config=lora)
    trainer.train()
    trainer.save_model(folder / "adapter")
    return str(folder / "adapter")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
