# ip, tc and ss for the fabric; curl to ask Prometheus.
need_packages iproute2 curl
