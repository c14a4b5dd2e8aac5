# The README's two commands in both precisions. The weekly run notices a dependency's release that breaks them.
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
        precision: ["no", bf16]
    env:
      ACCELERATE_MIXED_PRECISION: ${{ matrix.precision }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - name: Install from a wheel
        run: pip install uv && uv pip install --system --no-cache ".[test,tensorflow]"
      - name: Export the starter, outside the checkout
        working-directory: ${{ runner.temp }}
        run: cofida-mobile --version && cofida-mobile export --target all
      - run: pytest
