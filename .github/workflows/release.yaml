name: Release
on:
  push: {tags: ["v[0-9]+.[0-9]+.[0-9]+*"]}
permissions: {contents: read}
jobs:
  test:
    uses: ./.github/workflows/test.yaml
  publish:
    needs: test
    runs-on: ubuntu-24.04
    permissions: {contents: read, packages: write}
    env: {REGISTRY: ghcr.io}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - name: Publish the image, and a chart that names it
        run: |
          version=${GITHUB_REF_NAME#v}
          image=$REGISTRY/${GITHUB_REPOSITORY,,}
          docker buildx build --platform linux/amd64,linux/arm64 --tag "$image:$version" --push .
          sed -i "s|repository: example.com/berth|repository: $image|" deploy/chart/values.yaml
          helm package deploy/chart --version "$version" --app-version "$version"
          helm push "berth-$version.tgz" "oci://$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}/charts"
