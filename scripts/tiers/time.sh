# attacks on real ptp4l, and on synce4l if that is on the PATH, at their usual rates; it needs root and five minutes
# linuxptp authenticates from 4.3 on. It comes with the libraries that it was built for.
if [[ ! -e $deps/linuxptp-4.4/complete ]]; then
  other_release "$deps/apt-forky" forky
  APT_CONFIG=$deps/apt-forky/apt.conf need_unpacked linuxptp-4.4 linuxptp/forky libc6/forky libnettle8t64/forky
fi
build release nccl-skew virtual-clock
run_pytest -s tests/timesync/attacks.py
