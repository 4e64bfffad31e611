#!/usr/bin/env bash
# Runs a command beside a one-node Slurm that lives in a private network namespace.
# Needs root on Debian 12. The packages are unpacked into a temporary folder, not installed.
set -euo pipefail

if [ -z "${SLURM_HOME:-}" ]; then
  SLURM_HOME=$(mktemp -d)
  export SLURM_HOME
  trap 'rm -rf "$SLURM_HOME"' EXIT
  chmod 755 "$SLURM_HOME"
  (
    cd "$SLURM_HOME"
    apt-get download -qq slurm-wlm slurm-wlm-basic-plugins slurm-client slurmctld slurmd \
      munge libmunge2 libhwloc15 liblua5.1-0 2>/dev/null
    for package in *.deb; do dpkg --extract "$package" unpacked; done
  )
  unshare --net bash "$0" "$@"
  exit
fi

home=$SLURM_HOME
usr=$home/unpacked/usr
libraries=$usr/lib/$(uname -m)-linux-gnu
node=$(hostname -s)
export PATH=$usr/bin:$usr/sbin:$PATH SLURM_CONF=$home/slurm.conf
export LD_LIBRARY_PATH=$libraries:$libraries/slurm-wlm
mkdir "$home"/{state,spool}

ip link set lo up
ip address add 127.0.0.2/8 dev lo  # the daemons resolve no name while 127.0.0.1 is the only address

printf '%s\n' > "$SLURM_CONF" \
  ClusterName=vitbench SlurmUser=root "SlurmctldHost=$node(127.0.0.1)" \
  CommunicationParameters=NoCtldInAddrAny,NoInAddrAny \
  AuthType=auth/munge "AuthInfo=socket=$home/munge.socket" \
  "PluginDir=$libraries/slurm-wlm" PlugStackConfig=/dev/null MailProg=/bin/true MpiDefault=none \
  "StateSaveLocation=$home/state" "SlurmdSpoolDir=$home/spool" \
  "SlurmctldPidFile=$home/controller.pid" "SlurmdPidFile=$home/node.pid" \
  ProctrackType=proctrack/linuxproc TaskPlugin=task/none KillWait=2 \
  SelectType=select/cons_tres SelectTypeParameters=CR_CPU SlurmdParameters=config_overrides \
  "NodeName=$node NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000" \
  "PartitionName=debug Nodes=ALL Default=YES State=UP"

trap 'kill $(jobs -p); wait' EXIT
mungekey --create --keyfile "$home/munge.key"
munged --foreground --force --key-file "$home/munge.key" --socket "$home/munge.socket" \
  --pid-file "$home/munge.pid" --seed-file "$home/munge.seed" &> "$home/munge.log" &
sleep 1
slurmctld-wlm -D -c &> "$home/controller.log" &
slurmd-wlm -D -d "$usr/sbin/slurmstepd-wlm" &> "$home/node.log" &
for _ in $(seq 30); do
  [ "$(sinfo --noheader --format=%t 2>/dev/null)" = idle ] && break
  sleep 1
done
"$@"
