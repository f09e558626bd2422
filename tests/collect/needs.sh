# Prometheus with promtool, and Slurm's scontrol.
need_packages iproute2
need_unpacked prometheus prometheus
need_unpacked slurm slurm-client slurm-wlm-basic-plugins
