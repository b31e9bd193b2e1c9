package platform

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/chart"
)

// draftRegistry is a placeholder for the registry of the folder's charts, until one is given.
const draftRegistry = "oci://unpublished.invalid/charts"

// lock holds the sources, versions and digests that Publish resolved, so that every cluster gets the same charts.
type lock struct {
	// Draft is true if no repository was contacted, and no chart was pushed.
	Draft bool `json:"draft,omitempty"`
	// Sources replaces platform.yaml's, with mirrors and the registry applied.
	Sources []source              `json:"sources,omitempty"`
	Local   map[string]localChart `json:"local,omitempty"`
	// Charts is keyed by lockKey.
	Charts map[string]lockedChart `json:"charts,omitempty"`
}

// localChart is a chart that was kept in the platform's folder.
type localChart struct {
	Version  string `json:"version"`
	Checksum string `json:"checksum"`
}

type lockedChart struct {
	Version string `json:"version"`
	Digest  string `json:"digest,omitempty"`
}

// lockKey identifies a chart as a bundle refers to it, before its version is resolved.
func lockKey(ref chart.Ref) string {
	return strings.TrimSpace(strings.Join([]string{ref.Source.Name + "/" + ref.Name, ref.Version, ref.Digest}, " "))
}

// chartChecksum hashes a chart's tar, because its gzip can differ between releases of Go.
func chartChecksum(archive []byte) string {
	if reader, err := gzip.NewReader(bytes.NewReader(archive)); err == nil {
		if plain, err := io.ReadAll(reader); err == nil {
			return checksum(plain)
		}
	}
	return checksum(archive)
}

func checksum(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

func isExact(version string) bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v"))
	return err == nil
}

// sources lists where charts come from: as published, or else as platform.yaml says.
func (p *Platform) sources() []source {
	if p.Lock.Sources != nil {
		return p.Lock.Sources
	}
	sources := slices.Clone(p.config.Sources)
	if len(p.Lock.Local) > 0 && indexOfSource(sources, localSource) < 0 {
		sources = append(sources, source{Name: localSource, URL: draftRegistry})
	}
	return sources
}

func indexOfSource(sources []source, name string) int {
	return slices.IndexFunc(sources, func(s source) bool { return s.Name == name })
}

func sourceNames(sources []source) []string {
	names := make([]string, len(sources))
	for i, s := range sources {
		names[i] = s.Name
	}
	return names
}

func (s source) chartSource() chart.Source {
	return chart.Source{Name: s.Name, URL: s.URL, PlainHTTP: s.PlainHTTP, CA: s.CA}
}

// chartRef resolves the source of a release's chart: the one that it names, or else the folder, or else the only source.
func (p *Platform) chartRef(at location, spec releaseSpec) (chart.Ref, error) {
	ref := chart.Ref{Name: spec.Chart, Version: spec.Version, Digest: spec.Digest, ValuesFiles: spec.ValuesFiles}
	sources, name := p.sources(), spec.Source
	remote := slices.DeleteFunc(sourceNames(sources), func(name string) bool { return name == localSource })
	local, inFolder := p.Lock.Local[spec.Chart]
	switch {
	case name == "" && inFolder:
		name = localSource
	case name == "" && len(remote) == 1:
		name = remote[0]
	case name == "" && len(remote) > 1:
		return ref, at.problem("say where chart %q comes from, with source: one of %s", spec.Chart, strings.Join(remote, ", "))
	case name == "":
		return ref, at.field("chart").problem("no chart under charts/ is named %q, and platform.yaml lists no sources%s",
			spec.Chart, problem.Suggest(spec.Chart, slices.Collect(maps.Keys(p.Lock.Local))))
	}
	i := indexOfSource(sources, name)
	if i < 0 {
		return ref, at.field("source").problem("platform.yaml has no source %q%s", name, problem.Suggest(name, remote))
	}
	ref.Source = sources[i].chartSource()
	if name == localSource && inFolder && ref.Digest == "" && !isExact(ref.Version) {
		if version, err := semver.NewVersion(local.Version); err == nil && ref.Version != "" && !inRange(ref.Version, version) {
			return ref, at.field("version").problem("the folder holds %s %s, which is not in %q; drop the version",
				ref.Name, local.Version, ref.Version)
		}
		ref.Version = local.Version
	}
	return ref, nil
}

// pin gives a chart the version and digest that it had at publish.
func (p *Platform) pin(at location, ref chart.Ref) (chart.Ref, error) {
	if locked, ok := p.Lock.Charts[lockKey(ref)]; ok {
		ref.Version, ref.Digest = locked.Version, locked.Digest
		return ref, nil
	}
	isRange := ref.Digest == "" && !isExact(ref.Version)
	switch {
	case !p.Lock.Draft && p.policyOf(ref.Source.Name) != nil:
		return ref, at.problem("chart %s %s was not met at publish, so its signature is unchecked; "+
			"publish a version with a sample in platform.yaml that reaches it", ref.Name, ref.Version)
	case p.Lock.Draft && (isRange || ref.Source.URL == draftRegistry):
		return ref, at.problem("chart %s is not locked, because the platform is not published; run `slipway platform publish`", ref.Name)
	case isRange:
		return ref, at.field("version").problem("the range %q of chart %s was not met at publish, so clusters could get different versions; "+
			"give an exact version, or add a sample to platform.yaml that reaches this release", ref.Version, ref.Name)
	}
	return ref, nil
}

// login adds a source's credentials from the record's namespace.
func (r *renderer) login(ctx context.Context, into *chart.Source) error {
	sources := r.platform.sources()
	secretRef := sources[indexOfSource(sources, into.Name)].SecretRef
	if secretRef == nil || r.in.SourceSecret == nil {
		return nil
	}
	data, err := r.in.SourceSecret(ctx, secretRef.Name)
	if err != nil {
		return fmt.Errorf("the login for chart source %q: %w", into.Name, err)
	}
	if err := readLogin(data, into); err != nil {
		return problem.New("Secret %q, the login for chart source %q: %v", secretRef.Name, into.Name, err)
	}
	return nil
}

func readLogin(data map[string][]byte, into *chart.Source) error {
	if ca := data["ca.crt"]; len(ca) > 0 {
		if !x509.NewCertPool().AppendCertsFromPEM(ca) {
			return errors.New("its ca.crt holds no PEM certificate; put the CA's certificate there, or remove the key")
		}
		into.CA = strings.TrimPrefix(into.CA+"\n"+string(ca), "\n")
	}
	into.Username, into.Password = string(data["username"]), string(data["password"])
	into.Cert, into.Key = string(data["tls.crt"]), string(data["tls.key"])
	switch dockerConfig := data[".dockerconfigjson"]; {
	case into.Password == "" && dockerConfig != nil:
		return ReadDockerLogin(dockerConfig, into)
	case into.Password == "" && into.Cert == "" && len(data["ca.crt"]) == 0:
		return errors.New("give it the keys username and password, or .dockerconfigjson, or tls.crt and tls.key, or ca.crt")
	}
	return nil
}

// ReadDockerLogin gives a source the login that a pull secret has for its host.
func ReadDockerLogin(dockerConfig []byte, into *chart.Source) error {
	var config struct {
		Auths map[string]struct{ Username, Password, Auth string }
	}
	if json.Unmarshal(dockerConfig, &config) != nil {
		return errors.New(".dockerconfigjson is not a Docker configuration")
	}
	for _, address := range slices.Sorted(maps.Keys(config.Auths)) {
		if entry := config.Auths[address]; hostOf(address) == hostOf(into.URL) {
			into.Username, into.Password = entry.Username, entry.Password
			if pair, err := base64.StdEncoding.DecodeString(entry.Auth); err == nil && entry.Password == "" {
				into.Username, into.Password, _ = strings.Cut(string(pair), ":")
			}
			return nil
		}
	}
	return fmt.Errorf(".dockerconfigjson has no entry for %s", hostOf(into.URL))
}

// hostOf returns the host of an address that may lack a scheme.
func hostOf(address string) string {
	if u, err := url.Parse(address); err == nil && u.Host != "" {
		return u.Host
	}
	host, _, _ := strings.Cut(address, "/")
	return host
}

// SourceSecrets returns the name of each Secret that holds a chart source's login, by the source's name.
func (p *Platform) SourceSecrets() map[string]string {
	secrets := map[string]string{}
	for _, s := range p.sources() {
		if s.SecretRef != nil {
			secrets[s.Name] = s.SecretRef.Name
		}
	}
	return secrets
}

// ChartVersions returns the locked versions of each chart, by SOURCE/NAME.
func (p *Platform) ChartVersions() map[string][]string {
	versions := map[string][]string{}
	for key, locked := range p.Lock.Charts {
		name, _, _ := strings.Cut(key, " ")
		versions[name] = slices.Compact(slices.Sorted(slices.Values(append(versions[name], locked.Version))))
	}
	return versions
}
