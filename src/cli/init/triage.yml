# Answers each new issue, and a maintainer's `/tfrepro` comment, with what `tfrepro triage` finds.
name: tfrepro triage
on:
  issues:
    types: [opened]
  issue_comment:
    types: [created]
permissions: {}
jobs:
  # This job runs a stranger's text, so its token can only read.
  triage:
    if: >-
      github.event_name == 'issues' || (
        !github.event.issue.pull_request &&
        startsWith(github.event.comment.body, '/tfrepro') &&
        contains(fromJSON('["OWNER", "MEMBER", "COLLABORATOR"]'), github.event.comment.author_association)
      )
    runs-on: ubuntu-latest
    timeout-minutes: 45
    concurrency: tfrepro-triage-${{ github.event.issue.number }}
    permissions:
      contents: read
      issues: read
    steps:
@CLONE@      - name: Triage the issue
        uses: @ACTION@
        with:
          issue: ${{ github.event.issue.number }}
          # The source repository is fetched to name the likely commit.
          args: --time-limit 15m --allow-source github.com
      - uses: actions/upload-artifact@v4
        with:
          name: tfrepro-triage
          path: ${{ runner.temp }}/tfrepro/triage
          overwrite: true

  # This job can write comments, so it runs nothing but the request that posts the answer.
  comment:
    needs: triage
    runs-on: ubuntu-latest
    timeout-minutes: 5
    concurrency: tfrepro-comment-${{ github.event.issue.number }}
    permissions:
      issues: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: tfrepro-triage
      - name: Post the answer, or update the earlier one
        shell: bash
        env:
          TOKEN: ${{ github.token }}
          ISSUE: ${{ github.event.issue.number }}
        run: |
          marker='<!-- tfrepro triage -->'
          issues=$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/issues
          request() {
            curl --silent --show-error --fail --header "Authorization: Bearer $TOKEN" \
              --header 'Accept: application/vnd.github+json' "$@"
          }
          method=POST url=$issues/$ISSUE/comments
          for page in {1..30}; do
            request "$issues/$ISSUE/comments?per_page=100&page=$page" > comments.json
            id=$(jq --arg marker "$marker" \
              'first(.[] | select(.user.login == "github-actions[bot]" and (.body | startswith($marker))) | .id)' comments.json)
            if [[ -n $id ]]; then
              method=PATCH url=$issues/comments/$id
              break
            fi
            [[ $(jq length comments.json) == 100 ]] || break
          done
          jq --null-input --arg marker "$marker" --rawfile answer answer.md '{body: "\($marker)\n\n\($answer)"}' |
            request --request "$method" --header 'Content-Type: application/json' --data-binary @- --output /dev/null "$url"
