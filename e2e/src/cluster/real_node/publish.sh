#!/bin/bash
# Runs inside the real node: publish.sh FOLDER NAME:TAG KIB pushes the test application with a new layer.
set -euo pipefail
work=$(mktemp -d -p "$1")
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$1/images" images
head -c "$3K" /dev/urandom >payload
umoci insert --image images:2 payload /payload >&2
skopeo --insecure-policy copy --quiet --dest-tls-verify=false --digestfile digest \
  oci:images:2 "docker://localhost:5000/$2"
cat digest
