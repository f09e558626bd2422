need_packages iproute2 libcap2 libedit2 libgnutls30 libnettle8 libseccomp2
need_unpacked time-daemons linuxptp chrony
