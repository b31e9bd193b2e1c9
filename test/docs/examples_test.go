package docs_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/catalog"
	"slipway.dev/slipway/internal/entry/cli"
	"slipway.dev/slipway/internal/entry/operator"
	"slipway.dev/slipway/internal/format/envsubst"
	"slipway.dev/slipway/internal/format/gotemplate"
	"slipway.dev/slipway/internal/format/kinds"
	"slipway.dev/slipway/internal/format/yamlfile"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/reconcile/channel"
	"slipway.dev/slipway/internal/reconcile/rollout"
	"slipway.dev/slipway/pkg/variables"
	"slipway.dev/slipway/test/fixture"
)

const root = "../.."

var errUncovered = errors.New("nothing checks this example; teach test/docs what it is")

func read(t *testing.T, file string) string {
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	return string(data)
}

// filesUnder lists files by their path from the repository's root. It leaves out what is hidden, built or downloaded.
func filesUnder(t *testing.T, dir string) (files []string) {
	require.NoError(t, fs.WalkDir(os.DirFS(root), dir, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case !entry.IsDir():
			files = append(files, name)
		case name != "." && entry.Name()[0] == '.', slices.Contains([]string{"node_modules", "bin", "dist", "dist-pkg"}, entry.Name()):
			return fs.SkipDir
		}
		return nil
	}))
	return files
}

func slipway(t *testing.T, stdin string, args ...string) error {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	var stderr bytes.Buffer
	if cli.Main(t.Context(), args, strings.NewReader(stdin), io.Discard, &stderr) != 0 {
		return errors.New(stderr.String())
	}
	return nil
}

// meets validates a document against a schema as it is shipped.
func meets(schema string, doc *yamlfile.Document) error {
	compiled, err := jsonschema.NewCompiler().Compile(path.Join(root, "schemas", schema+".json"))
	if err != nil {
		return err
	}
	value, err := doc.Fragment()
	if err != nil {
		return err
	}
	return compiled.Validate(value)
}

// checkObject checks an object of one of Slipway's kinds as far as that needs no cluster, and reads any other.
func checkObject(t *testing.T, doc *yamlfile.Document) error {
	o, err := doc.Object()
	if err != nil || o.GroupVersionKind().Group != v1.GroupVersion.Group {
		return err
	}
	if err := meets(strings.ToLower(o.GetKind()), doc); err != nil {
		return err
	}
	switch o.GetKind() {
	case v1.WorkloadClusterKind:
		text, err := o.MarshalJSON()
		require.NoError(t, err)
		return checkRecord(t, text)
	case v1.ClusterTemplateKind:
		return checkTemplate(t, doc)
	case v1.ChannelKind:
		found, err := kinds.Channel(doc)
		if err != nil {
			return err
		}
		return channel.Validate(found)
	case v1.RolloutKind:
		found, err := kinds.Rollout(doc)
		if err != nil {
			return err
		}
		return rollout.Validate(found)
	}
	return errUncovered
}

// checkRecord also renders a record whose template is built in, and one whose platform is an example.
func checkRecord(t *testing.T, text []byte) error {
	records, err := variables.Read("record", text)
	if err != nil {
		return err
	}
	spec := records[0].Spec
	if spec.Channel != nil {
		return nil // Its versions are not in this document.
	}
	if spec.Template != nil && exists(path.Join("templates/clusters", spec.Template.Name)) {
		err = slipway(t, string(text), "render", "-f", "-")
	}
	if spec.Platform == nil {
		return err
	}
	dir := path.Join("examples/platforms", spec.Platform.Name)
	for _, dir := range []string{dir, path.Join(dir, spec.Platform.Version)} {
		if exists(path.Join(dir, "platform.yaml")) {
			p, loadErr := platform.Load(path.Join(root, dir))
			require.NoError(t, loadErr)
			_, renderErr := p.Sample(t.Context(), *spec.Platform)
			err = errors.Join(err, renderErr)
		}
	}
	return err
}

func exists(file string) bool {
	_, err := os.Stat(path.Join(root, file))
	return err == nil
}

// checkTemplate can only parse the patches of settings that go with a provider's template, which is not in the repository.
func checkTemplate(t *testing.T, doc *yamlfile.Document) error {
	template, err := kinds.Template(doc)
	if err != nil {
		return err
	}
	if template.Spec.Text != "" {
		_, err := catalog.Complete(t.Context(), template)
		return err
	}
	for i, patch := range template.Spec.Patches {
		parsed, err := envsubst.Parse(fmt.Sprintf("spec.patches[%d]", i), patch.Merge+patch.JSON+patch.Add)
		if err != nil {
			return err
		}
		values := map[string]string{}
		for _, variable := range parsed.Variables() {
			values[variable.Name] = "x"
		}
		if patch.Add != "" {
			_, err = parsed.Objects(values)
		} else if patch.Merge+patch.JSON != "" {
			_, err = parsed.Value(values)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkPlatform lints a folder, and holds those of its files that are no templates to the schemas.
func checkPlatform(t *testing.T, dir string) error {
	problems := []error{slipway(t, "", "platform", "lint", "--offline", "--strict", dir)}
	for pattern, schema := range map[string]string{"platform.yaml": "platform-yaml", "bundles/*.yaml": "bundle", "migrations/*.yaml": "migration"} {
		files, _ := filepath.Glob(filepath.Join(dir, pattern))
		for _, file := range files {
			if text := read(t, file); schema == "platform-yaml" || !strings.Contains(text, "{{") {
				docs, err := yamlfile.Parse(file, []byte(text))
				require.NoError(t, err)
				problems = append(problems, meets(schema, docs[0]))
			}
		}
	}
	return errors.Join(problems...)
}

// assembled makes a platform from a part of one, as its comments or its script say to.
func assembled(t *testing.T, from string, files fixture.Files) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(path.Join(root, from))))
	fixture.Write(t, dir, files)
	return dir
}

var inPlatform = regexp.MustCompile(`^(.*?)/(platform\.yaml|(bundles|migrations|files|charts)/.*)$`)

func checkExample(t *testing.T, file string) error {
	part := inPlatform.FindStringSubmatch(file)
	switch text := read(t, path.Join(root, file)); {
	case file == "examples/fleet/bundle.yaml":
		return checkPlatform(t, assembled(t, "examples/platforms/demo", fixture.Files{"bundles/full.yaml": text}))
	case file == "examples/platforms/cozystack/platform.yaml": // Its bundles are Cozystack's, and are not in the repository.
		docs, err := yamlfile.Parse(file, []byte(text))
		require.NoError(t, err)
		files := fixture.Files{"bundles/paas-full.yaml": "waits: [{name: a, crd: a}]"}
		return errors.Join(meets("platform-yaml", docs[0]), slipway(t, "", "platform", "lint", "--offline", assembled(t, part[1], files)))
	case strings.HasPrefix(file, "examples/gitops/environments/"):
		return nil // TestTheExampleRepositoryRenders builds them together.
	case part != nil && part[2] == "platform.yaml":
		return checkPlatform(t, path.Join(root, part[1]))
	case part != nil && exists(path.Join(part[1], "platform.yaml")), path.Ext(file) == ".md":
		return nil // Checked with its platform, or as a page.
	case path.Ext(file) == ".yaml":
		docs, err := yamlfile.Parse(file, []byte(text))
		for _, doc := range docs {
			err = errors.Join(err, checkObject(t, doc))
		}
		return err
	case path.Ext(file) == ".sh" && isRun(t, file):
		return exec.CommandContext(t.Context(), "bash", "-n", path.Join(root, file)).Run()
	case exists(path.Join(path.Dir(file), "go.mod")) && isRun(t, path.Dir(file)):
		return nil
	}
	return errUncovered
}

// isRun reports whether a make target or a test names a program.
func isRun(t *testing.T, program string) bool {
	return slices.ContainsFunc(slices.Concat([]string{"Makefile"}, filesUnder(t, "mk"), filesUnder(t, "test")), func(file string) bool {
		return path.Dir(file) != "test/docs" && strings.Contains(strings.ReplaceAll(read(t, path.Join(root, file)), `", "`, "/"), program)
	})
}

func TestEveryExampleFileIsSound(t *testing.T) {
	files := filesUnder(t, "examples")
	require.NotEmpty(t, files)
	for _, file := range files {
		assert.NoError(t, checkExample(t, file), file)
	}
	assert.ErrorIs(t, checkExample(t, "schemas/bundle.json"), errUncovered)
}

var (
	yamlBlock = regexp.MustCompile("(?ms)^( *)```ya?ml\n(.*?)^ *```")
	// A block that starts with a comment such as "# shop/platform.yaml" is that file of a whole platform.
	fileComment = regexp.MustCompile(`^# (\w+/\S+)\n`)
)

// checkFragment looks for a place in Slipway's files that takes a part of one.
func checkFragment(doc *yamlfile.Document) error {
	if doc.Has("allowedAddresses") || doc.Has("gateway") || doc.Has("rbac") {
		var values map[string]any
		decodeErr := doc.Decode(&values)
		_, err := operator.Manifests(values)
		return errors.Join(decodeErr, err)
	}
	if doc.Has("clusters") {
		var kubeconfig clientcmdv1.Config
		return doc.Decode(&kubeconfig)
	}
	config, bundle, migration := platform.FileTypes()
	releases, _ := bundle.FieldByName("Releases")
	problems := []error{errUncovered}
	for _, place := range []reflect.Type{
		reflect.TypeFor[v1.WorkloadCluster](), reflect.TypeFor[v1.WorkloadClusterSpec](), reflect.TypeFor[v1.Rollout](), reflect.TypeFor[v1.RolloutSpec](),
		reflect.TypeFor[v1.ClusterTemplateSpec](), config, bundle, migration, releases.Type.Elem(),
	} {
		err := doc.Decode(reflect.New(place).Interface())
		if err == nil {
			return nil
		}
		first, _, _ := strings.Cut(err.Error(), "\n")
		problems = append(problems, fmt.Errorf("as %s: %.150s", place.Name(), first))
	}
	return errors.Join(problems...)
}

func checkBlock(t *testing.T, text string) error {
	docs, err := yamlfile.Parse("block", []byte(text))
	if strings.Contains(text, "{{") && !strings.Contains(text, "kind: ClusterTemplate") {
		docs, err = gotemplate.Render(t.Context(), gotemplate.Input{
			Name: "block", Files: map[string]string{"block": text}, Data: map[string]map[string]any{"Values": {}, "Cluster": {"Site": platform.Site{}}},
		})
	}
	for _, doc := range docs {
		if doc.Has("apiVersion") {
			err = errors.Join(err, checkObject(t, doc))
		} else {
			err = errors.Join(err, checkFragment(doc))
		}
	}
	return err
}

func TestEveryYAMLBlockIsSound(t *testing.T) {
	blocks := 0
	for _, page := range pages(t) {
		text, platforms := read(t, path.Join(root, page)), map[string]fixture.Files{}
		for _, at := range yamlBlock.FindAllStringSubmatchIndex(text, -1) {
			block := strings.ReplaceAll("\n"+text[at[4]:at[5]], "\n"+text[at[2]:at[3]], "\n")[1:]
			assert.NoError(t, checkBlock(t, block), "%s:%d", page, 1+strings.Count(text[:at[0]], "\n"))
			blocks++
			if file := fileComment.FindStringSubmatch(block); file != nil && inPlatform.MatchString(file[1]) {
				part := inPlatform.FindStringSubmatch(file[1])
				if platforms[part[1]] == nil {
					platforms[part[1]] = fixture.Files{}
				}
				platforms[part[1]][part[2]] = block
			}
		}
		for name, files := range platforms {
			dir := t.TempDir()
			require.NoError(t, os.CopyFS(filepath.Join(dir, "charts"), os.DirFS(path.Join(root, "examples/platforms/demo/charts"))))
			fixture.Write(t, dir, files)
			assert.NoError(t, checkPlatform(t, dir), "%s: %s", page, name)
		}
	}
	require.NotZero(t, blocks)
}

func TestBadBlocksAreFound(t *testing.T) {
	const head = "apiVersion: slipway.dev/v1alpha1\nmetadata: {name: a}\n"
	for block, want := range map[string]string{
		"nodePools: [{name: a, replica: 1}]": "nothing checks this example",
		head + "kind: Rollout\nspec: {selector: {}, to: {kubernetesVersion: v1.34.3}, windows: [{cron: x, duration: 1h}]}":     "not five cron fields",
		head + "kind: WorkloadCluster\nspec: {template: {name: oci, version: 1.0.0}, kubernetesVersion: v1.34.3}":              "is not set",
		head + "kind: WorkloadCluster\nspec: {existing: {cluster: {name: a}}, platform: {name: a, version: 1.0.0, Bundle: a}}": "Bundle",
	} {
		assert.ErrorContains(t, checkBlock(t, block), want)
	}
}

func TestTheExampleRepositoryRenders(t *testing.T) {
	repo := path.Join(root, "examples/gitops")
	assert.NoError(t, slipway(t, "", "render", "--workload", "-R", "-f", path.Join(repo, "platforms"), "-k", path.Join(repo, "environments")))
}

func TestTheExampleWorkflowPassesActionlint(t *testing.T) {
	if _, err := exec.LookPath("actionlint"); err != nil {
		t.Skip("actionlint is not on PATH")
	}
	out, err := exec.CommandContext(t.Context(), "actionlint", path.Join(root, "examples/gitops/.github/workflows/slipway.yaml")).CombinedOutput()
	assert.NoError(t, err, string(out))
}

func TestTheStarterPlatformLints(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "base")
	require.NoError(t, slipway(t, "", "platform", "init", dir))
	assert.NoError(t, checkPlatform(t, dir))
	assert.ErrorContains(t, slipway(t, "", "platform", "init", dir), "is not empty")
}
