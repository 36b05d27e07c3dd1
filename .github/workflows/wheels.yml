name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/ci.yml

  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      # The SIMD kernels need clang-cl. The test of each wheel fails if it has none.
      - if: runner.os == 'Windows'
        run: Add-Content $env:GITHUB_PATH "$env:ProgramFiles\LLVM\bin"
      - run: pip install "cibuildwheel>=4,<5"
      - run: cibuildwheel --output-dir wheelhouse
      - uses: actions/upload-artifact@v7
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl

  sdist:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v7
        with:
          name: sdist
          path: dist/*.tar.gz

  # Skipped until the repository variable PYPI_PROJECT is set; see "Releasing" in docs/contributing.md.
  publish:
    if: github.ref_type == 'tag' && vars.PYPI_PROJECT != ''
    needs: [checks, wheels, sdist]
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - name: Check that the sdist has the registered name and the tag's version
        env:
          PYPI_PROJECT: ${{ vars.PYPI_PROJECT }}
        run: ls "dist/${PYPI_PROJECT//[-.]/_}-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: pypa/gh-action-pypi-publish@release/v1
