package platform

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/yamlfile"
	"slipway.dev/slipway/internal/helm/chart"
)

// LockFile names the file, in a platform's folder, that fixes which charts a publish takes.
const LockFile = "platform.lock"

const lockFileHeader = "# Written by \"slipway platform lock\". Commit it with the folder.\n"

// lockFile is the content of LockFile. It leaves out the folder's own charts.
type lockFile struct {
	// Charts is keyed by lockKey.
	Charts map[string]lockedChart `json:"charts"`
}

// readLockFile returns nil if the folder has none.
func readLockFile(folder fs.FS) (*lockFile, error) {
	if _, err := fs.Stat(folder, LockFile); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	text, err := readText(folder, LockFile)
	if err != nil {
		return nil, err
	}
	file := &lockFile{}
	problems := []error{yamlfile.Unmarshal(LockFile, []byte(text), file)}
	for _, key := range slices.Sorted(maps.Keys(file.Charts)) {
		if locked := file.Charts[key]; !isExact(locked.Version) || locked.Digest == "" {
			problems = append(problems, problem.At(LockFile, 0,
				`%q needs an exact version and a digest; delete the file, and run "slipway platform lock"`, key))
		}
	}
	return file, errors.Join(problems...)
}

// apply gives a chart the version and digest in the file, and reports whether it has them. The file may be nil.
func (f *lockFile) apply(ref chart.Ref) (_ chart.Ref, found bool) {
	if f == nil {
		return ref, false
	}
	locked, found := f.Charts[lockKey(ref)]
	if found {
		ref.Version, ref.Digest = locked.Version, locked.Digest
	}
	return ref, found
}

// IsLocked reports whether a loaded folder always publishes the same charts, because it has a LockFile or no other source.
func (p *Platform) IsLocked() bool {
	return p.lockFile != nil || !slices.ContainsFunc(p.config.Sources, func(s source) bool { return s.Name != localSource })
}

// NewLockFile resolves the charts that the samples use, and returns the text of LockFile. Unless update is set, a chart
// that the folder's LockFile has keeps its version.
func (p *Platform) NewLockFile(ctx context.Context, o PublishOptions, update bool) (text []byte, charts int, _ error) {
	sources, err := p.redirect(PublishOptions{Mirrors: o.Mirrors, PlainHTTP: o.PlainHTTP})
	if err != nil {
		return nil, 0, err
	}
	bundles, _, err := p.renderSamples(ctx)
	if err != nil {
		return nil, 0, err
	}
	kept := p.lockFile
	if update {
		kept = nil
	}
	locked, err := p.resolveCharts(ctx, o, sources, bundles, kept)
	if err != nil {
		return nil, 0, err
	}
	text, err = yaml.Marshal(lockFile{Charts: locked})
	return append([]byte(lockFileHeader), text...), len(locked), err
}

// checkLockFile refuses a LockFile that lacks a chart of the bundles.
func (p *Platform) checkLockFile(bundles []*Bundle) error {
	var missing []string
	for _, bundle := range bundles {
		for _, step := range bundle.Steps {
			if p.lockFile == nil || step.Release == nil || p.isLocal(step.Release.Chart) {
				continue
			}
			if _, found := p.lockFile.apply(step.Release.Chart); !found {
				missing = append(missing, lockKey(step.Release.Chart))
			}
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return problem.At(LockFile, 0, `lacks %s; run "slipway platform lock"`, summarize(slices.Compact(slices.Sorted(slices.Values(missing)))))
}

// differsFrom reports whether the file, which may be nil, has another version or digest of a chart than a published lock.
func (f *lockFile) differsFrom(published lock) bool {
	if f == nil {
		return false
	}
	for key, locked := range f.Charts {
		if was, found := published.Charts[key]; found && was != locked {
			return true
		}
	}
	return false
}
