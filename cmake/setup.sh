#!/usr/bin/env bash
# Installs the packages that are missing, on Debian and Ubuntu. Elsewhere it names them.
#
#     cmake/setup.sh LEVEL...
#
# run: the trainer and the server. test: also ./tests/run. lint: also .ci/run.
set -euo pipefail

run=(g++ cmake make ninja-build pkg-config ca-certificates nlohmann-json3-dev libpcre2-dev
  libutf8proc-dev libcurl4-openssl-dev libssl-dev libeigen3-dev libcli11-dev libyaml-cpp-dev
  libfmt-dev libmicrohttpd-dev libsqlite3-dev libprotobuf-dev protobuf-compiler libarchive-dev
  libboost-dev libvalijson-dev)
test=(catch2 libbenchmark-dev libcpp-httplib-dev libdlpack-dev git python3-pytest python3-venv
  python3-dev libopenmpi-dev openmpi-bin iproute2 clang libclang-rt-dev)
if [[ $(uname -m) != aarch64 && $(uname -m) != arm64 ]]; then
  test+=(g++-aarch64-linux-gnu qemu-user)
fi
lint=(clang-format clang-tidy shellcheck)

wanted=("${run[@]}")
for level in "${@:-}"; do
  case $level in
    run) ;;
    test) wanted+=("${test[@]}") ;;
    lint) wanted+=("${test[@]}" "${lint[@]}") ;;
    *)
      echo "usage: cmake/setup.sh run|test|lint..." >&2
      exit 2
      ;;
  esac
done

if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
  echo "This system is not Debian or Ubuntu. If the build fails, install its equivalents of:" >&2
  echo "  ${wanted[*]}" >&2
  exit 0
fi

installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Abbrev}\n' "$1" 2>/dev/null) == *[ih]i\ * ]]
}

missing=()
for package in "${wanted[@]}"; do
  # Either flavour of libcurl will do, and installing one would remove the other.
  if ! installed "$package" && ! installed "${package/-openssl-/-gnutls-}"; then
    missing+=("$package")
  fi
done
if ((${#missing[@]} == 0)); then
  exit 0
fi

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "Packages are missing, and there is no sudo. As root, run:" >&2
    echo "  apt-get update && apt-get install ${missing[*]}" >&2
    exit 1
  fi
  apt=(sudo "${apt[@]}")
fi
echo "Installing ${missing[*]}" >&2
# One broken third-party source fails the update, though the lists that we need have arrived.
"${apt[@]}" update >&2 || true
"${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >&2
