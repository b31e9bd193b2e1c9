// Package charts embeds the operator's Helm chart, so that "slipway init --operator" and Helm install the same objects.
package charts

import (
	"embed"
	"io/fs"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
)

// slipway/files is left out. It links to the CRDs and policies under templates/, which are embedded there.
//
//go:embed slipway/Chart.yaml slipway/values.yaml slipway/values.schema.json slipway/monitoring all:slipway/templates
var files embed.FS

// Slipway loads the chart.
func Slipway() (*chart.Chart, error) {
	var loaded []*archive.BufferedFile
	err := fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := files.ReadFile(path)
		loaded = append(loaded, &archive.BufferedFile{Name: strings.TrimPrefix(path, "slipway/"), Data: data})
		return err
	})
	if err != nil {
		return nil, err
	}
	return loader.LoadFiles(loaded)
}
