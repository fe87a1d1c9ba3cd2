#!/usr/bin/env bash
# Builds the agent's image for this Linux machine's architecture, as an archive in dist/.
# The archive is both an OCI layout and what `docker load` reads. It needs no container daemon.
#
#   BINARY  a static binary to pack, in place of building one
set -euo pipefail
cd "$(dirname "$0")/.."
DIST=${DIST:-dist}

host=$(rustc -vV | sed -n 's/^host: //p')
case $host in
  x86_64-*-linux-*) arch=amd64 ;;
  aarch64-*-linux-*) arch=arm64 ;;
  *) echo "error: the image is built on Linux, on amd64 or arm64, and this is $host" >&2 && exit 2 ;;
esac
if [ -z "${BINARY:-}" ]; then
  # With --target, the flag is kept from build scripts and macros, which cannot be static.
  RUSTFLAGS="${RUSTFLAGS:-} -C target-feature=+crt-static" cargo build --locked --release --target "$host"
  BINARY=${CARGO_TARGET_DIR:-target}/$host/release/kubectl-warmpool
fi

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$DIST" "$stage/root" "$stage/image/blobs/sha256"
install -m 755 "$BINARY" "$stage/root/kubectl-warmpool"

# The same binary gives the same archive.
pack() { tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --directory "$@"; }

# Stores its input, and prints the digest.
store() {
  cat >"$stage/blob"
  local digest
  digest=$(sha256sum "$stage/blob" | cut -d' ' -f1)
  mv "$stage/blob" "$stage/image/blobs/sha256/$digest"
  echo "$digest"
}

describe() {
  printf '"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%s' \
    "$1" "$2" "$(stat -c %s "$stage/image/blobs/sha256/$2")"
}

version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
layer=$(pack "$stage/root" kubectl-warmpool | store)
config=$(store <<END
{"architecture":"$arch","os":"linux","rootfs":{"type":"layers","diff_ids":["sha256:$layer"]},
 "config":{"User":"65532:65532","Entrypoint":["/kubectl-warmpool"],"Cmd":["agent","run"]}}
END
)
manifest=$(store <<END
{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json",
 "config":{$(describe config.v1+json "$config")},"layers":[{$(describe layer.v1.tar "$layer")}]}
END
)
echo '{"imageLayoutVersion":"1.0.0"}' >"$stage/image/oci-layout"
cat >"$stage/image/index.json" <<END
{"schemaVersion":2,"manifests":[{$(describe manifest.v1+json "$manifest"),
 "annotations":{"io.containerd.image.name":"kubectl-warmpool:$version","org.opencontainers.image.ref.name":"$version"}}]}
END
cat >"$stage/image/manifest.json" <<END
[{"Config":"blobs/sha256/$config","RepoTags":["kubectl-warmpool:$version"],"Layers":["blobs/sha256/$layer"]}]
END

archive=$DIST/kubectl-warmpool-image-$arch.tar
pack "$stage/image" blobs index.json manifest.json oci-layout >"$archive"
echo "Built $archive. Push it with: skopeo copy oci-archive:$archive docker://IMAGE"
