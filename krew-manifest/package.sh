#!/usr/bin/env bash
# Builds this machine's archive in dist/, and writes dist/warmpool.yaml for every archive there.
#
#   REPOSITORY  the address of the repository whose GitHub release will hold the archives;
#               without it, the manifest points at dist/
#   BINARY      a binary to pack, in place of building one; "none" only writes the manifest
set -euo pipefail
cd "$(dirname "$0")/.."
DIST=${DIST:-dist}
mkdir -p "$DIST"
DIST=$(cd "$DIST" && pwd)

pack() {
  local host os arch name=kubectl-warmpool
  host=$(rustc -vV | sed -n 's/^host: //p')
  case $host in
    *-linux-*) os=linux ;;
    *-darwin) os=darwin ;;
    *-windows-*) os=windows name+=.exe ;;
  esac
  case $host in
    x86_64-*) arch=amd64 ;;
    aarch64-*) arch=arm64 ;;
  esac
  local archive=$DIST/kubectl-warmpool-${os:?no release for $host}-${arch:?no release for $host}.tar.gz
  [ -n "${BINARY:-}" ] || cargo build --locked --release
  stage=$(mktemp -d)
  trap 'rm -rf "$stage"' EXIT
  cp "${BINARY:-${CARGO_TARGET_DIR:-target}/release/$name}" "$stage/$name"
  cp -R LICENSE completions "$stage"
  (cd "$stage" && tar czf - "$name" LICENSE completions) >"$archive"
  echo "kubectl krew install --manifest=$DIST/warmpool.yaml --archive=$archive"
}

checksum() {
  if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi | cut -d' ' -f1
}

# Leaves out the platforms that have no archive.
manifest() {
  local version downloads=file://$DIST line sum=none archive
  version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
  [ -z "${REPOSITORY:-}" ] || downloads=$REPOSITORY/releases/download/v$version
  while IFS= read -r line; do
    case $line in
      '#'*) continue ;;
      *homepage:*) [ -n "${REPOSITORY:-}" ] || continue ;;
      *uri:*)
        archive=$DIST/${line##*/} sum=
        [ ! -f "$archive" ] || sum=$(checksum <"$archive")
        ;;
    esac
    line=${line/\$\{VERSION\}/$version}
    line=${line/\$\{REPOSITORY\}/${REPOSITORY:-}}
    line=${line/\$\{DOWNLOADS\}/$downloads}
    [ -z "$sum" ] || printf '%s\n' "${line/\$\{SHA256\}/$sum}"
  done < <(tr -d '\r' <krew-manifest/warmpool.yaml)
}

[ "${BINARY:-}" = none ] || pack
manifest >"$DIST/warmpool.yaml"
