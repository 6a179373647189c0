name: Full tests

on:
  schedule:
  - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  full:
    uses: ./.github/workflows/on-debian.yaml
    with:
      command: make test-full
      minutes: 150
