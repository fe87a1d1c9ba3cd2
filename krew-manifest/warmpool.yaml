# A template: package.sh fills in each ${NAME}, and writes dist/warmpool.yaml.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: warmpool
spec:
  version: v${VERSION}
  homepage: ${REPOSITORY}
  shortDescription: Inspect, schedule and change pools of warm nodes
  description: |
    For clusters that keep nodes warm with low-priority placeholder pods, such
    as notebook Spaces on SageMaker HyperPod. It says how many users can start
    now, names what is wrong, previews node label and taint changes, and changes
    a pool so that an interruption loses nothing. It reports what the warmth
    costs, and sizes a pool by the time of the week or for an event.
  caveats: |
    For tab completion, put this helper in a folder on your PATH:
      kubectl warmpool completion kubectl > kubectl_complete-warmpool
      chmod +x kubectl_complete-warmpool
  platforms:
    - uri: ${DOWNLOADS}/kubectl-warmpool-linux-amd64.tar.gz
      sha256: "${SHA256}"
      bin: kubectl-warmpool
      selector:
        matchLabels:
          os: linux
          arch: amd64
    - uri: ${DOWNLOADS}/kubectl-warmpool-linux-arm64.tar.gz
      sha256: "${SHA256}"
      bin: kubectl-warmpool
      selector:
        matchLabels:
          os: linux
          arch: arm64
    - uri: ${DOWNLOADS}/kubectl-warmpool-darwin-amd64.tar.gz
      sha256: "${SHA256}"
      bin: kubectl-warmpool
      selector:
        matchLabels:
          os: darwin
          arch: amd64
    - uri: ${DOWNLOADS}/kubectl-warmpool-darwin-arm64.tar.gz
      sha256: "${SHA256}"
      bin: kubectl-warmpool
      selector:
        matchLabels:
          os: darwin
          arch: arm64
    - uri: ${DOWNLOADS}/kubectl-warmpool-windows-amd64.tar.gz
      sha256: "${SHA256}"
      bin: kubectl-warmpool.exe
      selector:
        matchLabels:
          os: windows
          arch: amd64
