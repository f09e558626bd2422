#!/usr/bin/env bash
# Mounts /opt/nccl-skew into every enroot container and turns the plugin on. Install it, executable, as
# /etc/enroot/hooks.d/90-nccl-skew.sh. A job opts out with NCCL_SKEW_ENABLE=0.
set -eu
prefix=/opt/nccl-skew

# A variable as the container's NCCL would see it: from its environment, else from its nccl.conf.
contained() {
  local line
  line=$(grep "^$1=" "$ENROOT_ENVIRON" | tail -n 1)
  [[ $line ]] || line=$(grep -s -m 1 "^$1=" "$ENROOT_ROOTFS/etc/nccl.conf") || true
  printf '%s' "${line#*=}"
}

# The container's value, else that of the job that starts it.
setting() {
  local value
  value=$(contained "$1")
  printf '%s' "${value:-${!1:-}}"
}

[[ $(setting NCCL_SKEW_ENABLE) != 0 ]] || exit 0
echo "$prefix $prefix none x-create=dir,bind,ro,nosuid,nodev,nofail,silent" >> "$ENROOT_MOUNTS"

# NCCL loads one profiler, and the job's own comes first.
profiler=$(setting NCCL_PROFILER_PLUGIN)
[[ -z $profiler || $profiler == skew ]] || exit 0
echo "NCCL_PROFILER_PLUGIN=$prefix/lib/libnccl-profiler-skew.so" >> "$ENROOT_ENVIRON"
