package cli

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/catalog"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/internal/entry/cli/ui"
)

// starterVersion is the starter record's Kubernetes version if its template names none.
const starterVersion = "v1.34.3"

func newNewCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var template string
	cmd := &cobra.Command{
		Use:   "new NAME",
		Short: "Print a starter record with every variable that a template takes",
		Example: `  slipway new shop --template local > shop.yaml
  slipway new shop --template aws@1.0.0 -n shop
  slipway new shop --template ./cluster-template.yaml`,
		Args:       takes("NAME"),
		SuggestFor: []string{"create"},
	}
	cmd.Flags().StringVar(&template, "template", "local", "a template's `name`, NAME@VERSION or file")
	_ = cmd.RegisterFlagCompletionFunc("template", completeTemplate(admin))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(validation.IsDNS1123Label(args[0])) > 0 {
			return problem.New(
				"%q cannot be a cluster's name; use at most 63 lower-case letters, digits and hyphens, with no hyphen at either end", args[0])
		}
		t, err := input.FindTemplate(cmd.Context(), streams, admin, template)
		if err != nil {
			return err
		}
		_, err = io.WriteString(streams.Out, starterRecord(args[0], admin.NamespaceFlag, &t.Spec))
		return err
	}
	return cmd
}

// starterRecord writes every variable as a comment. An empty string is a value, so a required variable that was written
// as "" would not be reported as missing.
func starterRecord(name, namespace string, t *v1.ClusterTemplateSpec) string {
	var out strings.Builder
	line := func(format string, args ...any) { _, _ = fmt.Fprintf(&out, format+"\n", args...) }
	section := func(title string, belongs func(v1.Variable) bool, format func(v1.Variable) string) {
		chosen := slices.DeleteFunc(slices.Clone(t.Variables), func(v v1.Variable) bool { return !belongs(v) })
		if len(chosen) > 0 {
			line("%s", title)
		}
		for _, v := range chosen {
			line("%s", strings.TrimSuffix(format(v)+"  # "+ui.OneLine(v.Description), "  # "))
		}
	}
	setting := func(v v1.Variable) string {
		if v.Default == nil {
			return fmt.Sprintf(`    # %s: ""`, v.Name)
		}
		return fmt.Sprintf("    # %s: %s", v.Name, strconv.Quote(*v.Default))
	}

	line("apiVersion: %s\nkind: WorkloadCluster\nmetadata:\n  name: %s", v1.GroupVersion, starterScalar(name))
	if namespace != "" {
		line("  namespace: %s", starterScalar(namespace))
	}
	line("spec:\n  template: {name: %s, version: %s}", starterScalar(t.Name), t.Version)
	line("  kubernetesVersion: %s", catalog.NewestKubernetes(t, starterVersion))
	if slices.ContainsFunc(t.Variables, func(v v1.Variable) bool { return !v.Secret }) {
		line("  variables:")
	}
	section("    # Required: remove each # and fill it in.", func(v v1.Variable) bool { return v.Required && !v.Secret }, setting)
	section("    # Optional, with their defaults.", func(v v1.Variable) bool { return !v.Required && !v.Secret }, setting)
	section("  # variablesFrom: [{secretRef: {name: "+name+"-variables}}]\n  # That Secret, in the record's namespace, has these keys:",
		func(v v1.Variable) bool { return v.Secret },
		func(v v1.Variable) string {
			if v.Required {
				return "  #   " + v.Name + " (required)"
			}
			return "  #   " + v.Name
		})
	line("  # controlPlane: {replicas: 3}")
	if len(t.Workers) > 0 {
		line("  nodePools:\n    - name: general\n      replicas: 1")
	}
	if len(t.Workers) > 1 {
		line("      from: %s  # One of %s.", starterScalar(t.Workers[0]), ui.OneLine(strings.Join(t.Workers, ", ")))
	}
	line("  # Nodes stay NotReady until a network is installed, which is a platform's job; see \"slipway platform list\".")
	line("  # platform: {name: base, version: 1.0.0}")
	return out.String()
}

// starterScalar quotes a name that YAML could take for something else, such as 123 or no.
func starterScalar(name string) string {
	if text, err := yaml.Marshal(name); err == nil {
		return strings.TrimSpace(string(text))
	}
	return strconv.Quote(name)
}
