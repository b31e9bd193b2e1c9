package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing/fstest"
)

// chart is the demo's application: a Deployment, a ConfigMap and a ServiceAccount.
const chart = "examples/platforms/demo/charts/app"

// bundle has five releases, three deep. Only storefront differs between versions.
const bundle = `releases:
  - {name: base, chart: demo-app, namespace: platform}
  - {name: database, chart: demo-app, namespace: shop, dependsOn: [base]}
  - {name: monitor, chart: demo-app, namespace: platform, dependsOn: [base]}
  - {name: api, chart: demo-app, namespace: shop, dependsOn: [database]}
  - name: storefront
    chart: demo-app
    namespace: shop
    dependsOn: [database]
    values:
      data: {version: %q, greeting: {{ quote .Values.greeting }}}
`

const (
	platformName = "bench"
	firstVersion = "1.0.0"
)

// publish publishes the platform's next version, and returns it.
func (b *bench) publish(ctx context.Context) (string, error) {
	version := fmt.Sprintf("1.%d.0", b.published)
	b.published++
	dir := filepath.Join(b.dir, version)
	for to, files := range map[string]fs.FS{
		"charts/app": os.DirFS(chart),
		".": fstest.MapFS{
			"platform.yaml":     {Data: fmt.Appendf(nil, "name: %s\nversion: %s\nvalues: {greeting: hello}\n", platformName, version)},
			"bundles/full.yaml": {Data: fmt.Appendf(nil, bundle, version)},
		},
	} {
		if err := os.CopyFS(filepath.Join(dir, to), files); err != nil {
			return "", fmt.Errorf("writing the platform: %w; run this from the repository's root", err)
		}
	}
	_, err := b.output(ctx, "slipway", "platform", "publish", dir, "--registry", "oci://"+b.registry+"/bench-fleet")
	return version, err
}
