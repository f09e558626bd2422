# Sourced by the other scripts: installs what is missing, and builds. Downloads go to build/deps.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
deps=$PWD/build/deps
export PYTHONDONTWRITEBYTECODE=1

say() { printf '==> %s\n' "$*" >&2; }

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

need_packages() {
  local package missing=()
  if ! command -v apt-get > /dev/null; then
    say "This is not Debian or Ubuntu. Make sure that the equivalents of these are installed: $*"
    return
  fi
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${Status}' "$package" 2> /dev/null) == *"ok installed"* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "Installing with apt-get: ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" > /dev/null
}

# need_python FOLDER REQUIREMENTS: a private Python with those tools.
need_python() {
  cmp -s "$2" "$deps/$1/requirements.txt" && return
  say "Installing the Python tools of $2 into build/deps/$1"
  python3 -m venv "$deps/$1"
  "$deps/$1/bin/pip" install -q --disable-pip-version-check -r "$2"
  cp "$2" "$deps/$1/requirements.txt"
}

# need_wheels FOLDER REQUIREMENT...
need_wheels() {
  local folder=$deps/$1
  shift
  [[ -e $folder/complete ]] && return
  say "Downloading wheels into build/deps: $*"
  [[ -e $deps/pip/bin/pip ]] || python3 -m venv "$deps/pip"
  "$deps/pip/bin/pip" install -q --disable-pip-version-check --no-deps --upgrade --target "$folder" "$@"
  touch "$folder/complete"
}

need_nccl() { need_wheels "nccl-$1" "nvidia-nccl-cu13==$1"; }

# need_unpacked NAME PACKAGE...: the packages' files under build/deps/NAME. Installing a daemon would start it.
need_unpacked() {
  local folder=$deps/$1 package
  shift
  [[ -e $folder/complete ]] && return
  say "Unpacking into build/deps: $*"
  mkdir -p "$folder/packages"
  (cd "$folder/packages" && { apt-get download -qq "$@" || { as_root apt-get update -qq && apt-get download -qq "$@"; }; }) 2> /dev/null
  for package in "$folder"/packages/*.deb; do dpkg-deb -x "$package" "$folder"; done
  rm -r "$folder/packages"
  touch "$folder/complete"
}

# other_release FOLDER RELEASE: writes FOLDER/apt.conf, with which apt downloads from that Debian release too.
other_release() {
  mkdir -p "$1/lists/partial" "$1/cache"
  local index="[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian $2 main"
  if ! grep -qsF "$index" "$1/sources.list"; then printf 'deb %s\ndeb-src %s\n' "$index" "$index" >> "$1/sources.list"; fi
  printf '%s "%s";\n' Dir::Etc::SourceList "$1/sources.list" Dir::Etc::SourceParts /dev/null Dir::State::Lists "$1/lists" \
    Dir::Cache "$1/cache" APT::Sandbox::User "$(id -un)" > "$1/apt.conf"
  APT_CONFIG=$1/apt.conf apt-get -qq update
}

# run_ctest PRESET [LAUNCHER...]
run_ctest() { "${@:2}" ctest --test-dir "build/$1" --output-on-failure --no-tests=error --parallel "$(nproc)"; }

# ThreadSanitizer before LLVM 18 cannot cope with the address randomisation of newer kernels.
run_ctest_threaded() {
  export TSAN_OPTIONS=atexit_sleep_ms=0
  if setarch -R true 2> /dev/null; then run_ctest "$1" setarch -R; else run_ctest "$1"; fi
}

run_pytest() { "$deps/venv/bin/python" -m pytest -q --build build/release "$@"; }

# need_cuda [headers]: sets $cuda to CUDA 13. That is a toolkit if there is one, otherwise the wheels.
need_cuda() {
  cuda=${CUDA_HOME:-/usr/local/cuda}
  grep -qs 'define CUDART_VERSION *13' "$cuda/include/cuda_runtime_api.h" && return
  local folder=cuda${1:+-$1} wheels=(nvidia-cuda-runtime==13.0.96 nvidia-cuda-crt==13.0.88 nvidia-cuda-cccl==13.0.85)
  (($#)) || wheels+=(nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-cupti==13.0.85 nvidia-nvtx==13.0.85)
  need_wheels "$folder" "${wheels[@]}"
  cuda=$deps/$folder/nvidia/cu13
}

# What the command, the plugin and the rig need. It sets $nccl to NCCL 2.28.9: a toolkit that has it, otherwise the wheel.
prepare_rig() {
  need_packages g++ cmake ninja-build gdb python3 python3-venv libcli11-dev libfmt-dev libsimdjson-dev libasio-dev \
    libspdlog-dev libtomlplusplus-dev libyaml-dev rapidjson-dev libsodium-dev prometheus-cpp-dev libsqlite3-dev libxxhash-dev libzstd-dev zlib1g-dev
  nccl=${CUDA_HOME:-/usr/local/cuda}
  if ! grep -qs 'define NCCL_VERSION_CODE 22809' "$nccl/include/nccl.h"; then
    need_nccl 2.28.9
    nccl=$deps/nccl-2.28.9/nvidia/nccl
  fi
}

# And the tests, with the real programs that each subject's tests run.
prepare() {
  prepare_rig
  need_packages libgtest-dev
  need_python venv scripts/requirements.txt
  need_cuda
  local needs
  for needs in tests/*/needs.sh; do
    if [[ -e $needs ]]; then source "$needs"; fi
  done
}

configure() {
  cmake --no-warn-unused-cli --preset "$1" -DNCCL_SKEW_CUDA_DIR="$cuda" -DNCCL_SKEW_NCCL_DIR="$nccl" -DNCCL_SKEW_PYTHON="$deps/venv/bin/python" \
    -DNCCL_SKEW_WERROR="${NCCL_SKEW_WERROR:-OFF}" -DNCCL_SKEW_PCH="${NCCL_SKEW_PCH:-ON}" > /dev/null
}

# build PRESET [TARGET...]
build() {
  local preset=$1
  shift
  say "Building in build/$preset"
  configure "$preset"
  cmake --build "build/$preset" --parallel "$(nproc)" --target "${@:-all}" >&2
}
