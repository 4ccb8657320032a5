name: Release
on:
  push:
    tags: ["v*"]
permissions: { contents: read }
jobs:
  # Every executable embeds the agent for both processors, so that no user has to compile it.
  agents:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: |
          sudo apt-get update
          sudo apt-get install --yes gcc-aarch64-linux-gnu
          rustup target add aarch64-unknown-linux-gnu
          scripts/build-agent x86_64 agents
          scripts/build-agent aarch64 agents
      - uses: actions/upload-artifact@v4
        with: { name: agents, path: agents }

  build:
    needs: agents
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { runner: macos-latest, target: aarch64-apple-darwin }
          - { runner: macos-latest, target: x86_64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      TFREPRO_AGENTS: ${{ github.workspace }}/agents
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: { name: agents, path: agents }
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >> "$GITHUB_ENV"
      - run: |
          rustup toolchain install stable --profile minimal --target "$TARGET"
          cargo +stable build --locked --release --target "$TARGET"
          cp "target/$TARGET/release/tfrepro" .
          tar -czf "tfrepro-$GITHUB_REF_NAME-$TARGET.tar.gz" tfrepro README.md CHANGELOG.md LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: tfrepro-${{ matrix.target }}
          path: tfrepro-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions: { contents: write }
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: { pattern: tfrepro-*, merge-multiple: true }
      - run: |
          sha256sum tfrepro-*.tar.gz > SHA256SUMS
          scripts/source-digest > SOURCE_DIGEST
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes tfrepro-*.tar.gz SHA256SUMS SOURCE_DIGEST
