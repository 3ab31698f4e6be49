"""The checks of tests/gpu/test_programs.py for every family, in fp32 and bf16."""

import pytest
import test_programs as checks

pytestmark = pytest.mark.parametrize("family", checks.FAMILIES)
MODES = ["fp32", "bf16"]


@pytest.mark.parametrize("mode", MODES)
def test_samples_have_the_bits_of_scores(tmp_path, family, mode):
    checks.check_samples(tmp_path, family, mode)


@pytest.mark.parametrize("mode", MODES)
def test_saved_activations_and_resuming_change_no_bit(tmp_path, family, mode):
    checks.check_runs(tmp_path, family, mode)


@pytest.mark.parametrize("mode", MODES)
def test_other_tenants_change_no_bit(tmp_path, family, mode):
    checks.check_tenants(tmp_path, family, mode)
