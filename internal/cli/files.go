package cli

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"slipway.dev/slipway/internal/problem"
	"slipway.dev/slipway/internal/yamlfile"
)

// readFile reads a file, or standard input for "-". name is what errors should call it.
func (a *app) readFile(path string) (name string, data []byte, err error) {
	if path == "-" {
		data, err = yamlfile.ReadAll("<stdin>", a.stdin)
		return "<stdin>", data, err
	}
	data, err = yamlfile.ReadFile(path)
	return path, data, err
}

// readDocuments parses what --filename names: files, the YAML and JSON files directly in folders, and "-".
func (a *app) readDocuments(paths []string) ([]*yamlfile.Document, error) {
	var docs []*yamlfile.Document
	var problems []error
	for _, path := range paths {
		files, err := filesAt(path)
		problems = append(problems, err)
		for _, file := range files {
			name, data, err := a.readFile(file)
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
		if !entry.IsDir() && name[0] != '.' && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) {
			files = append(files, filepath.Join(path, name))
		}
	}
	if len(files) == 0 {
		return nil, problem.At(path, 0, "the folder has no .yaml, .yml or .json file")
	}
	return files, nil
}
