name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: .cache
          key: control-plane-${{ hashFiles('conformance/binaries.py') }}
      - run: .ci/run
        env:
          KUBEPLACE_BROWSER: /usr/bin/google-chrome # the runner has it, so .ci/run installs no browser
      - uses: actions/upload-artifact@v4
        with:
          name: site
          path: build/site
