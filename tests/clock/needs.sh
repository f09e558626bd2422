need_packages iproute2 libcap2 libedit2 libgnutls30 libnettle8 libseccomp2 openssl
need_unpacked time-daemons linuxptp chrony
# linuxptp 4 has a read-only socket. It comes with the C library that it was built for.
if [[ ! -e $deps/linuxptp-4/complete ]]; then
  need_packages debian-archive-keyring
  other_release "$deps/apt-trixie" trixie
  APT_CONFIG=$deps/apt-trixie/apt.conf need_unpacked linuxptp-4 linuxptp/trixie libc6/trixie
fi
