# Set the repository's variable IMAGE to the image's name, such as registry.example.org/lab/jobferry.
# GitHub's own registry needs nothing more. Another needs the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  gate:
    uses: ./.github/workflows/gate.yaml

  publish:
    needs: gate
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      IMAGE: ${{ vars.IMAGE }}
    steps:
    - uses: actions/checkout@v5
      with: {persist-credentials: false}
    - name: Build the files
      run: make release IMAGE="${IMAGE:?Set the variable IMAGE}" TAG="$GITHUB_REF_NAME"
    - uses: docker/setup-qemu-action@v3
    - uses: docker/setup-buildx-action@v3
    - name: Build and push the image
      env:
        USERNAME: ${{ secrets.REGISTRY_USER || github.actor }}
        PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
      run: |
        printenv PASSWORD | docker login "${IMAGE%%/*}" --username "$USERNAME" --password-stdin
        docker buildx build --platform linux/amd64,linux/arm64 --sbom=true --tag "$IMAGE:${GITHUB_REF_NAME#v}" --push .
    - name: Publish the files
      env:
        GH_TOKEN: ${{ github.token }}
      run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md "dist/${GITHUB_REF_NAME#v}"/*
