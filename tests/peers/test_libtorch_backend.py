"""examples/libtorch_backend, built on the libtorch of the installed torch package."""

import os
import re
import subprocess
from pathlib import Path

import torch

EXAMPLE = Path(__file__).parents[2] / "examples/libtorch_backend"


def test_it_conforms_and_its_gemm_carries_the_model(tmp_path):
    home = f"-DTORCH_HOME={Path(torch.__file__).parent}"
    subprocess.run(["cmake", "-S", EXAMPLE, "-B", tmp_path, home], check=True)
    subprocess.run(["cmake", "--build", tmp_path], check=True)
    # OpenMP threads that spin would crawl beside the other tests.
    environment = os.environ | {"OMP_WAIT_POLICY": "passive"}
    output = subprocess.check_output([tmp_path / "check"], text=True, env=environment)
    forms = dict(re.findall(r"^(\w+) +(own|generic) ", output, re.MULTILINE))
    assert (forms["Gemm"], forms["Attention"]) == ("own", "generic")
    assert "Matmul" not in forms and "MatmulBackward" not in forms
    assert re.search(r"\n([1-9]\d*) of \1 checks passed\n$", output)
