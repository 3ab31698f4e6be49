"""Our safetensors files and hub cache, against the safetensors and huggingface_hub packages."""

import os
import subprocess
from pathlib import Path

import huggingface_hub
import safetensors
import torch

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def ours(*arguments, **environment):
    program = Path(os.environ["COHORT_BIN"]) / "peer-io"
    return subprocess.check_output([program, *arguments], env=os.environ | environment, text=True)


def test_shards_of_theirs_round_trip_through_a_file_of_ours(tmp_path):
    torch.manual_seed(0)
    every_pattern = torch.arange(-(2**15), 2**15).to(torch.int16)
    tensors = {
        "brain": every_pattern.clone().view(torch.bfloat16).reshape(256, 256),
        "half": every_pattern.clone().view(torch.float16),
        "odd": torch.randn(3, dtype=torch.float16),
        "single": torch.randn(3, 5, 7),
        "scalar": torch.tensor(0.1),
        "empty": torch.zeros(0, 4),
    }
    others = {"ids": torch.arange(3), "flags": torch.tensor([True])}
    huggingface_hub.save_torch_state_dict(tensors | others, tmp_path, max_shard_size=140_000)
    assert (tmp_path / "model.safetensors.index.json").exists()

    ours("widen", tmp_path, tmp_path / "ours")
    with safetensors.safe_open(tmp_path / "ours", "pt") as file:
        assert file.metadata()["format"] == "pt"
        for name, tensor in tensors.items():
            for suffix, expected in [("", tensor), (".wide", tensor.double())]:
                actual = file.get_tensor(name + suffix)
                torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def test_they_use_what_we_fetched(tmp_path):
    folder = Path(ours("fetch", MODEL, HF_HUB_CACHE=str(tmp_path)).strip())
    inodes = [(folder / name).stat().st_ino for name in FILES]
    for offline in (True, False):
        for name in FILES:
            path = huggingface_hub.hf_hub_download(
                MODEL, name, cache_dir=tmp_path, local_files_only=offline
            )
            assert Path(path) == folder / name
    assert [(folder / name).stat().st_ino for name in FILES] == inodes

    scan = huggingface_hub.scan_cache_dir(tmp_path)
    assert not scan.warnings
    assert [(repo.repo_id, list(repo.refs)) for repo in scan.repos] == [(MODEL, ["main"])]


def test_we_use_what_they_fetched(tmp_path):
    paths = [Path(huggingface_hub.hf_hub_download(MODEL, f, cache_dir=tmp_path)) for f in FILES]
    inodes = [path.stat().st_ino for path in paths]
    for offline in ("1", "0"):
        folder = ours("fetch", MODEL, HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE=offline)
        assert Path(folder.strip()) == paths[0].parent
    assert [path.stat().st_ino for path in paths] == inodes
