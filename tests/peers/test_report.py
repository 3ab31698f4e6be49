"""The report against an HTML parser and a browser, and event files against TensorBoard."""

import json
import os
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.util import tensor_util

MARKUP = "</title></style></div></svg><script>document.title=1</script><i id=\"x\" a='&lt;'>]]><!--"
AWKWARD = MARKUP.encode() + b"\x00\x1b\r\xff\xed\xa0\x80" + "\u202e\uffff é".encode()
SHOWN = MARKUP + "⟨U+0000⟩⟨U+001B⟩⟨U+000D⟩" + "\ufffd" * 4 + "⟨U+202E⟩⟨U+FFFF⟩ é"


def ours(command, run, folder, *more):
    source = folder.with_suffix(".json")
    source.write_text(json.dumps(run))
    program = Path(os.environ["COHORT_BIN"]) / "peer-report"
    subprocess.run([program, command, source, folder, *map(str, more)], check=True)


def page(folder, text, key):
    text = list(text)
    pieces = [[text, False], [text, True]]
    run = {
        "title": text,
        "settings": text,
        "warnings": [text],
        "metrics": [{"step": step, "reward_mean": step, key: 1} for step in range(3)],
        "transcripts": [{"step": 1, "title": text, "reward": 1, "pieces": pieces}],
    }
    ours("page", run, folder)
    return folder / "report.html"


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, [name for name, _ in attributes]))

    def handle_data(self, data):
        self.texts.append(data)


def as_written(path):
    return path.read_text(encoding="utf-8")


def as_chromium_builds_it(path):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
    # The sandbox cannot start as root, or in most containers.
    flags = ["--headless", "--no-sandbox", f"--user-data-dir={path.parent / 'profile'}", *offline]
    command = ["chromium", *flags, "--dump-dom", path.as_uri()]
    return subprocess.check_output(command, encoding="utf-8", timeout=300)


@pytest.mark.parametrize("load", [as_written, as_chromium_builds_it])
def test_model_text_stays_text(tmp_path, load):
    plain = Parsed(load(page(tmp_path / "plain", b"words", "key")))
    awkward = Parsed(load(page(tmp_path / "awkward", AWKWARD, MARKUP)))
    assert awkward.elements == plain.elements
    # Two titles, a warning, a transcript's title and two pieces, and the settings.
    assert awkward.texts.count(SHOWN) == plain.texts.count("words") == 7
    assert MARKUP in awkward.texts
    assert not [
        tag for tag, names in plain.elements if tag == "script" or {"src", "href"} & {*names}
    ]


def test_the_curve_alone_is_well_formed_xml(tmp_path):
    svg = ElementTree.parse(page(tmp_path / "run", AWKWARD, "key").with_name("curve.svg"))
    assert SHOWN in [text.text for text in svg.iter("{http://www.w3.org/2000/svg}text")]


def scalars(reader):
    reader.Reload()
    return {
        tag: [
            (e.step, tensor_util.make_ndarray(e.tensor_proto).item()) for e in reader.Tensors(tag)
        ]
        for tag in reader.PluginTagToContent("scalars")
    }


def test_tensorboard_reads_a_run_that_resumed_from_an_earlier_step(tmp_path):
    def open_reader():
        return plugin_event_accumulator.EventAccumulator(str(folder), size_guidance={"tensors": 0})

    folder = tmp_path / "events"
    first = [{"step": step, "loss": step / 4, "kl": None, "note": "x"} for step in range(1, 201)]
    evaluations = [{"step": step, "accuracy": 0.5} for step in (0, 200)]
    ours("events", {"metrics": [evaluations[0], *first, evaluations[1]]}, folder, 0)
    watching = open_reader()
    losses = [(step, step / 4) for step in range(1, 201)]
    assert scalars(watching) == {"loss": losses, "accuracy": [(0, 0.5), (200, 0.5)]}

    ours("events", {"metrics": [{"step": 151, "loss": -1}]}, folder, 151)
    expected = {"loss": [*losses[:150], (151, -1)], "accuracy": [(0, 0.5)]}
    assert scalars(watching) == expected
    assert scalars(open_reader()) == expected
