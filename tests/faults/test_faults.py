"""The deliberate faults still fit the headers."""

from pathlib import Path

from faults import FAULTS

ROOT = Path(__file__).resolve().parents[2]


def test_each_fault_has_one_place():
    for source, faults in FAULTS.items():
        assert (ROOT / "tests" / source).exists()
        for name, right, _ in faults:
            assert (ROOT / "include/cohort" / name).read_text().count(right) == 1, (name, right)
