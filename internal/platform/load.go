package platform

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/sops"
	"slipway.dev/slipway/internal/format/yamlfile"
	"slipway.dev/slipway/internal/helm/chart"
)

// Load reads a platform's folder. Paths in its errors are relative to that folder.
// Everyone can read a platform, so it follows no link that leads out of the folder.
func Load(dir string) (*Platform, error) {
	if _, err := os.Stat(filepath.Join(dir, configFile)); errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, problem.New("%s is not a platform's folder%s", dir, whyNoPlatform(dir))
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, problem.New("%v", err)
	}
	defer func() { _ = root.Close() }()
	folder := root.FS()
	files, err := readFiles(folder)
	if err != nil {
		return nil, err
	}
	packed, local, chartsErr := packCharts(folder)
	p, err := parse(content{Files: files, Lock: lock{Draft: true, Local: local}})
	locked, lockErr := readLockFile(folder)
	if err := errors.Join(err, chartsErr, lockErr); err != nil {
		return nil, err
	}
	p.packed, p.lockFile = packed, locked
	return p, nil
}

// IsFolder reports whether a folder holds a platform's files, and not only a manifest that is named platform.yaml.
func IsFolder(dir string) bool {
	_, configErr := os.Stat(filepath.Join(dir, configFile))
	bundles, err := os.Stat(filepath.Join(dir, "bundles"))
	return configErr == nil && err == nil && bundles.IsDir()
}

// whyNoPlatform returns a hint for a path that has no platform.yaml, such as that file itself or a folder of versions.
func whyNoPlatform(dir string) string {
	if _, err := os.Stat(dir); err != nil {
		return ": it does not exist"
	}
	if filepath.Base(dir) == configFile {
		return "; name its folder, " + filepath.Dir(dir)
	}
	if near, _ := fs.Glob(os.DirFS(dir), "[Pp]latform.[JjYy]*"); len(near) > 0 {
		return "; rename " + near[0] + " to " + configFile
	}
	found, _ := fs.Glob(os.DirFS(dir), "*/"+configFile)
	if len(found) == 0 {
		return "; add a platform.yaml with a name and a version"
	}
	for i, file := range found {
		found[i] = filepath.Join(dir, path.Dir(file))
	}
	return "; try " + summarize(found)
}

// readFiles reads what goes into the archive. Anything else in the folder, such as a README, may change freely.
func readFiles(folder fs.FS) (map[string]string, error) {
	files := map[string]string{}
	var problems []error
	for _, top := range []string{configFile, "bundles", "migrations", "files"} {
		if _, err := fs.Stat(folder, top); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		err := fs.WalkDir(folder, top, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir() && isIgnored(name):
				return fs.SkipDir
			case entry.IsDir() || isIgnored(name):
				return nil
			case top != "files" && strings.Count(name, "/") > 1:
				err = problem.At(name, 0, "folders inside %s/ are not read; move the file up, or into files/", top)
			default:
				files[name], err = readText(folder, name)
			}
			problems = append(problems, err)
			return nil
		})
		if err != nil {
			return nil, problem.New("%v", explainLink(folder, top, err))
		}
	}
	return files, errors.Join(problems...)
}

// isIgnored reports whether a file is hidden, an editor's backup, or Markdown outside files/.
func isIgnored(name string) bool {
	return strings.HasPrefix(path.Base(name), ".") || strings.HasSuffix(name, "~") ||
		path.Ext(name) == ".md" && !strings.HasPrefix(name, "files/")
}

// readText returns a file as UTF-8 with LF line ends, so that the editor and the OS change neither what is published nor a
// migration's checksum. It adds a final newline except under files/, where .Files.Get may need the text without one.
func readText(folder fs.FS, name string) (string, error) {
	if info, err := fs.Stat(folder, name); err == nil && !info.Mode().IsRegular() {
		return "", problem.At(name, 0, "is not a regular file")
	}
	file, err := folder.Open(name)
	if err != nil {
		return "", problem.New("%v", explainLink(folder, name, err))
	}
	defer func() { _ = file.Close() }()
	data, err := yamlfile.ReadAll(name, file)
	if err != nil {
		return "", err
	}
	text, err := yamlfile.Text(name, data)
	if !strings.HasPrefix(name, "files/") {
		text = yamlfile.EndLine(text)
	}
	return text, cmp.Or(err, refuseEncrypted(name, text))
}

// explainLink replaces an error about a file that is a symbolic link.
func explainLink(folder fs.FS, name string, err error) error {
	if target, linkErr := fs.ReadLink(folder, name); linkErr == nil {
		return fmt.Errorf("%s is a link to %s, which is not a relative path within the platform's folder; put a copy there", name, target)
	}
	return err
}

func refuseEncrypted(name, text string) error {
	if !sops.InText([]byte(text)) {
		return nil
	}
	return problem.At(name, 0, "is encrypted with SOPS, but everyone can read a platform, and nothing would decrypt it; "+
		"move it to a Secret beside the records, and name that under spec.platform.valuesFrom")
}

var chartTextExtensions = []string{".yaml", ".yml", ".json", ".tpl", ".txt", ".md", ".lock", ".helmignore"}

// chartFolder normalizes the encoding and line ends of a chart's text files. It leaves other files as they are, because
// they may be binary or need their CRLF.
type chartFolder struct{ fs.FS }

func (f chartFolder) ReadFile(name string) ([]byte, error) {
	data, err := fs.ReadFile(f.FS, name)
	if err == nil && slices.Contains(chartTextExtensions, path.Ext(name)) {
		var text string
		text, err = yamlfile.Text(name, data)
		data = []byte(text)
	}
	return data, cmp.Or(err, refuseEncrypted(name, string(data)))
}

func packCharts(folder fs.FS) (map[string][]byte, map[string]localChart, error) {
	entries, err := fs.ReadDir(folder, "charts")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, problem.New("%v", err)
	}
	packed, local := map[string][]byte{}, map[string]localChart{}
	var problems []error
	for _, entry := range entries {
		dir := path.Join("charts", entry.Name())
		if isIgnored(dir) {
			continue
		}
		archive, name, version, err := packChart(folder, dir)
		if err == nil && packed[name] != nil {
			err = fmt.Errorf("another folder holds a chart named %q; rename one in its Chart.yaml", name)
		}
		if err != nil {
			problems = append(problems, problem.At(dir, 0, "%v", err))
			continue
		}
		packed[name] = archive
		local[name] = localChart{Version: version, Checksum: chartChecksum(archive)}
	}
	return packed, local, errors.Join(problems...)
}

func packChart(folder fs.FS, dir string) (archive []byte, name, version string, err error) {
	if _, err := fs.Stat(folder, path.Join(dir, "Chart.yaml")); err != nil {
		return nil, "", "", explainLink(folder, dir, errors.New("is not a chart's folder, with a Chart.yaml; unpack it, or move it out of charts/"))
	}
	sub, err := fs.Sub(folder, dir)
	if err != nil {
		return nil, "", "", err
	}
	return chart.Pack(chartFolder{sub})
}
