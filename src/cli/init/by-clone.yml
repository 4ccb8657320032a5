@CLONE@      - name: Run the scenarios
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
