#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that are missing for the given purposes.
#
#     scripts/install_packages.sh [--check] build|test|demo|python|lint|fuzz...
#
# With --check it only names them. It changes nothing, and needs no sudo, if none is missing.
set -euo pipefail

declare -A packages=(
  [build]="g++ cmake ninja-build libcli11-dev libexpat1-dev libfmt-dev libgif-dev libhdf5-dev
           libhwy-dev libisal-dev libjpeg-dev libonnx-dev libpng-dev libprotobuf-dev
           libprotozero-dev libstb-dev libuchardet-dev libutf8proc-dev libwebp-dev libzip-dev
           nlohmann-json3-dev protobuf-compiler python3-pip zlib1g-dev"
  [test]="libgtest-dev libgmock-dev librapidcheck-dev openmpi-bin"
  [demo]="dataset-fashion-mnist"
  [python]="python3-dev python3-venv"
  [lint]="clang-format clang-tidy-22 git shellcheck"
  [fuzz]="clang libclang-rt-dev"
)

check=false
wanted=()
for argument in "$@"; do
  if [[ $argument == --check ]]; then
    check=true
  elif [[ -n $argument && -v packages[$argument] ]]; then
    read -ra group <<<"${packages[$argument]//$'\n'/}"
    wanted+=("${group[@]}")
  else
    echo "$0: expected --check or one of ${!packages[*]}, got \"$argument\"" >&2
    exit 2
  fi
done

if ! command -v apt-get >/dev/null; then
  echo "This is not Debian or Ubuntu. Install your system's equivalents of: ${wanted[*]}" >&2
  exit 0
fi

missing=()
for package in "${wanted[@]}"; do
  status=$(dpkg-query --show --showformat '${db:Status-Status} ' "$package" 2>/dev/null) || true
  [[ " $status" == *" installed "* ]] || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

if $check; then
  echo "These packages are missing. Unless you have them from elsewhere, run:" \
    "sudo apt-get install ${missing[*]}" >&2
  exit 0
fi

as_root=()
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "There is no sudo here. Run this as root: apt-get install ${missing[*]}" >&2
    exit 1
  fi
  as_root=(sudo)
fi

echo "Installing ${missing[*]}"
# One unreachable source fails the update, though the others may hold all that is needed.
"${as_root[@]}" apt-get update --quiet || true
# Not every release has this version. An older one only takes longer.
apt-cache show clang-tidy-22 &>/dev/null || missing=("${missing[@]/clang-tidy-22/clang-tidy}")
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install --yes --quiet --no-install-recommends "${missing[@]}"
