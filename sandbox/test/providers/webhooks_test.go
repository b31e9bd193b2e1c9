//go:build linux

package providers

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"slipway.dev/slipway/test/harness"
)

const coreVersion = "cluster.x-k8s.io/v1beta2"

// classes has the ClusterClass of each template that has only a Cluster.
var classes = map[string]string{
	"azure/templates/cluster-template-topology.yaml":    "azure/templates/cluster-template-clusterclass.yaml",
	"oci/templates/cluster-template-cluster-class.yaml": "oci/templates/clusterclass-example.yaml",
	"vsphere/templates/cluster-template-topology.yaml":  "vsphere/templates/clusterclass-template.yaml",
}

// imagePatches put the variable IMAGE in each kind that has an image and no variable for it.
var imagePatches = map[string]string{
	"AWSMachineTemplate":    `spec: {template: {spec: {ami: {id: "${IMAGE}"}}}}`,
	"AWSMachinePool":        `spec: {awsLaunchTemplate: {ami: {id: "${IMAGE}"}}}`,
	"AWSManagedMachinePool": `spec: {amiVersion: "${IMAGE}"}`,
	"AzureMachineTemplate":  `spec: {template: {spec: {image: {id: "${IMAGE}", marketplace: null, computeGallery: null}}}}`,
	"AzureMachinePool":      `spec: {template: {image: {id: "${IMAGE}"}}}`,
}

var imageVariables = []string{"IMAGE", "OCI_IMAGE_ID", "OCI_MANAGED_NODE_IMAGE_ID", "VSPHERE_TEMPLATE"}

func TestEveryTemplatePassesItsProvidersWebhooks(t *testing.T) {
	corpus := filepath.Join(harness.Corpus(t), "providers")
	harness.InstallCRDs(t, harness.Admin(t), filepath.Join(corpus, "helm-addon", "crds"))
	for _, row := range strings.Split(strings.TrimSpace(read(t, corpus, "TEMPLATES.tsv")), "\n") {
		file, _, _ := strings.Cut(row, "\t")
		provider, _, _ := strings.Cut(file, "/")
		isClass := slices.Contains(slices.Collect(maps.Values(classes)), file)
		if programs[provider].module == "" || isClass {
			continue
		}
		t.Run(provider+"/"+strings.TrimSuffix(path.Base(file), ".yaml"), func(t *testing.T) {
			t.Parallel()
			install(t, provider)
			files := slices.DeleteFunc([]string{classes[file], file}, func(name string) bool { return name == "" })
			settings := parse(t, "{apiVersion: slipway.dev/v1alpha1, kind: ClusterTemplate, spec: {version: 1.0.0}}")
			settings.set(t, "spec.outside", "[{kind: AWSClusterRoleIdentity}, {kind: AWSClusterControllerIdentity}]")
			has := func(kind string) bool {
				return slices.ContainsFunc(files, func(name string) bool {
					return regexp.MustCompile(`(?m)^kind: ` + kind + `$`).MatchString(read(t, corpus, name))
				})
			}
			for kind, patch := range imagePatches {
				if has(kind) {
					settings.patch(kind, "IMAGE", patch)
				}
			}
			if has("OCIManagedMachinePool") {
				settings.patch("OCIManagedMachinePool", "", "spec: {nodePoolCyclingDetails: {isNodeCyclingEnabled: true}}")
			}
			if provider == "vsphere" && has("ClusterClass") { // It gives workers an empty list of files, which Cluster API 1.14 refuses.
				settings.set(t, "spec.patches", `[{target: {kind: ClusterClass}, json: "[{op: remove, path: /spec/patches/0/definitions/1}]"}]`)
			}
			if has("OCIManagedControlPlane") { // These templates leave a pool's size to an autoscaler.
				settings.patch("MachinePool", "", "metadata: {annotations: null}")
			}
			u := newTeam(t, harness.Namespace(t, harness.Admin(t)))
			u.addTemplate(settings, files...)
			u.changeEverything(u.namespace)
		})
	}
	t.Run("oci/built-in", func(t *testing.T) {
		t.Parallel()
		install(t, "oci")
		newTeam(t, harness.Namespace(t, harness.Admin(t))).changeEverything("oci")
	})
}

// changeEverything plans, applies and applies again a new cluster, a new size, a new image and an upgrade. No provider's
// controller sees the namespace, so it waits for no machine.
func (u team) changeEverything(name string) {
	var template struct {
		Spec struct {
			Variables []struct {
				Name     string
				Required bool
			}
			Workers []string
		}
	}
	require.NoError(u, json.Unmarshal([]byte(u.slipway("", "template", "show", name, "-o", "json")), &template))
	examples := parse(u.T, "%s", read(u.T, harness.Corpus(u), "providers", "example-vars.yaml"))
	record := parse(u.T, `{apiVersion: slipway.dev/v1alpha1, kind: WorkloadCluster, metadata: {name: shop},
  spec: {template: {name: %s, version: 1.0.0}, kubernetesVersion: v1.33.1}}`, name)
	var images []string
	for _, v := range template.Spec.Variables {
		// Cluster API refuses the empty key that is the default of Azure's template for Windows.
		if value := examples.get("all." + v.Name); value != nil && (v.Required || v.Name == "AZURE_SSH_PUBLIC_KEY" || v.Name == "OPENSHIFT_VERSION") {
			if strings.HasPrefix(v.Name, "OCI_") && strings.HasSuffix(v.Name, "_ID") {
				value = fmt.Sprint("ocid1.", value)
			}
			record.set(u.T, "spec.variables."+v.Name, "%q", value)
		}
		if slices.Contains(imageVariables, v.Name) {
			images = append(images, v.Name)
		}
	}
	pools := func(size int) {
		var all []string
		for i, worker := range template.Spec.Workers {
			all = append(all, fmt.Sprintf("{name: pool%d, from: %s, replicas: %d}", i, worker, size))
		}
		record.set(u.T, "spec.nodePools", "[%s]", strings.Join(all, ", "))
	}
	apply := func(planned string) {
		u.Helper()
		require.Regexp(u, planned, u.slipway(record.String(), "plan", "-f", "-"))
		u.slipway(record.String(), "apply", "-f", "-", "--no-wait")
	}
	pools(2)
	apply("added")
	u.Cleanup(func() { u.slipway("", "delete", "shop", "--yes", "--skip-cleanup", "--delete-volumes") })
	u.reportVersion()
	eventually(u.T, func(c *assert.CollectT) { // Cluster API makes those of a topology.
		assert.Len(c, append(u.list(coreVersion, "MachineDeployment"), u.list(coreVersion, "MachinePool")...), len(template.Spec.Workers),
			u.list(coreVersion, "Cluster")[0].Object["status"])
	})
	u.requireSettled(record, "--no-wait")

	if len(template.Spec.Workers) > 0 {
		pools(3)
		apply(`pool0.*scaled from 2 to 3`)
		u.requireSettled(record, "--no-wait")
	}
	for _, variable := range images {
		record.set(u.T, "spec.variables."+variable, "ocid1.another-image")
	}
	if len(images) > 0 {
		apply(`pool0.*3 machines replaced`)
		u.requireSettled(record, "--no-wait")
	}
	record.set(u.T, "spec.kubernetesVersion", "v1.34.3")
	if record.get("spec.variables.OPENSHIFT_VERSION") != nil {
		record.set(u.T, "spec.variables.OPENSHIFT_VERSION", "4.20.0")
	}
	apply(`\+.*version: v?(1\.34\.3|4\.20\.0)`)
	u.reportVersion()
	u.slipway(record.String(), "apply", "-f", "-", "--no-wait")
	u.requireSettled(record, "--no-wait")
}

// reportVersion says in the control plane's status that it runs the version of its spec.
func (u team) reportVersion() {
	u.Helper()
	eventually(u.T, func(c *assert.CollectT) {
		cluster := document(u.list(coreVersion, "Cluster")[0].Object)
		ref := "spec.controlPlaneRef."
		require.NotNil(c, cluster.get(ref+"kind"), cluster.get("status.conditions"))
		mapping, err := u.admin.RESTMapper().RESTMapping(schema.GroupKind{Group: cluster.get(ref + "apiGroup").(string), Kind: cluster.get(ref + "kind").(string)})
		require.NoError(c, err)
		var controlPlane unstructured.Unstructured
		controlPlane.SetGroupVersionKind(mapping.GroupVersionKind)
		require.NoError(c, u.admin.Get(u.Context(), client.ObjectKey{Name: cluster.get(ref + "name").(string)}, &controlPlane))
		patch := fmt.Appendf(nil, `{"status": {"version": %q, "ready": false}}`, document(controlPlane.Object).get("spec.version"))
		require.NoError(c, u.admin.Status().Patch(u.Context(), &controlPlane, client.RawPatch(types.MergePatchType, patch)))
	})
}

func TestTheExamplesPassTheirProvidersWebhooks(t *testing.T) {
	for name, file := range map[string]string{
		"aws": "aws/templates/cluster-template.yaml", "eks": "aws/templates/cluster-template-eks-managedmachinepool.yaml",
		"azure": "azure/templates/cluster-template.yaml", "vsphere": "vsphere/templates/cluster-template.yaml",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			install(t, path.Dir(path.Dir(file)))
			u := newTeam(t, harness.Namespace(t, harness.Admin(t)))
			u.addTemplate(example(t, "templates/"+name+".yaml"), file)
			u.putLogin("first")
			record := u.exampleRecord(name)
			u.slipway(record.String(), "apply", "-f", "-", "--no-wait")
			u.requireSettled(record, "--no-wait")

			t.Log("what runs can be imported, and adopted with no change to a machine")
			u.slipway("", "delete", "shop", "--yes", "--orphan")
			imported := u.slipway("", "import", "shop")
			assert.NotRegexp(t, `Machines\n|\n {4,}[-+]|\n  [-+] [^W]`, u.slipway(imported, "plan", "-f", "-"))
			u.slipway(imported, "apply", "-f", "-", "--no-wait")
			u.slipway("", "delete", "shop", "--yes", "--skip-cleanup", "--delete-volumes")
		})
	}
}

// exampleRecord returns an example's record for the team's template. It has no platform, since the charts are on the internet.
func (u team) exampleRecord(name string) document {
	record := example(u.T, "clouds/"+name+".yaml")
	record.set(u.T, "spec.template.name", "%s", u.namespace)
	delete(record["spec"].(map[string]any), "platform")
	return record
}
