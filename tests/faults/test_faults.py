"""The runner tells a fault that is caught from one that is missed, stale or does not compile."""

import os
import subprocess
from pathlib import Path

import mutation
import pytest
from faults import FAULTS

ROOT = Path(__file__).resolve().parents[2]
# The test tries the loss only with a positive advantage.
HEADER = "inline int loss(int advantage) { return advantage < 0 ? 0 : -advantage; }\n"
TEST = '#include "loss.hpp"\nint main() { return loss(2) != -2; }\n'
CAUGHT = ("loss.hpp", ": -advantage", ": advantage")
MISSED = ("loss.hpp", "? 0", "? 1")


@pytest.fixture
def missed(tmp_path):
    (tmp_path / "loss.hpp").write_text(HEADER)
    (tmp_path / "test.cpp").write_text(TEST)

    def failing_case():
        compiler = os.environ.get("COHORT_CXX", "c++")
        subprocess.run([compiler, "test.cpp", "-o", "test"], cwd=tmp_path, check=True)
        return subprocess.run(tmp_path / "test").returncode and "the sign"

    return lambda *faults: mutation.missed(tmp_path, faults, failing_case)


def test_only_a_fault_that_survives_is_reported(missed, capsys):
    assert missed(CAUGHT, MISSED) == [MISSED]
    assert capsys.readouterr().out.split("\n")[1::2] == ["    the sign", "    MISSED"]


def test_a_fault_that_does_not_compile_is_not_caught(missed, tmp_path):
    with pytest.raises(subprocess.CalledProcessError):
        missed(("loss.hpp", "? 0", "? zero"))
    assert (tmp_path / "loss.hpp").read_text() == HEADER


def test_a_test_that_always_fails_catches_nothing(missed, tmp_path):
    (tmp_path / "test.cpp").write_text(TEST.replace("!=", "=="))
    with pytest.raises(ValueError, match="without any fault"):
        missed(CAUGHT)


@pytest.mark.parametrize("right", ["? 7", "advantage"])
def test_a_fault_without_exactly_one_place_is_refused(missed, right):
    with pytest.raises(ValueError, match="no longer fit"):
        missed(CAUGHT, ("loss.hpp", right, "0"))


@pytest.mark.parametrize("source", FAULTS)
def test_the_runner_would_refuse_none_of_ours(source):
    assert (ROOT / "tests" / source).exists()
    assert not mutation.stale(ROOT / "include/cohort", FAULTS[source])
