# the rig on other NCCL releases: those in $NCCL_VERSIONS, or one of each from 2.27 on
build release
for version in ${NCCL_VERSIONS:-2.27.7 2.29.7 2.30.7 2.31.2 2.32.3}; do
  need_nccl "$version"
  say "NCCL $version"
  run_pytest ${VERSION_TESTS:-tests/rig/test_releases*.py} --nccl "$deps/nccl-$version/nvidia/nccl/lib/libnccl.so.2"
done
