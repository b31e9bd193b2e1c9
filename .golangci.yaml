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
    # Imports run down the layers in docs/architecture.md. Each layer's rule denies it to every package but those in
    # it and above it, so a package that no rule names is a leaf. hack/layers_test.go holds the rules to that page.
    depguard:
      rules:
        command-line:
          files: ["**/{internal,pkg}/**", "!$test", "!**/sandbox/**",
            "!**/{internal,pkg}/cli/**"]
          deny:
            - {pkg: slipway.dev/slipway/internal/cli, desc: it is in a higher layer}
        servers:
          files: ["**/{internal,pkg}/**", "!$test", "!**/sandbox/**",
            "!**/{internal,pkg}/{cli,operator,rancher}/**"]
          deny:
            - {pkg: slipway.dev/slipway/internal/operator, desc: it is in a higher layer}
            - {pkg: slipway.dev/slipway/internal/rancher, desc: it is in a higher layer}
        go-api:
          files: ["**/{internal,pkg}/**", "!$test", "!**/sandbox/**",
            "!**/{internal,pkg}/{cli,operator,rancher,driver}/**"]
          deny:
            - {pkg: slipway.dev/slipway/pkg/driver, desc: it is in a higher layer}
        orchestration:
          files: ["**/{internal,pkg}/**", "!$test", "!**/sandbox/**",
            "!**/{internal,pkg}/{cli,operator,rancher,driver,lifecycle,rollout}/**"]
          deny:
            - {pkg: slipway.dev/slipway/internal/lifecycle, desc: it is in a higher layer}
            - {pkg: slipway.dev/slipway/internal/rollout, desc: it is in a higher layer}
        admin-side:
          files: ["**/{internal,pkg}/**", "!$test", "!**/sandbox/**",
            "!**/{internal,pkg}/{cli,operator,rancher,driver,lifecycle,rollout,install,machines,registration}/**"]
          deny:
            - {pkg: slipway.dev/slipway/internal/install, desc: it is in a higher layer}
            - {pkg: slipway.dev/slipway/internal/machines, desc: it is in a higher layer}
            - {pkg: slipway.dev/slipway/internal/registration, desc: it is in a higher layer}
        workload-side:
          files: ["**/{internal,pkg}/**", "!$test", "!**/sandbox/**",
            "!**/{internal,pkg}/{cli,operator,rancher,driver,lifecycle,rollout,install,machines,registration,cleanup,generated,job,migration,pullsecret,workload}/**"]
          deny:
            - {pkg: slipway.dev/slipway/internal/cleanup, desc: it is in a higher layer}
            - {pkg: slipway.dev/slipway/internal/generated, desc: it is in a higher layer}
            - {pkg: slipway.dev/slipway/internal/job, desc: it is in a higher layer}
            - {pkg: slipway.dev/slipway/internal/migration, desc: it is in a higher layer}
            - {pkg: slipway.dev/slipway/internal/pullsecret, desc: it is in a higher layer}
            - {pkg: slipway.dev/slipway/internal/workload, desc: it is in a higher layer}
        platforms:
          files: ["**/{internal,pkg}/**", "!$test", "!**/sandbox/**",
            "!**/{internal,pkg}/{cli,operator,rancher,driver,lifecycle,rollout,install,machines,registration,cleanup,generated,job,migration,pullsecret,workload,platform}/**"]
          deny:
            - {pkg: slipway.dev/slipway/internal/platform, desc: it is in a higher layer}
        releases:
          files: ["**/{internal,pkg}/**", "!$test", "!**/sandbox/**",
            "!**/{internal,pkg}/{cli,operator,rancher,driver,lifecycle,rollout,install,machines,registration,cleanup,generated,job,migration,pullsecret,workload,platform,chart,flux,release}/**"]
          deny:
            - {pkg: slipway.dev/slipway/internal/chart, desc: it is in a higher layer}
            - {pkg: slipway.dev/slipway/internal/flux, desc: it is in a higher layer}
            - {pkg: slipway.dev/slipway/internal/release, desc: it is in a higher layer}
        data:
          files: ["**/api/v1alpha1/**", "**/charts/*.go", "**/templates/{clusters,crds,flux,install}/*.go", "!$test"]
          deny:
            - {pkg: slipway.dev/slipway/internal, desc: types and embedded files stand alone}
            - {pkg: slipway.dev/slipway/pkg, desc: types and embedded files stand alone}
        tests:
          files: ["**/{api,internal,pkg}/**", "!$test", "!**/{charttest,releasetest}/**"]
          deny:
            - {pkg: slipway.dev/slipway/test, desc: it is only for tests}
        rancher-module:
          files: ["!**/internal/rancher/**", "!**/test/**"]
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
