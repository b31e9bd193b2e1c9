version: "2"

run:
  timeout: 30m

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck and unused
  enable:
    - copyloopvar
    - depguard
    - durationcheck
    - nolintlint
    - revive
    - unconvert
  settings:
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
    # Imports run down from the doors to the leaves; docs/architecture.md has the layers.
    depguard:
      rules:
        rancher-module:
          files: ["!**/internal/rancher/**", "!**/test/**"]
          deny:
            - {pkg: github.com/rancher/kontainer-engine, desc: users of pkg/ would need its exclude line in their go.mod}
        below-the-doors:
          files: ["!$test", "**/internal/**", "**/pkg/**", "!**/internal/cli/**", "!**/sandbox/**"]
          deny:
            - {pkg: slipway.dev/slipway/internal/cli, desc: nothing imports a door}
            - {pkg: slipway.dev/slipway/internal/rancher, desc: nothing imports a door}
        below-the-driver:
          files: ["!$test", "**/internal/**", "!**/internal/{cli,operator,rancher}/**"]
          deny:
            - {pkg: slipway.dev/slipway/pkg/driver, desc: only doors use the driver}
            - {pkg: slipway.dev/slipway/internal/lifecycle, desc: only the driver runs a cluster's lifecycle}
        leaves:
          files: ["!$test", "**/pkg/{gvr,object,templates,variables}/**", "**/internal/{backoff,graph,inventory,lease,problem,redact,remote,yamlfile}/**"]
          deny:
            - {pkg: slipway.dev/slipway/internal/chart, desc: a leaf knows nothing of charts}
            - {pkg: slipway.dev/slipway/internal/release, desc: a leaf knows nothing of releases}
            - {pkg: slipway.dev/slipway/internal/flux, desc: a leaf knows nothing of Flux}
            - {pkg: slipway.dev/slipway/internal/platform, desc: a leaf knows nothing of platforms}
            - {pkg: slipway.dev/slipway/internal/workload, desc: a leaf knows nothing of platforms}
            - {pkg: slipway.dev/slipway/internal/machines, desc: a leaf knows nothing of Cluster API}
        types:
          files: ["!$test", "**/api/v1alpha1/**"]
          deny:
            - {pkg: slipway.dev/slipway/internal, desc: the API types stand alone}
            - {pkg: slipway.dev/slipway/pkg, desc: the API types stand alone}
  exclusions:
    presets: [std-error-handling]
    paths: [node_modules]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt]
