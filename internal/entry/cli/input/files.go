// Package input turns a command's files and flags into checked records, rollouts, templates and platforms. It stores
// nothing in the admin cluster. Start with RecordFlags.Load in records.go, which render, plan and apply call first.
package input

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/catalog"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/yamlfile"
)

// Interruptible returns the result of read, or ctx.Err() as soon as ctx ends. A read of stdin or of a named pipe cannot be
// cancelled, so after Ctrl-C its goroutine lasts until the process exits.
func Interruptible(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// readFile reads a file, or stdin for "-". name is what errors should call it.
func readFile(ctx context.Context, stdin io.Reader, path string) (name string, data []byte, err error) {
	name, read := path, func() ([]byte, error) { return yamlfile.ReadFile(path) }
	if path == "-" {
		name, read = "<stdin>", func() ([]byte, error) { return yamlfile.ReadAll("<stdin>", stdin) }
	}
	data, err = Interruptible(ctx, read)
	if err != nil && errors.Is(err, ctx.Err()) {
		err = fmt.Errorf("reading %s: %w", name, err)
	}
	return name, data, err
}

// Documents parses what --filename names: files, the YAML and JSON files directly in folders, and "-".
func Documents(ctx context.Context, stdin io.Reader, paths ...string) ([]*yamlfile.Document, error) {
	var docs []*yamlfile.Document
	var problems []error
	for _, path := range paths {
		files, err := filesAt(path)
		problems = append(problems, err)
		for _, file := range files {
			name, data, err := readFile(ctx, stdin, file)
			if err == nil {
				var parsed []*yamlfile.Document
				parsed, err = yamlfile.Parse(name, data)
				docs = append(docs, parsed...)
			}
			problems = append(problems, err)
		}
	}
	return docs, errors.Join(problems...)
}

func filesAt(path string) ([]string, error) {
	if info, err := os.Stat(path); path == "-" || err != nil || !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, problem.New("%v", err)
	}
	var files []string
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() && isManifestName(name) {
			files = append(files, filepath.Join(path, name))
		}
	}
	if len(files) == 0 {
		return nil, problem.At(path, 0, "the folder has no .yaml, .yml or .json file")
	}
	return files, nil
}

func isManifestName(name string) bool {
	return name[0] != '.' && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

// ReadTemplate reads a template's text or a ClusterTemplate from a file, stdin or a URL. It does not check the template.
func ReadTemplate(ctx context.Context, stdin io.Reader, source string) (*v1.ClusterTemplate, error) {
	read := func(ctx context.Context, path string) (string, []byte, error) { return readFile(ctx, stdin, path) }
	if strings.HasPrefix(source, "https://") || strings.HasPrefix(source, "http://") {
		read = download
	}
	name, data, err := read(ctx, source)
	if err != nil {
		return nil, err
	}
	return catalog.Read(name, data)
}

// download returns as name the address without its login and query, either of which may hold a token.
func download(ctx context.Context, address string) (name string, data []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", nil, problem.New("the template's URL is not valid; check it for spaces and stray characters")
	}
	name = (&url.URL{Scheme: request.URL.Scheme, Host: request.URL.Host, Path: request.URL.Path}).String()
	response, err := http.DefaultClient.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if err != nil {
		return "", nil, fmt.Errorf("downloading %s: %w", name, err)
	}
	defer func() { _ = response.Body.Close() }()
	switch {
	case response.StatusCode >= http.StatusInternalServerError:
		return "", nil, fmt.Errorf("downloading %s: the server answered %s", name, response.Status)
	case response.StatusCode != http.StatusOK:
		return "", nil, problem.At(name, 0, "the server answered %s; check the address, or download the file and give its path", response.Status)
	case strings.HasPrefix(response.Header.Get("Content-Type"), "text/html"):
		return "", nil, problem.At(name, 0, "this is a web page; give the address of the raw file")
	}
	data, err = yamlfile.ReadAll(name, response.Body)
	return name, data, err
}
