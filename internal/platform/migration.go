package platform

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/kinds"
	"slipway.dev/slipway/internal/format/yamlfile"
	"slipway.dev/slipway/internal/helm/release"
)

// MigrationInfo is what is known of a migration without rendering it.
type MigrationInfo struct {
	// Number and Name come from the file's name: 2 and "drop-old-ingress" for 0002-drop-old-ingress.yaml.
	Number int    `json:"number"`
	Name   string `json:"name"`
	// Version is the platform version that first had the migration. A later Number never has an earlier Version.
	Version string `json:"version"`
	// Checksum is "sha256:..." of the source file, so it is the same for every cluster.
	Checksum string `json:"checksum"`
	// HasDown is true if the migration can be reverted, even if that needs no action.
	HasDown bool `json:"hasDown,omitempty"`
}

// IncludedIn reports whether a cluster that runs the given platform version is already past the migration. An adopted
// cluster skips the migrations that are included in its adoptedVersion. Nothing is included in a malformed version,
// which Render refuses.
func (m MigrationInfo) IncludedIn(version string) bool {
	running, err := semver.NewVersion(version)
	if err != nil {
		return false
	}
	introduced, err := semver.NewVersion(m.Version)
	return err == nil && !introduced.GreaterThan(running)
}

// Migration is a migration rendered for one cluster. It is stored as JSON, because a downgrade needs its Down, which the
// older platform does not have.
type Migration struct {
	MigrationInfo `json:",inline"`
	Up            []Action `json:"up,omitempty"`
	Down          []Action `json:"down,omitempty"`
}

// Action is one thing that a migration does. Exactly one of Apply, Patch, Delete, Job and Forget is set. A killed run
// repeats actions, so a target that is absent, or of a kind that is not served, is not an error.
type Action struct {
	// If, when set, must hold just before the action, or the action is skipped.
	If *Condition `json:"if,omitempty"`
	// Timeout is never zero.
	Timeout time.Duration `json:"timeout"`

	// Apply holds manifests, each with its namespace if its kind has one.
	Apply []*unstructured.Unstructured `json:"apply,omitempty"`
	Patch *Patch                       `json:"patch,omitempty"`
	// Delete removes objects, whoever made them, and waits until they are gone.
	Delete *Target `json:"delete,omitempty"`
	// Job is a batch/v1 Job with a name and a namespace, to run to its end.
	Job *unstructured.Unstructured `json:"job,omitempty"`
	// Forget drops a release and its HelmRelease, and keeps what it made. All three fields are set.
	Forget *release.Ref `json:"forget,omitempty"`
}

// Target picks objects of one kind. Exactly one of Name and Selector is set.
type Target struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Namespace is empty for a cluster-scoped kind or, with Selector, for all namespaces.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// Selector is a label selector as kubectl takes it.
	Selector string `json:"selector,omitempty"`
	// Where is a CEL expression over self. If set, only objects that meet it are picked.
	Where string `json:"where,omitempty"`
}

// Condition holds when its target picks at least one object or, with Absent, none.
type Condition struct {
	Target `json:",inline"`
	Absent bool `json:"absent,omitempty"`
}

// Patch changes objects in place, whoever made them.
type Patch struct {
	Target `json:",inline"`
	// Type is types.MergePatchType, types.StrategicMergePatchType or types.JSONPatchType.
	Type types.PatchType `json:"type"`
	Body json.RawMessage `json:"body"`
}

// A migration is a template, but its version and whether it has a down list must be the same for every cluster, and known
// before any render. So they are read from the text, and executeMigration checks that the output agrees.
var (
	migrationName = regexp.MustCompile(`^([0-9]{1,9})-([a-z0-9]+(?:-[a-z0-9]+)*)\.yaml$`)
	versionLine   = regexp.MustCompile(`(?mi)^version:[ \t\x{a0}]+["']?([^"'\s#]+)["']?[ \t]*(?:#.*)?$`)
	downLine      = regexp.MustCompile(`(?m)^down:`)
)

type migrationFile struct {
	MigrationInfo
	file string
}

func indexMigrations(files map[string]string, platformVersion string) ([]migrationFile, error) {
	var migrations []migrationFile
	var problems []error
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if path.Dir(file) != "migrations" {
			continue
		}
		m, err := indexMigration(file, files[file], platformVersion)
		if err != nil {
			problems = append(problems, err)
			continue
		}
		migrations = append(migrations, m)
	}
	slices.SortStableFunc(migrations, func(a, b migrationFile) int { return a.Number - b.Number })
	for i := 1; i < len(migrations); i++ {
		before, m := migrations[i-1], migrations[i]
		if m.Number == before.Number {
			problems = append(problems, problem.At(m.file, 0, "has the same number as %s; renumber one", before.file))
		} else if !before.IncludedIn(m.Version) {
			problems = append(problems, problem.At(m.file, 0, "has version %s, but follows %s with %s; "+
				"number migrations in the order of their versions", m.Version, before.file, before.Version))
		}
	}
	return migrations, errors.Join(problems...)
}

func indexMigration(file, text, platformVersion string) (migrationFile, error) {
	m := migrationFile{file: file}
	name := migrationName.FindStringSubmatch(path.Base(file))
	if name != nil {
		m.Number, _ = strconv.Atoi(name[1])
	}
	if m.Number == 0 {
		return m, problem.At(file, 0, "name a migration like 0001-drop-old-ingress.yaml, with a number from 1")
	}
	head, err := readHead(file, text)
	if err != nil {
		return m, err
	}
	if head.version == "" {
		return m, problem.At(file, 0, "needs a plain line such as `version: %s`, with the platform version that first has it", platformVersion)
	}
	m.Name, m.Version, m.Checksum, m.HasDown = name[2], kinds.Version(head.version), checksum([]byte(text)), head.hasDown
	at := location{file: file, path: "version", line: func(string) int { return head.line }}
	if err := checkVersion(at, m.Version); err != nil {
		return m, err
	}
	if _, err := semver.NewVersion(platformVersion); err == nil && !m.IncludedIn(platformVersion) {
		return m, at.problem("%s is later than the platform's own version, %s; lower this one, or raise that", m.Version, platformVersion)
	}
	return m, nil
}

// migrationHead is what can be read from a migration's text without executing it.
type migrationHead struct {
	version string
	line    int // of the version
	hasDown bool
}

// readHead parses a migration whose text is valid YAML or JSON, and otherwise searches its lines.
func readHead(file, text string) (head migrationHead, err error) {
	isTemplate := strings.Contains(text, "{{")
	documents, err := yamlfile.Parse(file, []byte(text))
	if err == nil && !isTemplate {
		_, err = decode(file, documents, new(migrationSpec))
	}
	switch {
	case err == nil && len(documents) == 1 && documents[0].Has("version"):
		doc := documents[0]
		return migrationHead{doc.Scalar("version"), doc.Line("version"), doc.Has("down") || doc.IsNull("down")}, nil
	case !isTemplate:
		return head, err
	}
	// The pattern is lenient, so that a typo such as "Version:" reaches the render, which names it.
	if found := versionLine.FindStringSubmatchIndex(text); found != nil {
		head.version, head.line = text[found[2]:found[3]], 1+strings.Count(text[:found[0]], "\n")
	}
	head.hasDown = downLine.MatchString(text)
	return head, nil
}

// migrationSpec is a migration's file, once rendered.
type migrationSpec struct {
	// Version is the platform version that first has the migration.
	Version     string `json:"version" required:"true"`
	Description string `json:"description"`
	// Up runs once, before the upgrade to that version.
	Up []actionSpec `json:"up"`
	// Down leads back. An empty list says that nothing is needed; with none, a cluster cannot go back.
	Down []actionSpec `json:"down"`
}

type actionSpec struct {
	// If must match something or, with absent, nothing; otherwise the action is skipped.
	If      *Condition       `json:"if"`
	Timeout *metav1.Duration `json:"timeout"`

	Apply *struct {
		Manifests []unstructured.Unstructured `json:"manifests"`
		Files     []string                    `json:"files"`
	} `json:"apply"`
	Patch *patchSpec `json:"patch"`
	// Delete removes objects, whoever made them.
	Delete *Target `json:"delete"`
	Job    *struct {
		Name      string               `json:"name"`
		Namespace string               `json:"namespace"`
		Spec      runtime.RawExtension `json:"spec"`
	} `json:"job"`
	// Forget drops a release, and keeps what it made.
	Forget *release.Ref `json:"forget"`
}

type patchSpec struct {
	Target    `json:",inline"`
	Merge     map[string]any   `json:"merge"`
	Strategic map[string]any   `json:"strategic"`
	JSON      []map[string]any `json:"json"`
}

func (e *executor) executeMigrations(ctx context.Context) (migrations []Migration, err error) {
	var problems []error
	for _, file := range e.renderer.platform.migrations {
		migration, err := e.executeMigration(ctx, file)
		migrations, problems = append(migrations, migration), append(problems, err)
	}
	return migrations, errors.Join(problems...)
}

func (e *executor) executeMigration(ctx context.Context, m migrationFile) (Migration, error) {
	var spec migrationSpec
	files := e.renderer.platform.Files
	at, err := e.document(ctx, m.file, files[m.file], &spec)
	if err != nil {
		return Migration{}, err
	}
	if kinds.Version(spec.Version) != m.Version || len(spec.Down) > 0 && !m.HasDown {
		return Migration{}, at.problem("write `version:` and `down:` plainly at the start of a line, outside any template action")
	}
	up, upErr := parseActions(at, "up", spec.Up, files)
	down, downErr := parseActions(at, "down", spec.Down, files)
	return Migration{MigrationInfo: m.MigrationInfo, Up: up, Down: down}, errors.Join(upErr, downErr)
}

func parseActions(at location, direction string, specs []actionSpec, files map[string]string) ([]Action, error) {
	var actions []Action
	var problems []error
	for i, spec := range specs {
		action, err := spec.action(at.item(direction, i), files)
		actions, problems = append(actions, action), append(problems, err)
	}
	return actions, errors.Join(problems...)
}

func (s actionSpec) action(at location, files map[string]string) (Action, error) {
	action := Action{If: s.If, Delete: s.Delete, Forget: s.Forget}
	if count(s.Apply != nil, s.Patch != nil, s.Delete != nil, s.Job != nil, s.Forget != nil) != 1 {
		return action, at.problem("give exactly one of apply, patch, delete, job and forget")
	}
	var err, timeoutErr, conditionErr error
	action.Timeout, timeoutErr = timeout(at, s.Timeout)
	if s.If != nil {
		conditionErr = s.If.check(at.field("if"))
	}
	switch {
	case s.Apply != nil:
		action.Apply, err = manifests(at.field("apply"), s.Apply.Manifests, s.Apply.Files, files)
	case s.Patch != nil:
		action.Patch, err = s.Patch.patch(at.field("patch"))
	case s.Delete != nil:
		err = s.Delete.check(at.field("delete"))
	case s.Job != nil:
		action.Job, err = job(at.field("job"), s.Job.Name, s.Job.Namespace, s.Job.Spec)
		err = errors.Join(err, checkLabel(at.field("job.name"), s.Job.Name), checkLabel(at.field("job.namespace"), s.Job.Namespace))
	default:
		s.Forget.ReleaseName = cmp.Or(s.Forget.ReleaseName, s.Forget.Name)
		err = errors.Join(checkLabel(at.field("forget.name"), s.Forget.Name), checkLabel(at.field("forget.namespace"), s.Forget.Namespace))
	}
	return action, errors.Join(timeoutErr, conditionErr, err)
}

func (s patchSpec) patch(at location) (*Patch, error) {
	if count(s.Merge != nil, s.Strategic != nil, s.JSON != nil) != 1 {
		return nil, at.problem("give exactly one of merge, strategic and json")
	}
	patch, body := &Patch{Target: s.Target, Type: types.MergePatchType}, any(s.Merge)
	if s.Strategic != nil {
		patch.Type, body = types.StrategicMergePatchType, s.Strategic
	} else if s.JSON != nil {
		patch.Type, body = types.JSONPatchType, s.JSON
	}
	var err error
	patch.Body, err = json.Marshal(body)
	if err == nil && s.JSON != nil {
		_, err = jsonpatch.DecodePatch(patch.Body)
	}
	if err != nil {
		return nil, at.problem("is not a valid patch: %v", err)
	}
	return patch, s.check(at)
}

func (t Target) check(at location) error {
	if _, err := schema.ParseGroupVersion(t.APIVersion); err != nil || t.APIVersion == "" || t.Kind == "" {
		return at.problem("needs an apiVersion and a kind")
	}
	// A selector that a template left blank would match every object of the kind, so it counts as absent.
	selector, err := labels.Parse(t.Selector)
	if err != nil {
		return at.field("selector").problem("%v", err)
	}
	if count(t.Name != "", !selector.Empty()) != 1 {
		return at.problem("give exactly one of name and selector")
	}
	return checkExpression(at.field("where"), t.Where)
}

func count(conditions ...bool) int {
	n := 0
	for _, condition := range conditions {
		if condition {
			n++
		}
	}
	return n
}
