name: Action

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  action:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: The hardened agent holds
        uses: ./
        with:
          paths: experiments/agent
          args: --target achaos.demo.assistant.hardened:handle
      - name: The naive one does not
        id: naive
        uses: ./
        with:
          paths: experiments/agent
          fail-on: never
          install: "false"
      - env:
          VERDICT: ${{ steps.naive.outputs.verdict }}
        run: test "$VERDICT" = weakness-found
