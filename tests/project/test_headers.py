"""Each header, and each block of C++ in the docs, compiles alone and without warnings."""

import os
from concurrent.futures import ThreadPoolExecutor


def errors_of(sources, compiler, check_syntax):
    assert sources
    with ThreadPoolExecutor(int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", "2"))) as pool:
        return "".join(pool.map(lambda source: check_syntax(source, compiler), sources))


def test_each_header_compiles_alone(root, compiler, check_syntax):
    library = root / "include"
    sources = [f'#include "{path.relative_to(library)}"\n' for path in library.rglob("*.hpp")]
    sources.remove('#include "cohort/data/parquet.hpp"\n')  # peers/test_parquet.py has Arrow for it
    for name in ("mpi", "nccl"):  # dist/ compiles these, where their libraries are installed
        sources.remove(f'#include "cohort/dist/{name}.hpp"\n')
    for name in ("cuda", "cuda/cublas", "cuda/runtime", "cuda/status", "thrust"):  # as does gpu/
        sources.remove(f'#include "cohort/backend/{name}.hpp"\n')
    errors = errors_of(sources, compiler, check_syntax)
    assert not errors, errors


def test_each_code_block_compiles_alone(code_blocks, compiler, check_syntax):
    errors = errors_of(code_blocks, compiler, check_syntax)
    assert not errors, errors
