#!/usr/bin/env bash
# slurm-drain.sh [HOSTS] drains those of the hosts, or of all, that `nccl-skew health` is sure of.
set -euo pipefail
# shellcheck source=packaging/recipes/site.conf
source "$(dirname "$0")/site.conf"

commands=$(nccl-skew health "${SOURCE[@]}" ${1:+--hosts "$1"} --format scontrol)
status=0
while read -r _ _ node rest; do
  # A node that is out of service keeps its reason, and one that Slurm does not know has none.
  [[ -n $node && $(sinfo --all --noheader --nodes "${node#NodeName=}" --format %E) == none ]] || continue
  echo "scontrol update $node $rest"
  sh -c "scontrol update $node $rest" || status=1
done <<< "$commands"
exit $status
