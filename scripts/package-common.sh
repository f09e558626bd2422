# Sourced after common.sh by scripts/package and its test tiers.

# The files of packaging/sources.txt, laid out as a mirror in build/deps/mirror. apt checks Debian's signature on them.
need_mirror() {
  local root=$deps/mirror name release path checksum
  local apt=(env "APT_CONFIG=$root/apt.conf" apt-get -qq)
  while read -r name release path checksum; do
    local file=$root/pool/main/$path
    [[ $name == "#" || -e $file ]] && continue
    say "Downloading ${path##*/} into build/deps/mirror"
    need_packages debian-archive-keyring
    mkdir -p "${file%/*}"
    other_release "$root" "$release"
    local package=${path##*/}
    package=${package%%_*}
    if [[ $path == *.deb ]]; then
      (cd "${file%/*}" && "${apt[@]}" download "$package/$release" && mv "$package"_*.deb "$file")
    else
      (cd "${file%/*}" && "${apt[@]}" source --download-only --tar-only --only-source "$package/$release" > /dev/null)
    fi
  done < packaging/sources.txt
  export NCCL_SKEW_MIRROR=file://$root
}

# need_conda FOLDER PROGRAM PACKAGE...: conda-forge's packages under build/deps/FOLDER, unless PROGRAM is there.
need_conda() {
  [[ -e $deps/$1/$2 ]] && return
  if ! command -v micromamba > /dev/null; then
    say "micromamba is needed, to install from conda-forge: ${*:3}"
    exit 1
  fi
  say "Installing from conda-forge into build/deps/$1: ${*:3}"
  micromamba create -q -y -p "$deps/$1" --override-channels -c conda-forge "${@:3}"
}

# build_tests ARCH TARGET...: more targets in the build folder of that architecture's package, with its compiler.
build_tests() {
  local folder=build/package-$1
  shift
  cmake "$folder" -DBUILD_TESTING=ON -DNCCL_SKEW_NCCL_DIR="$nccl" > /dev/null
  cmake --build "$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@" >&2
}
