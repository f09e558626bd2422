#!/usr/bin/env bash
# In slurm.conf: EpilogSlurmctld=/etc/nccl-skew/slurm-epilog.sh
# After each job, it brings the history up to date and drains what should be drained.
here=$(dirname "$0")
# shellcheck source=packaging/recipes/site.conf
source "$here/site.conf"

judge() {
  # One runs, and one waits for it. That one will also see the jobs that end meanwhile.
  exec 8> "$STATE/waiting.lock" 9> "$STATE/running.lock"
  flock --nonblock 8 || return
  flock 9
  exec 8>&-
  echo "$(date -u +%FT%TZ) after job $SLURM_JOB_ID"
  nice "$here/slurm-drain.sh"
  [[ -z $METRICS ]] || nice nccl-skew health "${SOURCE[@]}" --format prometheus -o "$METRICS/nccl-skew.prom"
}

# Slurm holds the job's nodes until this ends, and then kills its process group. So the work gets a group of its own.
set -m
judge < /dev/null >> "$STATE/epilog.log" 2>&1 &
exit 0
