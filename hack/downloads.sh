#!/usr/bin/env bash
# Verified downloads of official releases into the current folder, for the install scripts to source.

case $(uname -sm) in
  "Linux x86_64") arch=amd64 ;;
  "Linux aarch64") arch=arm64 ;;
  *) echo "Kubernetes publishes no server programs for $(uname -sm)" >&2; exit 1 ;;
esac

# download URL CHECKSUM_URL: the second holds one bare checksum, or a list of them with file names.
download() {
  local file=${1##*/} checksum
  curl --fail --silent --show-error --location --retry 3 --output "$file" "$1"
  checksum=$(curl --fail --silent --show-error --location --retry 3 "$2" |
    awk -v file="$file" 'NF == 1 || $2 == file { print $1 }')
  echo "$checksum  $file" | sha256sum --check --strict --quiet
}

# download_helm VERSION
download_helm() {
  local archive=helm-v$1-linux-$arch.tar.gz
  download "https://get.helm.sh/$archive" "https://get.helm.sh/$archive.sha256sum"
  tar -xzf "$archive" --strip-components 1 "linux-$arch/helm"
  rm "$archive"
}
