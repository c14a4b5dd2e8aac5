# The README's two commands on every supported Python. The weekly run notices a dependency's release that breaks them.
name: Python

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", precision: "no" }
          - { python: "3.12", precision: "bf16" }
          - { python: "3.13", precision: "no" }
    env:
      ACCELERATE_MIXED_PRECISION: ${{ matrix.precision }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install from a wheel
        run: |
          pip wheel --no-deps --wheel-dir "$RUNNER_TEMP/wheel" .
          pip install --no-cache-dir "$(echo "$RUNNER_TEMP"/wheel/*.whl)[test,tensorflow]"
      - name: Export the starter, outside the checkout
        working-directory: ${{ runner.temp }}
        run: cofida-mobile --version && cofida-mobile export --target all
      - run: pytest
