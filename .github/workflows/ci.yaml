name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test, interop, api, cross, dist]
    name: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The API is compared with that of an earlier commit.
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
      - uses: mamba-org/setup-micromamba@v2
        if: matrix.target == 'lint' || matrix.target == 'interop'
        with:
          init-shell: none
      - run: make ${{ matrix.target }}
      - uses: actions/upload-artifact@v4
        if: matrix.target == 'dist' && github.ref_type == 'tag'
        with:
          name: dist
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: check
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: |
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes
          gh release upload "$GITHUB_REF_NAME" --clobber dist/*
