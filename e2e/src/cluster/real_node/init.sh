#!/bin/bash
# Process 1 of the real node: hides the host's folders, then reaps orphans until it is killed.
set -euo pipefail
node=$1
hostname real-0

# Fresh mounts show the node's own network devices, and its cgroup as the root.
hierarchies=$(awk '$3 ~ /^cgroup/ && $2 ~ "^/sys/fs/cgroup" { print $3, $2, $4 }' /proc/mounts)
mount -t sysfs sysfs /sys
if grep -q '^cgroup ' <<<"$hierarchies"; then
  mount -t tmpfs tmpfs /sys/fs/cgroup
fi
while read -r type path options; do
  mkdir -p "$path"
  mount -t "$type" -o "$options" "$type" "$path"
done <<<"$hierarchies"

mount -t tmpfs tmpfs /run
for path in /var/lib /var/log; do
  mkdir -p "$node$path"
  mount --bind "$node$path" "$path"
done

# The kubelet sets these for the whole machine unless they already hold its values.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  stand_in=$(mktemp -p /run)
  echo "${setting#*=}" >"$stand_in"
  mount --bind "$stand_in" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

touch "$node/isolated"
while true; do sleep 86400; done
