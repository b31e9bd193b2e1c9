# It needs these settings of the repository:
#   variables  SLIPWAY_REPOSITORY and SLIPWAY_REF, where Slipway's source is; REGISTRY, an oci:// address for the charts
#   secrets    PLANNER_KUBECONFIG, for the account in access/
#   in the environment "publish", which only main may use:
#              PUBLISHER_KUBECONFIG, with the role slipway-publisher; REGISTRY_USERNAME and REGISTRY_PASSWORD
name: slipway

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.SLIPWAY_REPOSITORY }}
          ref: ${{ vars.SLIPWAY_REF }}
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: make install PREFIX="$RUNNER_TEMP/slipway" && tar -czf slipway.tar.gz -C "$RUNNER_TEMP/slipway" .
      - uses: actions/upload-artifact@v4
        with:
          name: slipway
          path: slipway.tar.gz

  review:
    if: github.event_name == 'pull_request'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: slipway
      - name: Set up
        env:
          ADMIN: ${{ secrets.PLANNER_KUBECONFIG }}
        run: sudo tar -xzf slipway.tar.gz -C /usr/local --no-overwrite-dir && mkdir -p ~/.kube && printf '%s' "$ADMIN" > ~/.kube/config
      - name: Plan
        run: slipway plan -R -f platforms -k environments --registry "$REGISTRY" -o markdown > plan.md
      - name: Comment
        if: ${{ !cancelled() && hashFiles('plan.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: gh pr comment "$NUMBER" --body-file plan.md --edit-last --create-if-none
      - name: Test
        run: slipway platform test platforms/standard --junit report.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report.xml

  # Flux or Argo CD syncs environments/. A channel waits for its platform, so either may come first.
  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-latest
    environment: publish
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: slipway
      - name: Set up
        env:
          ADMIN: ${{ secrets.PUBLISHER_KUBECONFIG }}
        run: sudo tar -xzf slipway.tar.gz -C /usr/local --no-overwrite-dir && mkdir -p ~/.kube && printf '%s' "$ADMIN" > ~/.kube/config
      - name: Publish
        env:
          SLIPWAY_SOURCE_LOCAL_USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          SLIPWAY_SOURCE_LOCAL_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: slipway platform publish platforms/standard --registry "$REGISTRY"
