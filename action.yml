name: tfrepro
description: Run tfrepro scenarios, or merge their shards, and put the result in the job summary

inputs:
  args:
    description: More arguments for `tfrepro run` or `tfrepro report`, split at spaces and line breaks
    default: ""
  shard:
    description: Run one part of the cells, such as 2/4, and upload it for a later job to merge
    default: ""
  merge:
    description: Set to true to merge the shards that earlier jobs uploaded, in place of running
    default: "false"

outputs:
  result:
    description: The path of the JSON result
    value: ${{ runner.temp }}/tfrepro/result.json

runs:
  using: composite
  steps:
    - id: source
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        digest=$(find Cargo.lock build.rs agent images src -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum)
        echo "digest=${digest%% *}" >> "$GITHUB_OUTPUT"
        echo "$RUNNER_TEMP/tfrepro-install/bin" >> "$GITHUB_PATH"
        echo "TFREPRO_CACHE=$RUNNER_TEMP/tfrepro-store" >> "$GITHUB_ENV"

    - id: program
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/tfrepro-install
        key: tfrepro-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.digest }}

    - if: steps.program.outputs.cache-hit != 'true'
      shell: bash
      run: cargo install --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/tfrepro-install"

    # A shard keeps the same binaries from run to run, so each has a cache of its own.
    - if: inputs.merge != 'true'
      uses: actions/cache@v4
      with:
        path: |
          ${{ runner.temp }}/tfrepro-store/blobs
          ${{ runner.temp }}/tfrepro-store/packages
        key: tfrepro-store-${{ runner.arch }}-${{ inputs.shard }}-${{ hashFiles('matrix.lock', 'scenarios/**') }}
        restore-keys: tfrepro-store-${{ runner.arch }}-${{ inputs.shard }}-

    - if: inputs.merge == 'true'
      uses: actions/download-artifact@v4
      with:
        pattern: tfrepro-shard-*
        path: ${{ runner.temp }}/tfrepro-shards

    - id: run
      shell: bash
      env:
        ARGS: ${{ inputs.args }}
        SHARD: ${{ inputs.shard }}
        MERGE: ${{ inputs.merge }}
      run: '"$GITHUB_ACTION_PATH/scripts/action"'

    - if: ${{ !cancelled() && inputs.shard != '' }}
      uses: actions/upload-artifact@v4
      with:
        name: tfrepro-shard-${{ steps.run.outputs.part }}
        path: ${{ runner.temp }}/tfrepro/result.json
