# This workflow has never been run. Windows has been tested only under Wine, with `make windows`, and macOS not at all.
name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: python -m pip install -e ".[lab,local,files,acp,mcp,dask,azure,bedrock,vertex,databricks,examples,test]"
      - run: python -m pytest -q -n 2 --dist worksteal --ignore tests/notebook/browser
      - run: python -m pytest -q --nbval --nbval-current-env notebooks --ignore notebooks/quickstart.ipynb
        env:
          SQUILLA_REPLAY: strict
