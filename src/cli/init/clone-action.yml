      # tfrepro's action downloads its release, or else builds it once and caches the build.
      - name: Get tfrepro's action, at its newest release
        env:
          TFREPRO_GIT: ${{ vars.TFREPRO_GIT }}
        run: |
          : "${TFREPRO_GIT:?Set this repository variable to the git URL of tfrepro}"
          tag=$(git ls-remote --tags --refs --sort=v:refname "$TFREPRO_GIT" 'v*' | sed -n '$s|.*/||p')
          git clone --quiet --depth 1 ${tag:+--branch "$tag"} "$TFREPRO_GIT" .tfrepro-action
