name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
      charts: ${{ steps.names.outputs.charts }}
    steps:
      - uses: actions/checkout@v4
      - name: Hold the tag to the package's version
        id: names
        run: |
          version=$(python3 -c "import tomllib; print(tomllib.load(open('pyproject.toml', 'rb'))['project']['version'])")
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but pyproject.toml has version $version"
            exit 1
          fi
          owner=${GITHUB_REPOSITORY_OWNER,,}  # a registry takes only lower case
          {
            echo "version=$version"
            echo "image=ghcr.io/$owner/scheduler-extender"
            echo "charts=oci://ghcr.io/$owner/charts"
          } >> "$GITHUB_OUTPUT"
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  nodes:
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}  # the last release is built too
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo apt-get update && sudo apt-get install --yes qemu-system-x86 mmdebstrap debootstrap debian-archive-keyring buildah
      - run: make install && sudo env "PATH=$PATH" make test-nodes

  # Each on its own kind of processor, as compiling the kernels under emulation is slow.
  image:
    needs: [check, nodes]
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    permissions:
      contents: read
      packages: write
    env:
      TAG: ${{ needs.check.outputs.image }}:${{ needs.check.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - name: Build
        run: docker build --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --tag "$TAG" .
      - name: See it become ready, with no kernel compiled
        run: |
          docker run --detach --name demo --network host --read-only --tmpfs /tmp --cap-drop ALL \
            --env NUMBA_DEBUG_CACHE=1 --env PYTHONUNBUFFERED=1 "$TAG" serve --demo
          trap 'docker logs demo' ERR
          curl --fail --silent --retry 60 --retry-delay 2 --retry-all-errors http://127.0.0.1:8889/readyz
          docker logs demo > demo.log
          grep --quiet "data loaded" demo.log
          if grep "data saved" demo.log; then exit 1; fi
      - name: Push
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker push "$TAG"

  publish:
    needs: [check, nodes, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
      packages: write
    env:
      VERSION: ${{ needs.check.outputs.version }}
      IMAGE: ${{ needs.check.outputs.image }}
      CHARTS: ${{ needs.check.outputs.charts }}
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
      - name: Join the images under one tag
        run: docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
      - name: Push the chart, with that image as its default
        run: |
          yq --inplace '.image.repository = strenv(IMAGE)' deploy/chart/values.yaml
          helm package deploy/chart
          helm push "scheduler-extender-$VERSION.tgz" "$CHARTS"
