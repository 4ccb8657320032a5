name: tfrepro
on:
  pull_request:
  push:
    branches: [main, master]
permissions:
  contents: read
jobs:
  scenarios:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - name: Build the provider
        run: CGO_ENABLED=0 go build -o terraform-provider-@NAME@ .
