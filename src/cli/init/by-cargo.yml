      - name: Install tfrepro
        env:
          TFREPRO_GIT: ${{ vars.TFREPRO_GIT }}
        run: |
          rustup update stable
          cargo +stable install --locked --git "${TFREPRO_GIT:?Set this repository variable to the git URL of tfrepro}" tfrepro
      - name: Run the scenarios
        run: tfrepro run --set @ADDRESS@=./terraform-provider-@NAME@ --format json > result.json
      - name: Summarise
        if: ${{ !cancelled() && hashFiles('result.json') != '' }}
        run: |
          # `report` exits as the run did, which has already decided this job.
          tfrepro report result.json --format markdown >> "$GITHUB_STEP_SUMMARY" || true
          tfrepro report result.json --format html > result.html || true
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && hashFiles('result.html') != '' }}
        with:
          name: tfrepro
          path: result.*
