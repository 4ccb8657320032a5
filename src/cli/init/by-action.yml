      - name: Run the scenarios
        uses: @ACTION@
        with:
          args: --set @ADDRESS@=./terraform-provider-@NAME@
