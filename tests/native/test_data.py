"""Remote datasets, loaders and processors."""

import json
from itertools import islice

import pytest
from cohort_client import (
    CohortError,
    DataLoader,
    Dataset,
    IterableDataset,
    IterablePackingDataset,
    LazyDataset,
    PackingDataset,
)
from native_support import END, MODEL, ROWS, Client, chat
from pytest import raises
from serving import Server

NUMBERS = [{"n": n} for n in range(10)]
KINDS = [Dataset, LazyDataset, IterableDataset]


def rows_of(dataset):
    if hasattr(dataset, "__len__"):
        return [dataset[i] for i in range(len(dataset))]
    return list(dataset)


def numbers(rows):
    return [int(row["n"]) for row in rows]


@pytest.fixture(scope="module", autouse=True)
def files(datasets, tmp_path_factory):
    (datasets / "org/set/hard").mkdir(parents=True)
    (datasets / "org/set/train.jsonl").write_text("".join(json.dumps(r) + "\n" for r in NUMBERS))
    (datasets / "org/set/hard/test.csv").write_text("n,m\n7,a\n8,b\n")
    (datasets / "broken.jsonl").write_text('{"n": 1}\n{"n": \n')
    outside = tmp_path_factory.mktemp("outside") / "secret.jsonl"
    outside.write_text('{"n": 1}\n')
    (datasets / "link.jsonl").symlink_to(outside)
    return outside


@pytest.mark.parametrize("kind", KINDS)
def test_sources_and_slices(client, kind):
    def read(**meta):
        return numbers(rows_of(kind(client, meta)))

    assert read(data=NUMBERS) == read(data={"n": range(10)}) == list(range(10))
    assert read(dataset_id="ms://org/set") == read(dataset_id="org/set/train.jsonl") == [*range(10)]
    assert read(dataset_id="org/set", subset_name="hard", split="test") == [7, 8]
    assert read(dataset_id="org/set", data_slice=[3, 1]) == [3, 1]
    span = {"_slice_type_": "range", "start": 2, "stop": 99}
    assert read(dataset_id="org/set", data_slice=span | {"step": 3}) == [2, 5, 8]
    assert read(data=NUMBERS, data_slice=span) == list(range(2, 10))
    with raises(CohortError, match="broken.jsonl, line 2"):
        read(dataset_id="broken.jsonl")


def test_nothing_is_read_outside_the_folder(client, datasets, files):
    climbing = f"../{files.parent.name}/{files.name}"
    assert (datasets / climbing).exists()
    for name in str(files), climbing, "ms://" + climbing, "link.jsonl", "org/absent":
        with raises(CohortError, match="folder of datasets"):
            Dataset(client, {"dataset_id": name})


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("interleave", [True, False])
def test_mixing(client, kind, interleave):
    dataset = kind(client, {"data": NUMBERS[:3]})
    second = {"data": [{"n": 7, "question": "q"}, {"n": 8, "question": "r"}]}
    dataset.add_dataset(second)
    dataset.map("ColumnsProcessor", dataset_meta=second)
    with raises(CohortError, match="mix_dataset"):
        rows_of(dataset)
    dataset.mix_dataset(interleave=interleave)
    rows = rows_of(dataset)
    assert numbers(rows) == ([0, 7, 1, 8] if interleave else [0, 1, 2, 7, 8])
    assert all(("messages" in row) == (row["n"] > 2) for row in rows)


@pytest.mark.parametrize(
    ("name", "options", "row", "contents"),
    [
        ("AlpacaProcessor", None, {"instruction": "i", "input": "x", "output": "o"}, ["i\nx", "o"]),
        ("CompetitionMathProcessor", None, {"problem": "p", "solution": "s"}, ["p", "s"]),
        ("GSM8KProcessor", {"system": "s"}, {"question": "q", "answer": "a #### 1"}, ["s", "q"]),
        (
            "SelfCognitionProcessor",
            {"model_name": "N", "model_author": "A"},
            {"query": "{{NAME}}?", "response": "{{AUTHOR}}"},
            ["You are a helpful assistant.", "N?", "A"],
        ),
        ("ColumnsProcessor", {"prompt": "a", "response": "b"}, {"a": "x", "b": "y"}, ["x", "y"]),
        (
            "ColumnsProcessor",
            None,
            {"conversations": [{"from": "human", "value": "x"}, {"from": "gpt", "value": "y"}]},
            ["x", "y"],
        ),
    ],
)
def test_preprocessors(client, name, options, row, contents):
    dataset = Dataset(client, {"data": [row]})
    dataset.map(name, init_args=options)
    assert [message["content"] for message in dataset[-1]["messages"]] == contents


def test_a_lazy_dataset_meets_a_bad_row_late_and_a_failed_call_changes_nothing(client):
    meta = {"data": [{"question": "q"}, {"other": 1}]}
    eager, lazy = Dataset(client, meta), LazyDataset(client, meta)
    with raises(CohortError, match="row 2"):
        eager.map("ColumnsProcessor")
    assert rows_of(eager) == meta["data"]
    lazy.map("ColumnsProcessor")
    assert lazy[0]["messages"]
    with raises(CohortError, match="row 2"):
        lazy[1]


@pytest.mark.parametrize("kind", KINDS)
def test_encoding_and_truncation(client, kind):
    def encode(act="encode", **template):
        dataset = kind(client, {"data": [chat("q", "a long reply"), chat("q", "r")]})
        dataset.set_template(MODEL, **template)
        getattr(dataset, act)()
        return rows_of(dataset)

    long, short = encode()
    ids, most = long["input_ids"], short["length"]
    assert short["labels"] == [-100] * (most - 3) + [short["input_ids"][-2], END, -100]
    for strategy, pieces in {
        "left": [ids[-most:]],
        "right": [ids[:most]],
        "split": [ids[:most], ids[most:]],
        "delete": [],
    }.items():
        rows = encode(max_length=most, truncation_strategy=strategy)
        assert [row["input_ids"] for row in rows] == [*pieces, short["input_ids"]]
    with raises(CohortError, match=f"row 1 has {len(ids)} tokens, but max_length is {most}"):
        encode(max_length=most)
    assert encode("check", max_length=most) == [chat("q", "r")]


def test_packs_hold_every_row_once_within_their_length(client):
    def lengths(kind, count=None, **options):
        dataset = kind(client, {"data": ROWS}, **options)
        dataset.set_template(MODEL, max_length=100)
        if kind is PackingDataset:
            dataset.encode()
        with raises(CohortError, match="pack_dataset first"):
            rows_of(dataset)
        dataset.pack_dataset()
        packs = list(islice(dataset, count)) if count else rows_of(dataset)
        assert all(len(pack["input_ids"]) <= 100 for pack in packs)
        return [pack["position_ids"].count(0) for pack in packs]

    assert sum(lengths(PackingDataset)) == 10 and max(lengths(PackingDataset)) > 1
    assert sum(lengths(IterablePackingDataset)) == 10
    assert lengths(IterablePackingDataset, packing_interval=1) == [1] * 10
    assert len(lengths(IterablePackingDataset, 30, cyclic=True)) == 30


def test_a_loader_deals_epochs_and_resumes_within_one(client):
    dataset = Dataset(client, {"data": NUMBERS})
    plain = DataLoader(client, dataset, 4)
    assert [numbers(batch) for batch in plain] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    assert len(plain) == 3
    assert len(DataLoader(client, dataset, 4, drop_last=True)) == 2
    for drop_last in False, True:
        options = {"shuffle": True, "seed": 3, "drop_last": drop_last}
        loader = DataLoader(client, dataset, 4, **options)
        first = numbers(sum(loader, []))
        assert len(set(first)) == (8 if drop_last else 10) and first != sorted(first)
        second = [(batch, loader.get_state()) for batch in loader]
        assert numbers(sum((batch for batch, _ in second), [])) != first
        resumed = DataLoader(client, dataset, 4, **options)
        resumed.resume_from_checkpoint(**second[0][1])
        assert list(resumed) == [batch for batch, _ in second[1:]]
        assert list(resumed) == list(loader)


def test_a_loader_over_a_stream(client):
    dataset = IterableDataset(client, {"dataset_id": "org/set"})
    loader = DataLoader(client, dataset, 4)
    loader.skip_consumed_samples(3)
    assert [numbers(batch) for batch in list(loader)] == [[3, 4, 5, 6], [7, 8, 9]]
    assert numbers(next(iter(loader))) == [0, 1, 2, 3]
    with raises(CohortError, match="cannot be shuffled"):
        iter(DataLoader(client, dataset, 4, shuffle=True))


def test_a_loader_pads_with_a_processor(client):
    loader = DataLoader(
        client, Dataset(client, {"data": [{"input_ids": [5]}, {"input_ids": [6, 7]}]}), 2
    )
    loader.set_processor("InputProcessor")
    [batch] = list(loader)
    assert batch["input_ids"] == [[5, 0], [6, 7]]
    assert batch["labels"] == [[-100, -100], [7, -100]]
    assert batch["attention_mask"] == [[1, 0], [1, 1]]


def test_what_is_lacking_is_refused_by_name(server, client):
    handle = Dataset(client, {"data": NUMBERS})._ids

    def call(function, caller=client, **fields):
        return caller.post("processor/twinkle/call", function=function, **handle, **fields)

    with raises(CohortError, match='"save_as".*"mix_dataset"'):
        call("save_as", output_path="rows.jsonl")
    with raises(CohortError, match="Dataset has no pack_dataset; it has.*encode"):
        call("pack_dataset")
    with raises(CohortError, match='"CLEVRProcessor".*"GSM8KProcessor"'):
        call("map", preprocess_func="CLEVRProcessor")
    with raises(CohortError, match="remove_columns"):
        call("map", preprocess_func="AlpacaProcessor", remove_columns=["n"])
    with Client(server.url, "stranger") as stranger, raises(CohortError, match="404"):
        call("__len__", stranger)


def test_limits_on_objects_and_rows_are_given_back(tmp_path, served):
    big = {"data": [{"text": "x" * 600_000}]}
    limits = {"objects": 2, "dataset_mb": 1}
    with Server(tmp_path, models=[served], limits=limits) as server, Client(server.url) as client:
        with Dataset(client, big), raises(CohortError, match="limit of 1 MB of datasets"):
            Dataset(client, big)
        with Dataset(client, big), Dataset(client, {"data": []}):
            with raises(CohortError, match="limit of 2 remote objects"):
                Dataset(client, {"data": []})
            with Client(server.url, "other") as other:
                assert len(Dataset(other, big)) == 1
        with raises(CohortError, match="no folder of datasets"):
            Dataset(client, {"dataset_id": "org/set"})
