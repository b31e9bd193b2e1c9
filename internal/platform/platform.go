// Package platform loads, lints, publishes and renders platforms: versioned sets of software for workload clusters.
// It writes to no cluster; internal/workload runs the steps. docs/reference/platforms.md describes a platform's files.
//
// Load (load.go) reads an author's folder. Publish (publish.go) locks its charts and packs it into a Platform object, and
// Open unpacks one. Render turns one of its bundles, for one cluster, into a checked graph of steps. Read bundle.go first
// for that result, and then render.go for the phases. Lint (lint.go) is Render for each sample in platform.yaml, and
// Compare (compare.go) renders two platforms down to their objects.
//
// To add a kind of step:
//
//  1. Declare its YAML in spec.go, as a list in bundleSpec. The editors' schemas are generated from that type.
//  2. Declare its result in bundle.go, as a field of Step and a case of Step.Kind.
//  3. Load it in parseSteps (steps.go): count it, add a loop with a fill method, and say whether it needs a namespace.
//  4. In dependencies.go, add it to the methods writes and usedNamespaces, and to findNamespaceSources if it makes namespaces.
//  5. Run it in internal/workload: write step_KIND.go after the example of step_job.go, and add a case to newStep. Pruning
//     needs no change, unless the step makes something that a stepEntry, which is a stored format, cannot list.
//  6. Describe it in docs/reference/platforms.md.
package platform

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/kinds"
	"slipway.dev/slipway/internal/format/yamlfile"
	"slipway.dev/slipway/internal/helm/flux"
	"slipway.dev/slipway/pkg/templates"
)

// Platform is one version of a platform, read and checked. It never changes, and is safe for concurrent use.
type Platform struct {
	content
	config     config
	configAt   location
	bundles    []string
	migrations []migrationFile
	// packed holds the archives of the folder's charts by chart name. Only Load fills it and lockFile, which may be nil.
	packed         map[string][]byte
	lockFile       *lockFile
	kustomizations kustomizations
}

// Open unpacks a published platform.
func Open(object *v1.Platform) (*Platform, error) {
	stored, err := unpack(object.Spec.Archive)
	if err != nil {
		return nil, problem.New("platform %s: %v", object.Spec.VersionedRef, err)
	}
	p, err := parse(stored)
	if err != nil {
		return nil, err
	}
	if p.Ref() != object.Spec.VersionedRef {
		return nil, problem.New("platform %s holds the files of %s; set the name and version in platform.yaml, and publish again",
			object.Spec.VersionedRef, p.Ref())
	}
	return p, nil
}

func parse(c content) (*Platform, error) {
	p := &Platform{content: c, kustomizations: kustomizations{built: map[string][]byte{}}}
	var problems []error
	for _, file := range slices.Sorted(maps.Keys(c.Files)) {
		if path.Dir(file) != "bundles" || isPartial(file) {
			continue
		}
		name, isYAML := strings.CutSuffix(path.Base(file), ".yaml")
		if !isYAML {
			problems = append(problems, problem.At(file, 0, "name a bundle NAME.yaml, and a file of helpers _NAME.tpl"))
			continue
		}
		problems = append(problems, checkLabel(location{file: file}, name))
		p.bundles = append(p.bundles, name)
	}
	if len(p.bundles) == 0 {
		problems = append(problems, problem.New("the platform has no bundle; add one as bundles/NAME.yaml"))
	}
	documents, err := yamlfile.Parse(configFile, []byte(c.Files[configFile]))
	if err == nil {
		p.configAt, err = decode(configFile, documents, &p.config)
	}
	if err != nil {
		return nil, errors.Join(append(problems, err)...)
	}
	p.config.Version = kinds.Version(p.config.Version)
	problems = append(problems, p.config.check(p.configAt, p.bundles))
	for i, s := range p.config.Sources {
		if err := s.Verify.Validate(c.Files); err != nil {
			problems = append(problems, p.configAt.item("sources", i).field("verify").problem("%v", err))
		}
	}
	_, err = compileSchema(p.configAt.field("schema"), p.config.Schema)
	problems = append(problems, err)
	p.migrations, err = indexMigrations(c.Files, p.config.Version)
	if err := errors.Join(append(problems, err)...); err != nil {
		return nil, err
	}
	return p, nil
}

func isPartial(file string) bool {
	return path.Dir(file) == "bundles" && strings.HasPrefix(path.Base(file), "_")
}

// Ref returns the platform's name and version.
func (p *Platform) Ref() v1.VersionedRef {
	return v1.VersionedRef{Name: p.config.Name, Version: p.config.Version}
}

// Bundles returns the names of the platform's bundles, sorted.
func (p *Platform) Bundles() []string { return slices.Clone(p.bundles) }

// DefaultDelivery returns the delivery of a new cluster whose record names none.
func (p *Platform) DefaultDelivery() v1.Delivery { return cmp.Or(p.config.Delivery, v1.DeliveryDirect) }

// Agent returns the image that agents must run, or "", and how long their upgrade may take.
func (p *Platform) Agent() (image string, timeout time.Duration) {
	return p.config.Agent.Image, cmp.Or(p.config.Agent.Timeout.Duration, DefaultTimeout)
}

// Migrations lists the platform's migrations in order.
func (p *Platform) Migrations() []MigrationInfo {
	infos := make([]MigrationInfo, len(p.migrations))
	for i, m := range p.migrations {
		infos[i] = m.MigrationInfo
	}
	return infos
}

// Supports refuses a Kubernetes version outside the platform's range. A vendor's suffix, such as -eks-1a2b, is ignored.
func (p *Platform) Supports(kubernetesVersion string) error {
	if p.config.Kubernetes == "" {
		return nil
	}
	version, err := semver.NewVersion(kubernetesVersion)
	if err != nil {
		return problem.New("%q is not a Kubernetes version such as v1.34.3", kubernetesVersion)
	}
	if !inRange(p.config.Kubernetes, version) {
		return problem.New("platform %s runs on Kubernetes %s, not on %s; choose another version of one of them",
			p.Ref(), p.config.Kubernetes, kubernetesVersion)
	}
	return nil
}

// CheckUpgrade refuses a change from another platform, or an upgrade from a version outside upgradeFrom. The caller decides
// whether a downgrade is allowed.
func (p *Platform) CheckUpgrade(from v1.VersionedRef) error {
	if from.Name != p.config.Name {
		return problem.New("the cluster runs platform %s, and cannot move to %s; publish the change as a version of %s",
			from, p.Ref(), from.Name)
	}
	running, err := semver.NewVersion(from.Version)
	if err != nil {
		return problem.New("%q is not a platform version such as 1.2.0", from.Version)
	}
	isUpgrade := withoutPrerelease(running).LessThan(withoutPrerelease(semver.MustParse(p.config.Version)))
	if isUpgrade && p.config.UpgradeFrom != "" && !inRange(p.config.UpgradeFrom, running) {
		return problem.New("platform %s upgrades from %s, and the cluster runs %s; upgrade to a version in that range first",
			p.Ref(), p.config.UpgradeFrom, from.Version)
	}
	return nil
}

// UpgradesFrom reports whether a version is an earlier one of this platform, from which clusters may move straight to it.
func (p *Platform) UpgradesFrom(from v1.VersionedRef) bool {
	return p.CheckUpgrade(from) == nil && semver.MustParse(from.Version).LessThan(semver.MustParse(p.config.Version))
}

// inRange reports whether a version is in a range. It treats a pre-release as its release, which a plain range would not.
func inRange(versions string, version *semver.Version) bool {
	constraint, err := semver.NewConstraint(versions)
	return err == nil && constraint.Check(withoutPrerelease(version))
}

func withoutPrerelease(version *semver.Version) *semver.Version {
	return semver.New(version.Major(), version.Minor(), version.Patch(), "", "")
}

// FluxManifests returns the manifests of Flux that were stored when the platform was published.
func (p *Platform) FluxManifests() ([]*unstructured.Unstructured, error) {
	text, err := p.fluxText()
	if err != nil {
		return nil, err
	}
	return templates.Objects("flux.yaml", text)
}

func (p *Platform) fluxText() (string, error) {
	if p.Flux != "" {
		return p.Flux, nil
	}
	text, err := flux.Manifests(p.config.Flux)
	if err != nil {
		return "", p.configAt.field("flux").problem("%v", err)
	}
	return text, nil
}
