# Pushing the tag vX.Y.Z publishes the image, the plain manifests, and the chart in a repository on the
# branch gh-pages. Turn on GitHub Pages for that branch, and make the package public, once.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
concurrency: release
jobs:
  image:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
      TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the chart's version
        run: |
          grep --line-regexp --fixed-strings "version: ${GITHUB_REF_NAME#v}" charts/refit/Chart.yaml
      - name: Build and push
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH
          docker build --tag "$image" .
          docker run --rm "$image" --version
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$image"

  publish:
    needs: image
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: azure/setup-helm@v4
        with:
          version: v3.19.0
      - name: Join the architectures under one tag
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Release the chart and the manifests
        run: |
          sed -i "s|localhost:5000/refit|ghcr.io/${GITHUB_REPOSITORY,,}|" charts/refit/values.yaml
          hack/render-deploy deploy
          helm package charts/refit --destination "$RUNNER_TEMP/chart"
          kubectl kustomize deploy >"$RUNNER_TEMP/refit.yaml"
          gh release create "$GITHUB_REF_NAME" --generate-notes "$RUNNER_TEMP"/chart/*.tgz "$RUNNER_TEMP/refit.yaml"
      - name: Add the chart to the repository's index
        run: |
          pages=$RUNNER_TEMP/pages
          if git show-ref --quiet origin/gh-pages; then
            git worktree add "$pages" gh-pages
          else
            git worktree add --orphan -b gh-pages "$pages"
          fi
          helm repo index "$RUNNER_TEMP/chart" --merge "$pages/index.yaml" \
            --url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
          cp "$RUNNER_TEMP/chart/index.yaml" "$pages"
          git -C "$pages" add index.yaml
          git -C "$pages" -c user.name=release -c user.email=release@users.noreply.github.com \
            commit --message "Publish $GITHUB_REF_NAME"
          git -C "$pages" push origin gh-pages
