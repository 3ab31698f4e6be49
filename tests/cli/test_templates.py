"""A template from a file, and the date and the variables that it is given."""

import datetime
import re

import program
from program import error, results

TEMPLATE = """{{ strftime_now("%d.%m.%Y") }} {{ tone }}
{% for m in messages %}{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}
{{ "assistant: " if add_generation_prompt }}"""


def test_a_template_file_trains_an_adapter_that_keeps_it(tmp_path, model):
    template, run = tmp_path / "own.jinja", tmp_path / "run"
    template.write_text(TEMPLATE)
    row = {"prompt": "Q", "response": "A", "chat_template_kwargs": {"tone": "dry"}}
    data = ["--model", model, "--data", program.write_rows(tmp_path / "rows.jsonl", [row])]
    flags = ["--set=mode=sft", "--set=prompts_per_step=1", "--set=date=today", "--out", run]
    days = [datetime.datetime.now(datetime.timezone.utc).date()]
    results("train", *data, *flags, "--renderer", template, "--steps", 1)
    days.append(datetime.datetime.now(datetime.timezone.utc).date())

    # The run stores its day, and keeps that.
    config = (run / "config.yaml").read_text()
    assert re.search('date: "(.*)"', config)[1] in map(str, days)
    (run / "config.yaml").write_text(re.sub("date: .*", 'date: "2025-03-09"', config))
    results("train", *data, *flags, "--resume", "--steps", 2)
    assert 'date: "2025-03-09"' in (run / "config.yaml").read_text()

    template.write_text("\n{{ 1 + }}")
    assert f"{template.name}, line 2" in error("score", *data, "--renderer", template)
    template.write_text(TEMPLATE + " ")
    assert "not the one that the run" in error("train", "--out", run, "--resume", "--steps", 3)

    # The adapter needs neither the file nor the model's tokenizer.
    template.unlink()
    assert (run / "adapter/tokenizer.json").read_bytes() == (model / "tokenizer.json").read_bytes()
    (model / "tokenizer.json").unlink()
    adapted = ["--model", model, "--adapter", run / "adapter"]
    rows = [row | {"response": None}, {"text": "09.03.2025 dry\nuser: Q<|im_end|>assistant: "}]
    scored = []
    for one in rows:
        file = program.write_rows(tmp_path / "one.jsonl", [one])
        flags = ["--set=date=2025-03-09", "--temperature", 0, "--max-tokens", 4]
        scored.append(results("sample", *adapted, "--data", file, *flags))
    assert scored[0] == scored[1]
    assert "date is 'soon'" in error("score", *data, "--set=date=soon")
