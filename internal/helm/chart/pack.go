package chart

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	helmarchive "helm.sh/helm/v4/pkg/chart/loader/archive"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/ignore"

	"slipway.dev/slipway/internal/base/problem"
)

// Pack makes the archive of a chart's folder, honouring .helmignore. The same files always give the same bytes.
func Pack(dir fs.FS) (archive []byte, name, version string, err error) {
	files, err := readFolder(dir)
	if err != nil {
		return nil, "", "", err
	}
	c, err := load(context.Background(), files)
	if err != nil {
		return nil, "", "", err
	}
	if err := checkDependencies(c); err != nil {
		return nil, "", "", err
	}
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	tarred := tar.NewWriter(zipped)
	for _, file := range files {
		header := &tar.Header{Name: path.Join(c.Name(), file.Name), Mode: 0o644, Size: int64(len(file.Data)), ModTime: time.Unix(0, 0)}
		if err := tarred.WriteHeader(header); err != nil {
			return nil, "", "", fmt.Errorf("packing %s: %w", file.Name, err)
		}
		if _, err := tarred.Write(file.Data); err != nil {
			return nil, "", "", fmt.Errorf("packing %s: %w", file.Name, err)
		}
	}
	if err := errors.Join(tarred.Close(), zipped.Close()); err != nil {
		return nil, "", "", err
	}
	return out.Bytes(), c.Name(), c.Metadata.Version, nil
}

func readFolder(dir fs.FS) (files []*helmarchive.BufferedFile, err error) {
	rules := ignore.Empty()
	if text, err := fs.ReadFile(dir, ignore.HelmIgnore); err == nil {
		rules, err = ignore.Parse(bytes.NewReader(text))
		if err != nil {
			return nil, problem.At(ignore.HelmIgnore, 0, "%v", err)
		}
	}
	rules.AddDefaults()

	// fs.WalkDir does not follow links, and charts share libraries through them.
	var total int64
	var walk func(folder string, depth int) error
	walk = func(folder string, depth int) error {
		entries, err := fs.ReadDir(dir, folder)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			name := path.Join(folder, entry.Name())
			info, err := fs.Stat(dir, name)
			switch {
			case err != nil:
				return err
			case rules.Ignore(name, info):
			case info.IsDir() && depth > 30:
				return problem.At(name, 0, "folders nest too deeply; look for a link that loops")
			case info.IsDir():
				if err := walk(name, depth+1); err != nil {
					return err
				}
			case !info.Mode().IsRegular():
				return problem.At(name, 0, "not a regular file; list it in .helmignore")
			case info.Size() > helmarchive.MaxDecompressedFileSize || total+info.Size() > helmarchive.MaxDecompressedChartSize:
				return problem.At(name, 0, "Helm loads at most 5 MiB in a file and 100 MiB in a chart; list it in .helmignore")
			default:
				data, err := fs.ReadFile(dir, name)
				if err != nil {
					return err
				}
				total += info.Size()
				files = append(files, &helmarchive.BufferedFile{Name: name, Data: bytes.TrimPrefix(data, []byte("\xef\xbb\xbf"))})
			}
		}
		return nil
	}
	err = walk(".", 0)
	return files, err
}

// checkDependencies refuses a chart that lacks a subchart, because Helm's SDK would silently install the chart without it.
func checkDependencies(c *helmchart.Chart) error {
	for _, wanted := range c.Metadata.Dependencies {
		if !slices.ContainsFunc(c.Dependencies(), func(sub *helmchart.Chart) bool { return sub.Name() == wanted.Name }) {
			return problem.New("chart %s depends on %s, which is not in its charts folder; run `helm dependency build`",
				c.Name(), wanted.Name)
		}
	}
	return nil
}
