# the Arm tarball and wheel, cross-compiled, and the unit tests under qemu-user; needs micromamba
source scripts/package-common.sh
need_packages qemu-user
scripts/package aarch64
build_tests aarch64 test-plugin test-clock test-probe test-analysis test-wire simulate-job
for folder in plugin clock unit fixtures; do
  # QEMU 7.2 itself aborts when a forked child of a threaded process starts a thread.
  ctest --test-dir "build/package-aarch64/tests/$folder" --output-on-failure --no-tests=error --parallel "$(nproc)" \
    --exclude-regex ForkedLoaders
done
run_pytest --build build/package-aarch64 tests/package/test_{contents,emulated}.py
