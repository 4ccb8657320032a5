# Spreads the cells over four jobs, and judges them as one run. It expects tfrepro's source in
# ./tfrepro, as a submodule; `uses: OWNER/tfrepro@REF` does as well.
name: Scenarios in shards
on: [push, pull_request]
permissions: { contents: read }
jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        # Or from an earlier job: tfrepro list --shards 4 --format json | jq -c .shards
        shard: [1/4, 2/4, 3/4, 4/4]
    steps:
      - uses: actions/checkout@v4
        with: { submodules: true }
      - uses: ./tfrepro
        with:
          args: --locked
          shard: ${{ matrix.shard }}
  merge:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: { submodules: true }
      - uses: ./tfrepro
        with: { merge: true }
