      # tfrepro's action downloads its release, or else builds it once and caches the build.
      - name: Get tfrepro's action, at its newest release
        env:
          TFREPRO_GIT: ${{ vars.TFREPRO_GIT }}
        run: |
          : "${TFREPRO_GIT:?Set this repository variable to the git URL of tfrepro}"
          tag=$(git ls-remote --tags --refs --sort=v:refname "$TFREPRO_GIT" 'v*' | sed -n '$s|.*/||p')
          git clone --quiet --depth 1 ${tag:+--branch "$tag"} "$TFREPRO_GIT" .tfrepro-action
      - name: Run the scenarios
        uses: ./.tfrepro-action
        with:
          args: --set @ADDRESS@=./terraform-provider-@NAME@
      - name: Write the HTML report
        if: ${{ !cancelled() }}
        run: |
          # `report` exits as the run did, which has already decided this job.
          cp "$RUNNER_TEMP/tfrepro/result.json" . && tfrepro report result.json --format html > result.html || true
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && hashFiles('result.html') != '' }}
        with:
          name: tfrepro
          path: result.*
