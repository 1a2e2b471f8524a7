# A tag such as v0.1.0 makes a draft release with a binary and a Pi package for each platform.
name: release
on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # The Linux binaries need the glibc of the image that built them, so that is an old one.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 26
      - run: rustup toolchain install 1.100 --profile minimal && rustup default 1.100
      - name: Build
        run: |
          package=$(scripts/package --out dist)
          tar -czf "${package%.tgz}.tar.gz" -C target/release fabric
      - name: Check the version, and run a program
        run: |
          test "$(target/release/fabric --version)" = "fabric ${GITHUB_REF_NAME#v}"
          test "$(target/release/fabric run -e 'await mesh.put({ key: "k", value: 42 }); return (await mesh.get({ key: "k" })).value;')" = 42
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: |
          sha256sum fabric-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes fabric-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
