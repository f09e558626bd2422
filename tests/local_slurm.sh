#!/usr/bin/env bash
# local_slurm.sh UNPACKED COMMAND... runs the command beside a Slurm, from the packages in UNPACKED.
# NODES names its nodes, by default this host alone, and SETTINGS go into its slurm.conf.
# It needs root. The daemons have mounts, process ids and a network of their own, and end with the command.
set -euo pipefail
if (($$ != 1)); then exec unshare --net --mount --pid --fork --mount-proc --kill-child bash "$0" "$@"; fi
unpacked=$1
shift
state=$(mktemp -d)
trap 'umount --lazy /usr; rm -rf "$state"' EXIT

# Slurm's programs look for each other, and for their plugins, where they would be installed.
mkdir -p "$state"/{usr/sbin,controller}
ln -s slurmstepd-wlm "$state/usr/sbin/slurmstepd"
mount -t overlay overlay -o "lowerdir=$state/usr:$unpacked/usr:/usr" /usr
ip link set lo up
ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, getaddrinfo takes IPv4 to be absent

host=$(hostname -s)
export SLURM_CONF=$state/slurm.conf
cat > "$SLURM_CONF" << END
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
SlurmUser=root
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node-%n
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node-%n.pid
SchedulerParameters=batch_sched_delay=0
${SETTINGS:-}
END
port=7000
for node in ${NODES:-$host}; do
  mkdir "$state/node-$node"
  echo "NodeName=$node NodeHostname=$host NodeAddr=127.0.0.1 Port=$((++port))" >> "$SLURM_CONF"
done
echo "PartitionName=all Nodes=ALL Default=YES OverSubscribe=FORCE" >> "$SLURM_CONF"
# A daemon knows its part by its name.
(exec -a slurmctld /usr/sbin/slurmctld-wlm -D) >> "$state/log" 2>&1 &
for node in ${NODES:-$host}; do /usr/sbin/slurmd-wlm -D -N "$node" >> "$state/log" 2>&1 & done
until [[ $(sinfo --noheader --format %t 2> /dev/null) == idle ]]; do
  ((SECONDS < 60)) || { cat "$state/log" >&2; exit 1; }
  sleep 0.2
done
"$@"
