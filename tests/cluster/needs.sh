need_unpacked slurm-node slurmctld slurmd slurm-client slurm-wlm-basic-plugins
need_packages iproute2 systemd
