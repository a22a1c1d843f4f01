name: Test
on:
  push: {branches: [main]}
  pull_request:
  workflow_call:
permissions: {contents: read}
jobs:
  test:
    runs-on: ubuntu-24.04
    # The script installs what a bare Debian lacks. An init process reaps what the tests kill.
    container: {image: "debian:12", options: --init}
    timeout-minutes: 20
    steps:
      - run: apt-get update -qq && apt-get install -y -qq git ca-certificates
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - run: git config --global --add safe.directory "$PWD" && .ci/run
