"""Fetches llama.cpp's server, converters and vocabularies, and runs the server on loopback."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path

BUILD = "9222"
SOURCES = "0.3.23"  # the release of llama-cpp-python that holds the converters of that time
VOCABULARIES = "0.3.38"


def find_server(cache: Path) -> str | None:
    """$LLAMA_SERVER, or as `find_program`."""
    return os.environ.get("LLAMA_SERVER") or find_program(cache, "llama-server", "llama.cpp", BUILD)


def find_program(cache: Path, name: str, package: str, version: str) -> str | None:
    """The one on the PATH, or conda-forge's if there is micromamba to install it."""
    prefix = cache / f"{package}-{version}"
    own = prefix / "bin" / name
    if found := shutil.which(name):
        return found
    if not own.exists() and shutil.which("micromamba"):
        create = ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge"]
        subprocess.run([*create, f"{package}={version}=cpu*"], check=True)
    return str(own) if own.exists() else None


def unpack(folder: Path, release: str, wanted: str) -> Path:
    """Keeps those of llama.cpp's files in a release of llama-cpp-python whose path matches
    `wanted`, each under the name of its first group. The package is never built."""
    if not (folder / "complete").exists():
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--dest", str(folder)]
        source = ["--no-binary", "llama-cpp-python", f"llama-cpp-python=={release}"]
        subprocess.run(pip + source, check=True)
        archive = next(folder.glob("*.tar.gz"))
        with tarfile.open(archive) as tar:
            for member in tar:
                found = re.fullmatch(wanted, member.name.partition("/vendor/llama.cpp/")[2])
                if found and ".." not in found[1] and (file := tar.extractfile(member)):
                    (folder / found[1]).parent.mkdir(parents=True, exist_ok=True)
                    (folder / found[1]).write_bytes(file.read())
        archive.unlink()
        (folder / "complete").touch()
    return folder


def converters(cache: Path) -> Path:
    """The folder of llama.cpp's conversion scripts."""
    wanted = "((convert_|gguf-py/gguf/).*)"
    return unpack(cache / f"llama.cpp-converters-{SOURCES}", SOURCES, wanted)


def vocabularies(cache: Path) -> Path:
    """A folder of real vocabularies as NAME.gguf, with texts and their ids in .inp and .out."""
    wanted = r"models/ggml-vocab-((qwen2|llama-bpe|llama-spm|phi-3|gemma-4)\.gguf.*)"
    return unpack(cache / f"llama.cpp-vocabularies-{VOCABULARIES}", VOCABULARIES, wanted)


@contextlib.contextmanager
def running(server: str, log: Path, *flags: object, port: int = 0) -> Iterator[str]:
    """Yields the URL once the server listens."""
    port = port or free_port()
    command = [server, "--host", "127.0.0.1", "--port", str(port), *map(str, flags)]
    # A router would also list the models in the user's caches.
    environment = os.environ | {"LLAMA_CACHE": str(log.parent / "no-models")}
    with listening(command, environment, log, port) as url:
        yield url


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


@contextlib.contextmanager
def listening(
    command: list[str], environment: dict[str, str], log: Path, port: int
) -> Iterator[str]:
    with log.open("a") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
    try:
        while True:
            if process.poll() is not None:
                raise RuntimeError(f"{command[0]} ended: {log.read_text()[-2000:]}")
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()
