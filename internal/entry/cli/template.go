package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/catalog"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/gvr"
)

func newTemplateCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "template",
		Short: "Publish and inspect cluster templates",
		Long: `Publish and inspect cluster templates. "kubectl delete clustertemplate NAME-VERSION" removes
a version that no cluster needs.`,
	}
	cmd.AddCommand(newTemplateAddCommand(streams, admin), newTemplateListCommand(streams, admin), newTemplateShowCommand(streams, admin))
	return cmd
}

func newTemplateListCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the published templates",
		Example: "  slipway template list\n  slipway template list --builtin",
		Args:    takes(),
	}
	var output ui.Format
	addOutputFlag(cmd, &output)
	builtin := cmd.Flags().Bool("builtin", false, "list those that come with Slipway, with no admin cluster")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var all []*v1.ClusterTemplate
		if *builtin {
			all, err = catalog.Builtin(cmd.Context())
		} else {
			all, err = input.PublishedTemplates(cmd.Context(), admin)
		}
		if err != nil {
			return err
		}
		table := [][]string{{"NAME", "VERSION", "FORMAT", "WORKERS", "DESCRIPTION"}}
		for _, t := range all {
			format := string(cmp.Or(t.Spec.Format, v1.FormatClusterctl))
			table = append(table, []string{t.Spec.Name, t.Spec.Version, format, strings.Join(t.Spec.Workers, ","), t.Spec.Description})
		}
		return ui.PrintList(streams, output, all, table, `No template is published; "slipway init" publishes the built-in ones.`)
	}
	return cmd
}

func newTemplateShowCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show NAME[@VERSION]|FILE",
		Short: "Show a template's variables, their defaults, and its kinds of worker",
		Example: `  slipway template show local
  slipway template show aws@1.0.0 -o yaml
  slipway template show ./cluster-template.yaml`,
		Args:              takes("NAME"),
		ValidArgsFunction: completeTemplate(admin),
	}
	var output ui.Format
	addOutputFlag(cmd, &output)
	textOnly := cmd.Flags().Bool("text", false, "print only the template's text, as its author wrote it")
	cmd.MarkFlagsMutuallyExclusive("text", "output")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		t, err := input.FindTemplate(cmd.Context(), streams, admin, args[0])
		switch {
		case err != nil:
			return err
		case output != "":
			return streams.Encode(output, ui.ManifestForGit(v1.ClusterTemplateKind, t.Name, t.Spec))
		case *textOnly:
			text, err := catalog.Text(&t.Spec)
			if err == nil {
				_, err = io.WriteString(streams.Out, text)
			}
			return err
		}
		return printTemplate(streams, &t.Spec)
	}
	return cmd
}

func printTemplate(streams *ui.Streams, spec *v1.ClusterTemplateSpec) error {
	line := func(title, text string) {
		if text != "" {
			streams.Printf("%-13s %s", title+":", ui.OneLine(text))
		}
	}
	settings := func(variables map[string]string) string {
		var pairs []string
		for _, name := range slices.Sorted(maps.Keys(variables)) {
			pairs = append(pairs, name+"="+variables[name])
		}
		return strings.Join(pairs, ", ")
	}
	line("Template", spec.String())
	line("Description", spec.Description)
	line("Format", string(spec.Format))
	line("Workers", strings.Join(spec.Workers, ", "))
	line("Namespaces", strings.Join(spec.Namespaces, ", "))
	if len(spec.Patches) > 0 {
		line("Patches", strconv.Itoa(len(spec.Patches)))
	}
	for _, outside := range spec.Outside {
		line("Outside", fmt.Sprintf("%s %s %s", outside.Kind, outside.Namespace, outside.Name))
	}
	line("Fixed", settings(spec.Fixed))
	for _, version := range slices.Sorted(maps.Keys(spec.PerVersion)) {
		line("For "+version, settings(spec.PerVersion[version]))
	}
	streams.Printf("")
	if len(spec.Variables) == 0 {
		streams.Printf("It takes no variables.")
		return nil
	}
	table := [][]string{{"VARIABLE", "DEFAULT", "DESCRIPTION"}}
	for _, v := range spec.Variables {
		var value string
		switch {
		case v.Required:
			value = "(required)"
		case v.Default != nil && *v.Default == "":
			value = `""`
		case v.Default != nil:
			value = *v.Default
		}
		if v.Secret {
			v.Description = "Secret. " + v.Description
		}
		table = append(table, []string{v.Name, value, v.Description})
	}
	return streams.PrintTable(table)
}

type templateAddOptions struct {
	from, clusterScoped                []string
	with, version, format, description string
	dryRun                             bool
	output                             ui.Format
}

func newTemplateAddCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o templateAddOptions
	cmd := &cobra.Command{
		Use:   "add NAME --from FILE|URL",
		Short: "Publish a provider's clusterctl template, or a Go template",
		Long: `Store a template, unchanged, as a ClusterTemplate. --with gives what goes beside it:
patches, fixed and per-version variables, and descriptions, as a ClusterTemplate with
no text. No cluster changes until a record or a rollout names the version. A published
version cannot change.

--dry-run needs no admin cluster.`,
		Example: `  slipway template add proxmox --from cluster-template.yaml
  slipway template add aws --version 1.1.0 --from cluster-template.yaml --with examples/templates/aws.yaml
  slipway template add docker --from clusterclass.yaml --from cluster.yaml --dry-run -o yaml > docker-1.0.0.yaml`,
		Args:       takes("NAME"),
		SuggestFor: []string{"publish"},
		RunE:       func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), streams, admin, args[0]) },
	}
	addOutputFlag(cmd, &o.output)
	flags := cmd.Flags()
	flags.StringArrayVar(&o.from, "from", nil,
		"the template's `file` or URL, or - for stdin; several are joined, as a ClusterClass and its Cluster")
	flags.StringVar(&o.with, "with", "", "a `file` of patches and variables to go with it")
	flags.StringVar(&o.version, "version", "", "the version to publish it as (default that of --with, then 1.0.0)")
	flags.StringVar(&o.format, "format", "", "Clusterctl or Go (default whichever the text looks like)")
	flags.StringVar(&o.description, "description", "", "a line that says what it makes")
	flags.StringSliceVar(&o.clusterScoped, "cluster-scoped", nil, "cluster-scoped `kinds` that it may make")
	flags.BoolVar(&o.dryRun, "dry-run", false, "check it and store nothing")
	_ = cmd.MarkFlagRequired("from")
	_ = cmd.MarkFlagFilename("from")
	_ = cmd.MarkFlagFilename("with")
	_ = cmd.RegisterFlagCompletionFunc("format", oneOf("Clusterctl", "Go"))
	return cmd
}

func (o *templateAddOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector, name string) error {
	t, err := o.assemble(ctx, streams, name)
	if err != nil {
		return err
	}
	outcome := "is valid; nothing was stored"
	if o.dryRun {
		err = checkPublish(ctx, streams, admin, t)
	} else {
		outcome, err = publish(ctx, admin, t)
	}
	if err != nil {
		return err
	}
	summary := fmt.Sprintf("Template %s %s.", t.Spec.VersionedRef, outcome)
	return streams.PrintPublished(o.output, summary, ui.ManifestForGit(v1.ClusterTemplateKind, t.Name, t.Spec))
}

// assemble joins the texts of --from into the ClusterTemplate of --with, applies the other flags, and checks the result.
func (o *templateAddOptions) assemble(ctx context.Context, streams *ui.Streams, name string) (*v1.ClusterTemplate, error) {
	t := &v1.ClusterTemplate{}
	var texts []string
	for _, source := range o.from {
		part, err := input.ReadTemplate(ctx, streams.In, source)
		if err != nil {
			return nil, err
		}
		text, err := catalog.Text(&part.Spec)
		if err != nil {
			return nil, err
		}
		texts = append(texts, text)
		if part.Kind != "" {
			t = part
		}
	}
	if o.with != "" {
		var err error
		t, err = input.ReadTemplate(ctx, streams.In, o.with)
		if err != nil {
			return nil, err
		}
		if t.Kind == "" {
			return nil, problem.At(o.with, 0,
				"--with takes a document of apiVersion %s and kind ClusterTemplate, with the patches under spec.patches", v1.GroupVersion)
		}
	}
	spec := &t.Spec
	spec.Text, spec.Compressed = strings.Join(texts, "\n---\n"), nil
	spec.Name, spec.Version = name, cmp.Or(o.version, spec.Version, "1.0.0")
	spec.Description = cmp.Or(o.description, spec.Description)
	if o.format != "" {
		spec.Format = v1.TemplateFormat(strings.ToUpper(o.format[:1]) + strings.ToLower(o.format[1:]))
	}
	for _, kind := range o.clusterScoped {
		spec.Outside = append(spec.Outside, v1.OutsideObject{Kind: kind})
	}
	warnings, err := catalog.Complete(ctx, t)
	streams.Warn(warnings...)
	return t, err
}

// publish stores a ClusterTemplate or a Platform, and returns the outcome as the end of a sentence.
func publish(ctx context.Context, admin *admincluster.Connector, o runtime.Object) (outcome string, err error) {
	conn, err := admin.Connect(ctx)
	if err != nil {
		return "", err
	}
	created, err := conn.Driver.Publish(ctx, o)
	if !created {
		return "is already published, unchanged", err
	}
	return "is published", err
}

// checkPublish returns the error that publish would. A dry run works without an admin cluster, so the lack of one is a note.
func checkPublish(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector, o runtime.Object) error {
	conn, err := admin.Connect(ctx)
	if err == nil {
		_, err = conn.Client.Mapper().Find(gvr.Platform)
	}
	if err == nil {
		err = conn.Driver.CheckPublish(ctx, o)
		if err == nil || problem.Is(err) {
			return err
		}
	}
	streams.Message("note: ", "whether the version is published already is not checked: "+err.Error())
	return ctx.Err()
}
