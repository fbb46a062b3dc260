# Pushing the tag vX.Y.Z publishes the image, the plain manifests, the plugin with its krew manifest, and the chart in
# a repository on the branch gh-pages. Turn on GitHub Pages for that branch, and make the package public, once.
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

  plugin:
    strategy:
      matrix:
        include:
          - {platform: linux-amd64, target: x86_64-unknown-linux-musl, runner: ubuntu-24.04}
          - {platform: linux-arm64, target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm}
          - {platform: darwin-amd64, target: x86_64-apple-darwin, runner: macos-15}
          - {platform: darwin-arm64, target: aarch64-apple-darwin, runner: macos-15}
          - {platform: windows-amd64, target: x86_64-pc-windows-msvc, runner: windows-2025, suffix: .exe}
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    env:
      PLATFORM: ${{ matrix.platform }}
      TARGET: ${{ matrix.target }}
      PROGRAM: kubectl-refit${{ matrix.suffix }}
    steps:
      # The plugin includes text files, which must keep their line ends on Windows.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --target "$TARGET" && rustup default 1.95
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      # Windows gives the main thread 1 MiB of stack, where the others give 8, and may lack the C runtime's DLL.
      - if: runner.os == 'Windows'
        run: echo "RUSTFLAGS=-C link-arg=-STACK:8388608 -C target-feature=+crt-static" >>"$GITHUB_ENV"
      - run: cargo build --locked --release --package refit-cli --target "$TARGET"
      - if: matrix.platform != 'darwin-amd64'
        run: |
          "target/$TARGET/release/$PROGRAM" --help
      - run: |
          cp "target/$TARGET/release/$PROGRAM" .
          tar -czf "kubectl-refit-$PLATFORM.tar.gz" "$PROGRAM" LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: plugin-${{ matrix.platform }}
          path: kubectl-refit-${{ matrix.platform }}.tar.gz
          if-no-files-found: error

  publish:
    needs: [image, plugin]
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
      - uses: actions/download-artifact@v4
        with:
          pattern: plugin-*
          merge-multiple: true
          path: ${{ runner.temp }}/plugin
      - name: Join the architectures under one tag
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Release the chart, the manifests and the plugin
        run: |
          sed -i "s|localhost:5000/refit|ghcr.io/${GITHUB_REPOSITORY,,}|" charts/refit/values.yaml
          hack/render-deploy deploy
          helm package charts/refit --destination "$RUNNER_TEMP/chart"
          kubectl kustomize deploy >"$RUNNER_TEMP/refit.yaml"
          tar -czf "$RUNNER_TEMP/deploy.tar.gz" deploy
          hack/krew-manifest "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$GITHUB_REF_NAME" "$RUNNER_TEMP"/plugin/*.tar.gz \
            >"$RUNNER_TEMP/krew.yaml"
          gh release create "$GITHUB_REF_NAME" --generate-notes "$RUNNER_TEMP"/chart/*.tgz "$RUNNER_TEMP"/plugin/*.tar.gz \
            "$RUNNER_TEMP"/{refit.yaml,deploy.tar.gz,krew.yaml}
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
