#!/usr/bin/env bash
# In slurm.conf: TaskProlog=/etc/nccl-skew/slurm-task-prolog.sh
# Gives each job one of the site's traffic classes, in turn. Slurm sets the variables that this prints.
# shellcheck source=packaging/recipes/site.conf
source "$(dirname "$0")/site.conf"

# A job that has chosen keeps its choice.
((${#TRAFFIC_CLASSES[@]} > 0)) && [[ -z ${NCCL_IB_TC-}${NCCL_IB_SL-}${NCCL_SKEW_TRAFFIC_CLASS-} ]] || exit 0
class=${TRAFFIC_CLASSES[SLURM_JOB_ID % ${#TRAFFIC_CLASSES[@]}]}
echo "export NCCL_IB_TC=$class"
echo "export NCCL_IB_SL=$((class >> 5))"
echo "export NCCL_SKEW_TRAFFIC_CLASS=$class"
