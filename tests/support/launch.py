"""Starts programs under Open MPI's mpirun, on this machine or across network namespaces."""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from serving import Server

RANKS = Path(os.environ["COHORT_BIN"]) / "ranks"
needs_mpi = pytest.mark.skipif(
    not (RANKS.exists() and shutil.which("mpirun")), reason="built without MPI, or with sanitizers"
)


def mpirun(ranks: int) -> list[str]:
    options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    return ["mpirun", *options, "--mca", "btl", "vader,self", "-n", str(ranks)]


def rank_processes(launcher: int) -> dict[int, int]:
    """The process id of each rank that this mpirun has started."""
    found = {}
    for children in Path(f"/proc/{launcher}/task").glob("*/children"):
        for child in children.read_text().split():
            for entry in Path(f"/proc/{child}/environ").read_bytes().split(b"\0"):
                if entry.startswith(b"OMPI_COMM_WORLD_RANK="):
                    found[int(entry.split(b"=")[1])] = int(child)
    return found


class ServerOnRanks(Server):
    def __init__(self, ranks: int, folder: Path, model: object, **config: Any) -> None:
        super().__init__(folder, model, threads=1, **config)
        self.ranks = ranks

    def command(self) -> list[str]:
        return [*mpirun(self.ranks), *super().command()]

    def stop(self) -> None:
        try:
            os.kill(rank_processes(self.process.pid)[0], signal.SIGTERM)
            assert self.process.wait(120) == 0, self.log.read_text()[-4000:]
        finally:
            self.kill()

    def kill(self) -> None:
        self.process.terminate()  # mpirun then kills the ranks
        self.process.wait()


@contextlib.contextmanager
def two_machines(folder: Path) -> Iterator[list[str]]:
    """An mpirun for two ranks, each in a new network namespace whose only link, `wire`, leads to
    the other. The second has its own host name, and its daemon starts as it would through ssh."""
    names = [f"cohort-{os.getpid()}-{side}" for side in "ab"]
    addresses = ["10.231.0.1", "10.231.0.2"]

    def ip(*words: str) -> None:
        subprocess.run(["ip", *words], capture_output=True, text=True, check=True)

    with contextlib.ExitStack() as stack:
        try:
            for name in names:
                ip("netns", "add", name)
                stack.callback(ip, "netns", "delete", name)
            peer = ["peer", "name", "wire", "netns", names[1]]
            ip("link", "add", "wire", "netns", names[0], "type", "veth", *peer)
            for name, address in zip(names, addresses, strict=True):
                ip("-n", name, "address", "add", f"{address}/24", "dev", "wire")
                ip("-n", name, "link", "set", "wire", "up")
                ip("-n", name, "link", "set", "lo", "up")
                ip("netns", "exec", name, "unshare", "--uts", "true")
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"cannot make network namespaces: {getattr(error, 'stderr', error)}")
        agent = folder / "enter"
        inside = f'ip netns exec {names[1]} unshare --uts sh -c "hostname b; $*"'
        agent.write_text(f"#!/bin/sh\nshift\nexec {inside}\n")
        agent.chmod(0o755)
        settings = {
            "plm_rsh_agent": str(agent),
            "pml": "ob1",
            "btl": "tcp,self",
            "btl_tcp_if_include": "wire",
            "oob_tcp_if_include": "wire",
            "mpi_yield_when_idle": "1",
        }
        yield [
            *["ip", "netns", "exec", names[0], "mpirun", "--allow-run-as-root"],
            *["--bind-to", "none", "--host", ",".join(addresses), "-n", "2"],
            *[word for setting in settings.items() for word in ("--mca", *setting)],
        ]
