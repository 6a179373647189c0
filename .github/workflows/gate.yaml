name: Gate

on:
  push:
    branches: ["**"]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  gate:
    uses: ./.github/workflows/on-debian.yaml
    with:
      command: .ci/run
      minutes: 30
