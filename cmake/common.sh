# shellcheck shell=bash
# Settings and functions for the project's scripts, which source it from the repository's root.

# Only a new build folder takes this generator; an existing one keeps its own.
if command -v ninja >/dev/null; then
  export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}
fi

# A job for each core, as far as memory allows: a compiler may take 3 GB.
if [[ -z ${CMAKE_BUILD_PARALLEL_LEVEL:-} ]]; then
  cores=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
  room=$(awk '/^MemTotal/ { print int($2 / 3e6) }' /proc/meminfo 2>/dev/null || echo "$cores")
  export CMAKE_BUILD_PARALLEL_LEVEL=$((room < 1 ? 1 : room < cores ? room : cores))
fi

# python_with FOLDER REQUIREMENTS [REQUIREMENTS_WITHOUT_DEPENDENCIES]
# Prints $COHORT_PYTHON, or else the interpreter of a virtual environment that meets them.
python_with() {
  if [[ -n ${COHORT_PYTHON:-} ]]; then
    echo "$COHORT_PYTHON"
    return
  fi
  local python=$1/bin/python
  [[ $python == /* ]] || python=$PWD/$python
  if [[ $(cat "${@:2}") != "$(cat "$1/installed" 2>/dev/null)" ]]; then
    echo "Installing Python packages in $1" >&2
    python3 -m venv --clear "$1" >&2 || return
    # uv takes seconds where pip takes minutes, but it does not read pip's choice of index.
    "$python" -m pip install --quiet uv >&2 || return
    local install=("$python" -m uv pip install --quiet --python "$python") index
    index=${PIP_INDEX_URL:-$("$python" -m pip config get global.index-url 2>/dev/null || true)}
    install+=(${index:+--index-url "$index"})
    "${install[@]}" --requirement "$2" >&2 || return
    if (($# > 2)); then
      "${install[@]}" --no-deps --requirement "$3" >&2 || return
    fi
    cat "${@:2}" >"$1/installed"
  fi
  echo "$python"
}
