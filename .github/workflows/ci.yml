name: CI
on: [push, pull_request]
permissions: { contents: read }
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with: { init-shell: none }
      # The tests start a cluster and daemons of their own, which takes root.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" bash .ci/run

  action:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: ./
        with: { args: scenarios/hello.yaml --profile upstream }
