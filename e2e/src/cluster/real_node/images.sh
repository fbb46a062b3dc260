#!/bin/bash
# Runs inside the real node: pushes the pause image and the test application to its registry.
set -euo pipefail
cd "$1"
mkdir -p root/{bin,tmp,www}
cp "$(command -v busybox)" root/bin/busybox
for applet in $(busybox --list); do
  [ -e "root/bin/$applet" ] || ln -s busybox "root/bin/$applet"
done
umoci init --layout images

build() {
  umoci new --image "images:$1"
  umoci insert --image "images:$1" root /
  umoci config --image "images:$1" --config.env PATH=/bin \
    --config.cmd /bin/sh --config.cmd -c --config.cmd "trap 'exit 0' TERM; $2 & wait"
}
push() {
  skopeo --insecure-policy copy --quiet --dest-tls-verify=false "oci:images:$1" "docker://localhost:5000/$2"
}

build pause 'sleep 2147483647'
push pause pause:1
build crashing 'exit 1; :'
push crashing app:crashing
for version in errors 1 2; do
  echo "$version" >root/www/index.html
  echo "error_ratio $([ "$version" = errors ] && echo 0.9 || echo 0)" >root/www/metrics.txt
  # A second container in the pod finds the port taken, and runs all the same.
  build "$version" "echo version $version; httpd -p 80 -h /www; sleep 2147483647"
  push "$version" "app:$version"
done
push 2 app:2-alias
