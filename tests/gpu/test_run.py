"""tests/gpu/run and tests/gpu/pack, with stand-ins for the programs, the tools and the peers."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from serving import eventually

HERE = Path(__file__).parent
PRODUCT = {"size": "4B", "rows": 16, "inputs": 8, "outputs": 8, "in_a_pass": 1, "seconds": 1}
STEP = {"seconds": 1, "sampling_seconds": 0.5, "reply_tokens": 9, "logprob_gap": 0}

TEST_GPU = f"""
case $1 in
  device) echo "GPU: NVIDIA H100 80GB, compute capability 9.0, and so on" ;;
  tensor-cores) echo "raw results" >"$2" ;;
  nccl) echo "$LD_LIBRARY_PATH" ;;
  step) echo '{json.dumps(STEP)[:-1]}, "size": "'"$2"'"}}' ;;
  products) echo '{json.dumps(PRODUCT)}' ;;
esac
"""

# A peer's script gets no further than its first import of these.
PEFT = f"""
import json, sys
print(json.dumps({STEP} | {{"size": sys.argv[1], "seconds": 4, "compiled": True}}))
sys.exit()
"""
TORCH = "import sys; print(open(sys.argv[1]).read()); sys.exit()"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def script(path, text):
    write(path, f"#!/bin/sh\n{text}\n")


class Machine:
    """It has every tool and package, and each of them succeeds, until a test changes that."""

    def __init__(self, folder):
        self.folder = folder
        self.gpu_does("")
        for name in ("cohort", "cohort-server"):
            script(folder / "programs" / name, "")
        script(folder / "tools/compute-sanitizer", 'echo "$@"')
        script(folder / "tools/python", f'exec "{sys.executable}" -S "$@"')
        packages = {"peft.py": PEFT, "torch.py": TORCH, "transformers.py": ""}
        packages |= {"pytest.py": "import os; print('1 passed in', os.environ['COHORT_BIN'])"}
        for name, text in (packages | {"nvidia/nccl/lib/libnccl.so.2": ""}).items():
            write(folder / "packages" / name, text)

    def gpu_does(self, cases):
        script(self.folder / "programs/test-gpu", f'case "$*" in\n{cases}\nesac\n{TEST_GPU}')

    def start(self, *flags):
        environment = os.environ | {
            "PATH": f"{self.folder / 'tools'}:{os.environ['PATH']}",
            "PYTHONPATH": str(self.folder / "packages"),
            "COHORT_PYTHON": str(self.folder / "tools/python"),
        }
        command = [HERE / "run", "--out", "out", "--build", "build", *flags]
        return subprocess.Popen(command, cwd=self.folder, env=environment, stderr=subprocess.PIPE)

    def finish(self, process):
        """The exit status, and each section's outcome and reason."""
        self.errors = process.communicate(timeout=300)[1].decode()
        report = self.folder / "out/report.md"
        self.report = report.read_text() if report.exists() else ""
        rows = re.findall(r"(?m)^\| (\S+) \| ([a-z ]+) \| [\d.]+ \| (.*) \|$", self.report)
        return process.returncode, {name: (outcome, why) for name, outcome, why in rows}

    def run(self, *flags):
        return self.finish(self.start("--programs", "programs", *flags))


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "a machine")


def not_passed(sections):
    return {name: row for name, row in sections.items() if row[0] != "passed"}


def is_running(pid_file):
    status = Path(f"/proc/{pid_file.read_text().strip()}/status")
    try:
        return "zombie" not in status.read_text()
    except OSError:
        return False


def test_a_whole_run_gives_one_report_and_a_fixture(machine):
    status, sections = machine.run()
    assert (status, not_passed(sections)) == (0, {}), machine.errors
    assert {"models-int8", "programs", "racecheck-short", "target-products"} < set(sections)
    assert "GPU: NVIDIA H100 80GB" in machine.report
    assert "a step of 4B: 4.00 times" in machine.report
    assert "packages/nvidia/nccl/lib" in machine.report
    assert f"1 passed in {machine.folder / 'programs'}\n" in machine.report
    out = machine.folder / "out"
    assert sorted(os.listdir(out)) == ["hopper-nvidia-h100-80gb.txt", "report.md"]
    assert (out / "hopper-nvidia-h100-80gb.txt").read_text() == "raw results\n"


def test_a_failure_or_a_crash_stops_no_other_section(machine):
    machine.gpu_does("""
      "models bf16") printf 'ok a\\nFAILED the gap: 0.1 \\377\\n'; exit 1 ;;
      "step 0.6B") kill -SEGV $$ ;;
      nccl) echo "skipped: there is no NCCL"; exit 77 ;;""")
    write(machine.folder / "packages/pytest.py", "print('5 skipped')")
    status, sections = machine.run()
    assert status == 1
    assert not_passed(sections) == {
        "models-bf16": ("failed", "FAILED the gap: 0.1 \ufffd"),
        "nccl": ("skipped", "there is no NCCL"),
        "programs": ("failed", "it never said ' passed'"),
        "step-0.6B": ("crashed", "Segmentation fault"),
        "target-step-0.6B": ("skipped", "step-0.6B gave no figures"),
    }


HANG = """ "step 0.6B") trap "" TERM; echo begun; sleep 600 & echo $! >child; wait ;; """


def test_a_section_that_hangs_is_ended_with_its_children_and_the_next_runs(machine):
    machine.gpu_does(HANG)
    status, sections = machine.run("--only", "step-*", "--seconds", "20")
    assert (status, not_passed(sections)) == (1, {"step-0.6B": ("timed out", "")})
    assert "step-4B" in sections and "    begun\n" in machine.report
    eventually(lambda: not is_running(machine.folder / "child"))


def test_a_run_that_is_stopped_leaves_a_report_and_no_process(machine):
    machine.gpu_does(HANG)
    process = machine.start("--programs", "programs", "--only", "step-*")
    child = machine.folder / "child"
    eventually(lambda: child.exists() and child.read_text())
    process.send_signal(signal.SIGTERM)
    status, sections = machine.finish(process)
    assert status == 1
    assert [row[0] for row in sections.values()] == ["passed", "interrupted", "not run"]
    eventually(lambda: not is_running(child))


def test_with_no_gpu_every_section_says_so(machine):
    machine.gpu_does('*) echo "skipped: cuda: no driver"; exit 77 ;;')
    write(
        machine.folder / "packages/peft.py",
        "print('skipped: cuda: no driver'); raise SystemExit(77)",
    )
    status, sections = machine.run()
    assert (status, set(sections.values())) == (77, {("skipped", "cuda: no driver")})


def test_what_a_machine_lacks_is_skipped_with_the_reason(machine):
    shutil.rmtree(machine.folder / "packages")
    (machine.folder / "programs/cohort-server").unlink()
    script(machine.folder / "tools/compute-sanitizer", "echo '==== Device not supported'; exit 1")
    status, sections = machine.run()
    assert status == 0
    assert "lacks torch, transformers, peft" in sections["torch-step-4B"][1]
    assert "tests/gpu/pack" in sections["programs"][1]
    assert sections["memcheck-short"] == ("skipped", "Device not supported")
    assert sections["target-step-4B"] == ("skipped", "torch-step-4B gave no figures")


@pytest.mark.parametrize("builds", [True, False])
def test_it_builds_and_never_runs_an_older_program(machine, builds):
    shutil.copytree(machine.folder / "programs", machine.folder / "build/bin")
    making = "cp programs/* build/bin" if builds else "echo 'main.cu: error'; exit 1"
    script(machine.folder / "tools/cmake", f'echo "$@"; [ "$1" != --build ] || {{ {making}; }}')
    status, sections = machine.finish(machine.start("-DMINE=1", "--only", "kernels"))
    assert "-DMINE=1" in machine.report
    if builds:
        assert (status, sections["kernels"]) == (0, ("passed", ""))
    else:
        assert (status, sections["kernels"]) == (1, ("skipped", "test-gpu was not built"))
        assert "main.cu: error" in machine.report


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--programs", "absent"], "has none of test-gpu"),
        (["--programs", "tools/python"], "not a compressed or uncompressed tar"),
        (["--only", "modles"], "no section modles"),
        (["--seconds", "0"], "above 0"),
    ],
)
def test_bad_arguments_are_refused(machine, flags, message):
    assert machine.run(*flags) == (2, {})
    assert message in machine.errors


def compare(folder, kind, ours, theirs):
    for name, lines in (("ours", ours), ("theirs", theirs)):
        write(folder / name, "".join(f"other words\n{json.dumps(line)}\n" for line in lines))
    command = [sys.executable, HERE.parents[1] / "bench/gpu.py", kind, "ours", "theirs"]
    return subprocess.run(command, cwd=folder).returncode


@pytest.mark.parametrize(
    ("change", "status"),
    [({"seconds": 3.1}, 0), ({"seconds": 2.9}, 1), ({"seconds": 9, "reply_tokens": 10}, 1)],
)
def test_a_step_must_do_the_same_work_three_times_as_fast(tmp_path, change, status):
    ours = STEP | {"size": "4B"}
    assert compare(tmp_path, "step", [ours], [ours | {"compiled": True} | change]) == status


@pytest.mark.parametrize(("seconds", "status"), [(0.8, 0), (0.7, 1)])
def test_products_count_as_often_as_a_pass_has_them(tmp_path, seconds, status):
    ours = [PRODUCT | {"in_a_pass": 36}, PRODUCT, PRODUCT | {"rows": 128}]
    theirs = [line | {"seconds": time} for line, time in zip(ours, (seconds, 2, 5))]
    assert compare(tmp_path, "products", ours, theirs) == status


def test_packed_programs_start_without_their_libraries(machine, tmp_path):
    def link(name, source, *flags):
        command = [os.environ["COHORT_CXX"], "-x", "c++", "-", "-o", tmp_path / name, *flags]
        subprocess.run(command, input=source, text=True, check=True)

    def pack():
        command = [HERE / "pack", machine.folder / "programs.tar.xz", tmp_path]
        return subprocess.run(command, env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)})

    shared = ["-shared", "-fPIC", f"-L{tmp_path}"]
    link("libinner.so", "int inner() { return 0; }", *shared)
    link("libouter.so", "int inner(); int outer() { return inner(); }", *shared, "-linner")
    main = "int outer(); int main() { return outer(); }"
    flags = [f"-L{tmp_path}", "-louter", f"-Wl,-rpath-link,{tmp_path}"]
    link("test-gpu", main, *flags)
    for name in ("cohort", "cohort-server"):
        (tmp_path / name).symlink_to("test-gpu")
    assert pack().returncode == 2

    presets = json.loads((HERE.parents[1] / "CMakePresets.json").read_text())["configurePresets"]
    (preset,) = (preset["cacheVariables"] for preset in presets if preset["name"] == "gpu")
    flags += [preset["CMAKE_EXE_LINKER_FLAGS"], f"-Wl,-rpath,{preset['CMAKE_BUILD_RPATH']}"]
    link("test-gpu", main, *flags)
    assert pack().returncode == 0
    for library in tmp_path.glob("lib*.so"):
        library.unlink()
    status, sections = machine.run("--programs", "programs.tar.xz", "--only", "kernels")
    assert (status, sections["kernels"]) == (0, ("passed", ""))
