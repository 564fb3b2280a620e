# Builds and publishes a release from a tag such as v0.1.0. It is linted, and has never been run.
# Before its first run, name this workflow and its environment `release` as the trusted publisher at PyPI,
# create the npm scope @threadmend, and give that environment the secret NPM_TOKEN.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      matrix:
        include:
          # Zig links against glibc 2.17, the oldest that Rust supports.
          - { system: linux-x64, runner: ubuntu-24.04, flags: --zig --compatibility manylinux2014 }
          - { system: linux-arm64, runner: ubuntu-24.04-arm, flags: --zig --compatibility manylinux2014 }
          - { system: darwin-x64, runner: macos-15-intel, flags: "" }
          - { system: darwin-arm64, runner: macos-15, flags: "" }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - name: Install the tools
        run: |
          rustup default 1.95
          pip install -r packaging/requirements.txt
      - name: Build
        run: maturin build --release ${{ matrix.flags }} --out dist
      - name: Install it as a user would, and run a bot
        run: packaging/check dist/*.whl
      - name: Check that the tag names this version
        run: ls dist/threadmend-"${GITHUB_REF_NAME#v}"-*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.system }}
          path: dist/*.whl

  pypi:
    needs: wheel
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      # pip takes this one only on a system that has no wheel of its own.
      - name: Add the client alone
        run: pip wheel --no-deps --wheel-dir dist ./clients/python
      - uses: pypa/gh-action-pypi-publish@release/v1

  npm:
    needs: wheel
    runs-on: ubuntu-24.04
    environment: release
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 24
          registry-url: https://registry.npmjs.org
      - uses: actions/download-artifact@v4
        with:
          path: wheels
      - name: Pack the wheels' programs and the client
        run: |
          programs=()
          for folder in wheels/*; do
            unzip -j "$folder"/*.whl '*/scripts/threadmend' -d "$folder"
            programs+=("$(basename "$folder")=$folder/threadmend")
          done
          packaging/npm.mjs dist "${programs[@]}"
      # The client goes last, so that no install finds it without its programs.
      - name: Publish
        env:
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          for package in ./dist/threadmend-{linux,darwin}-*.tgz ./dist/threadmend-[0-9]*.tgz; do
            npm publish --access public "$package"
          done

  image:
    needs: wheel
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          pattern: linux-*
          path: wheels
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      # The wheels' programs, which have been tested, take the place of the Dockerfile's first stage.
      - name: Build and push
        run: |
          unzip -j wheels/linux-x64/*.whl '*/scripts/threadmend' -d programs/amd64
          unzip -j wheels/linux-arm64/*.whl '*/scripts/threadmend' -d programs/arm64
          docker buildx build --push --platform linux/amd64,linux/arm64 --build-context build=programs \
            --tag "ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}" .
