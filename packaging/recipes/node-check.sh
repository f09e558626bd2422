#!/usr/bin/env bash
# In slurm.conf: HealthCheckProgram=/etc/nccl-skew/node-check.sh, HealthCheckInterval=300, HealthCheckNodeState=ANY,CYCLE
# Each node asks about itself, so the SOURCE in its site.conf should be a collector. With no answer, it stays in service.
exec timeout 50 "$(dirname "$0")/slurm-drain.sh" "${SLURMD_NODENAME:-$(hostname -s)}"
