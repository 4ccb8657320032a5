name: tfrepro
description: Run tfrepro scenarios, merge their shards or triage an issue, and put the result in the job summary

inputs:
  args:
    description: More arguments for `tfrepro run`, `report` or `triage`, split at spaces and line breaks
    default: ""
  shard:
    description: Run one part of the cells, such as 2/4, and upload it for a later job to merge
    default: ""
  merge:
    description: Set to true to merge the shards that earlier jobs uploaded, in place of running
    default: "false"
  issue:
    description: The number of an issue to triage, in place of running. It writes answer.md and bug.yaml to tfrepro/triage in the runner's temporary folder
    default: ""
  upgrade:
    description: Set to true to run `tfrepro upgrade`, in place of running scenarios
    default: "false"
  comment-token:
    description: With upgrade, a token with which to post the answer on the pull request
    default: ""

outputs:
  result:
    description: The path of the JSON result
    value: ${{ runner.temp }}/tfrepro/result.json

runs:
  using: composite
  steps:
    - id: source
      shell: bash
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
      run: |
        cd "$GITHUB_ACTION_PATH"
        echo "digest=$(scripts/source-digest)" >> "$GITHUB_OUTPUT"
        echo "$RUNNER_TEMP/tfrepro-install/bin" >> "$GITHUB_PATH"
        echo "TFREPRO_CACHE=$RUNNER_TEMP/tfrepro-store" >> "$GITHUB_ENV"
        # A local action, such as a submodule or a clone, has a git remote instead.
        if [[ -n $ACTION_REPOSITORY ]]; then
          repository=$GITHUB_SERVER_URL/$ACTION_REPOSITORY
        else
          repository=$(git remote get-url origin || true)
        fi
        if scripts/download-release "$repository" "$RUNNER_TEMP/tfrepro-install/bin"; then
          echo "released=true" >> "$GITHUB_OUTPUT"
        fi

    # Without a release, tfrepro is built. The build is saved at once, so a failing run keeps it too.
    - id: program
      if: steps.source.outputs.released != 'true'
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/tfrepro-install
        key: tfrepro-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.digest }}

    - id: build
      if: steps.source.outputs.released != 'true' && steps.program.outputs.cache-hit != 'true'
      shell: bash
      run: cargo install --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/tfrepro-install"

    - if: steps.build.outcome == 'success'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/tfrepro-install
        key: ${{ steps.program.outputs.cache-primary-key }}

    # A shard needs the same binaries in every run, so each has a cache of its own.
    # A triage has none, since a stranger would choose what goes into it.
    - id: store
      if: inputs.merge != 'true' && inputs.issue == ''
      uses: actions/cache/restore@v4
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
        ISSUE: ${{ inputs.issue }}
        ISSUE_TOKEN: ${{ inputs.issue != '' && github.token || '' }}
        UPGRADE: ${{ inputs.upgrade }}
        COMMENT_TOKEN: ${{ inputs.comment-token }}
        PULL_REQUEST: ${{ github.event.pull_request.html_url }}
      run: '"$GITHUB_ACTION_PATH/scripts/action"'

    - if: ${{ !cancelled() && steps.store.outcome == 'success' && steps.store.outputs.cache-hit != 'true' }}
      uses: actions/cache/save@v4
      with:
        path: |
          ${{ runner.temp }}/tfrepro-store/blobs
          ${{ runner.temp }}/tfrepro-store/packages
        key: ${{ steps.store.outputs.cache-primary-key }}

    - if: ${{ !cancelled() && inputs.shard != '' }}
      uses: actions/upload-artifact@v4
      with:
        name: tfrepro-shard-${{ steps.run.outputs.part }}
        path: ${{ runner.temp }}/tfrepro/result.json
