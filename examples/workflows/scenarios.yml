# Runs every scenario in one job. It expects tfrepro's source in ./tfrepro, as a submodule;
# `uses: OWNER/tfrepro@REF` does as well.
name: Scenarios
on: [push, pull_request]
permissions: { contents: read }
jobs:
  scenarios:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: { submodules: true }
      - uses: ./tfrepro
        with: { args: --locked }
