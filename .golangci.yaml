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
    - sloglint
    - unconvert
  settings:
    sloglint:
      static-msg: true # A message that varies could hold a secret; attributes are redacted.
      key-naming-case: camel
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
    # One rule for each layer of docs/develop/architecture.md. It denies the layers above.
    depguard:
      rules:
        # The ways in reach the engine only through pkg/driver. The two exceptions contact no cluster.
        entry:
          files: ["**/internal/entry/**", "!$test"]
          list-mode: lax
          allow:
            - slipway.dev/slipway/internal/admin/capi/catalog
            - slipway.dev/slipway/internal/reconcile/pacing
          deny:
            - pkg: slipway.dev/slipway/internal/reconcile
            - pkg: slipway.dev/slipway/internal/admin
            - pkg: slipway.dev/slipway/internal/workload
        driver:
          files: ["**/pkg/driver/**", "!$test"]
          deny:
            - pkg: slipway.dev/slipway/internal/entry
        reconcile:
          files: ["**/internal/reconcile/**", "!$test"]
          deny:
            - pkg: slipway.dev/slipway/internal/entry
            - pkg: slipway.dev/slipway/pkg/driver
        admin:
          files: ["**/internal/admin/**", "!$test"]
          deny:
            - pkg: slipway.dev/slipway/internal/entry
            - pkg: slipway.dev/slipway/internal/reconcile
            - pkg: slipway.dev/slipway/pkg/driver
        workload:
          files: ["**/internal/workload/**", "!$test"]
          deny:
            - pkg: slipway.dev/slipway/internal/entry
            - pkg: slipway.dev/slipway/internal/reconcile
            - pkg: slipway.dev/slipway/internal/admin
            - pkg: slipway.dev/slipway/pkg/driver
        platform:
          files: ["**/internal/platform/**", "!$test"]
          deny:
            - pkg: slipway.dev/slipway/internal/entry
            - pkg: slipway.dev/slipway/internal/reconcile
            - pkg: slipway.dev/slipway/internal/admin
            - pkg: slipway.dev/slipway/internal/workload
            - pkg: slipway.dev/slipway/pkg/driver
        helm:
          files: ["**/internal/helm/**", "!$test"]
          deny:
            - pkg: slipway.dev/slipway/internal/entry
            - pkg: slipway.dev/slipway/internal/reconcile
            - pkg: slipway.dev/slipway/internal/admin
            - pkg: slipway.dev/slipway/internal/workload
            - pkg: slipway.dev/slipway/internal/platform
            - pkg: slipway.dev/slipway/pkg/driver
        kube:
          files: ["**/internal/kube/**", "!$test"]
          deny:
            - pkg: slipway.dev/slipway/internal/entry
            - pkg: slipway.dev/slipway/internal/reconcile
            - pkg: slipway.dev/slipway/internal/admin
            - pkg: slipway.dev/slipway/internal/workload
            - pkg: slipway.dev/slipway/internal/platform
            - pkg: slipway.dev/slipway/internal/helm
            - pkg: slipway.dev/slipway/pkg/driver
        libraries:
          files: ["**/pkg/{object,gvr,templates,variables}/**", "!$test"]
          deny:
            - pkg: slipway.dev/slipway/internal/entry
            - pkg: slipway.dev/slipway/internal/reconcile
            - pkg: slipway.dev/slipway/internal/admin
            - pkg: slipway.dev/slipway/internal/workload
            - pkg: slipway.dev/slipway/internal/platform
            - pkg: slipway.dev/slipway/internal/helm
            - pkg: slipway.dev/slipway/internal/kube
            - pkg: slipway.dev/slipway/pkg/driver
        format:
          files: ["**/internal/format/**", "!$test"]
          deny:
            - pkg: slipway.dev/slipway/internal/entry
            - pkg: slipway.dev/slipway/internal/reconcile
            - pkg: slipway.dev/slipway/internal/admin
            - pkg: slipway.dev/slipway/internal/workload
            - pkg: slipway.dev/slipway/internal/platform
            - pkg: slipway.dev/slipway/internal/helm
            - pkg: slipway.dev/slipway/internal/kube
            - pkg: slipway.dev/slipway/pkg
        base:
          files: ["**/internal/base/**", "!$test"]
          deny:
            - pkg: slipway.dev/slipway/internal/entry
            - pkg: slipway.dev/slipway/internal/reconcile
            - pkg: slipway.dev/slipway/internal/admin
            - pkg: slipway.dev/slipway/internal/workload
            - pkg: slipway.dev/slipway/internal/platform
            - pkg: slipway.dev/slipway/internal/helm
            - pkg: slipway.dev/slipway/internal/kube
            - pkg: slipway.dev/slipway/internal/format
            - pkg: slipway.dev/slipway/pkg
        data:
          files: ["**/api/v1alpha1/**", "**/charts/*.go", "**/templates/{agent,clusters,crds,flux,install,platform}/*.go", "!$test"]
          deny:
            - {pkg: slipway.dev/slipway/internal, desc: types and embedded files stand alone}
            - {pkg: slipway.dev/slipway/pkg, desc: types and embedded files stand alone}
        tests:
          files: ["**/{api,internal,pkg}/**", "!$test", "!**/{charttest,releasetest}/**"]
          deny:
            - {pkg: slipway.dev/slipway/test, desc: it is only for tests}
        rancher-module:
          files: ["!**/internal/entry/rancher/**", "!**/test/**"]
          deny:
            - {pkg: github.com/rancher/kontainer-engine, desc: users of pkg/ would need its exclude line in their go.mod}
  exclusions:
    presets: [std-error-handling]
    paths: [node_modules]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt]
