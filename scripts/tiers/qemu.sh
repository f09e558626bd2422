# PHCs, soft-RoCE and a power cut under real Debian kernels, in a QEMU guest: the metapackages in $GUEST_KERNELS, or Linux 6.1 and 6.12
need_packages qemu-system-x86 cpio make libelf1 e2fsprogs ibverbs-providers
build release
dependencies() { apt-cache depends "$1" | awk -v wanted="$2" '$1 == "Depends:" && $2 ~ wanted { print $2 }'; }
for meta in ${GUEST_KERNELS:-linux-image-amd64 linux-image-6.12-amd64}; do
  if [[ ! -e $deps/$meta/complete ]]; then
    as_root apt-get update -qq
    image=$(dependencies "$meta" '^linux-image-')
    headers=${image/image/headers}
    mapfile -t more < <(dependencies "$headers" '^linux-(headers|kbuild)-')
    need_unpacked "$meta" "$image" "$headers" "${more[@]}" busybox-static
  fi
  say "$(basename "$deps/$meta"/boot/vmlinuz-*)"
  GUEST_KERNEL=$deps/$meta run_pytest tests/clock/test_kernel_phc.py tests/collect/test_power_cut.py tests/fabric/test_soft_roce.py
done
