import sys
from pathlib import Path

import pytest

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("gpu", "server", "stored")]
pytest.register_assert_rewrite("test_programs")
