# The tests start a kubelet and Slurm, so they need Debian 12 and root, and have run only under cgroup v1.
# Set the repository's variable TEST_RUNNER to the label of such a runner. Without it, a container stands in.
name: On Debian

on:
  workflow_call:
    inputs:
      command: {type: string, required: true}
      minutes: {type: number, required: true}

permissions:
  contents: read

jobs:
  run:
    runs-on: ${{ vars.TEST_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: ${{ inputs.minutes }}
    container:
      image: ${{ !vars.TEST_RUNNER && 'buildpack-deps:bookworm' || '' }}
      options: --privileged --init
    steps:
    - uses: actions/checkout@v5
      with: {fetch-depth: 0, persist-credentials: false}
    - run: git config --global --add safe.directory "$PWD" && $COMMAND
      env:
        COMMAND: ${{ inputs.command }}
