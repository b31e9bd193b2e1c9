package flux

import (
	"context"
	"regexp"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

var controllerNames = []string{helmController, sourceController}

// findControllers returns the Deployments of the two controllers. Unless both are in Namespace, it searches the cluster.
func (d *Delivery) findControllers(ctx context.Context) (found []*unstructured.Unstructured, err error) {
	for _, name := range controllerNames {
		live, err := d.client.Find(ctx, object.NewRef(gvr.Deployment, Namespace, name))
		if err != nil {
			return nil, err
		}
		if live != nil {
			found = append(found, live)
		}
	}
	if len(found) == len(controllerNames) {
		return found, nil
	}
	all, err := d.client.List(ctx, gvr.Deployment, "", "")
	return slices.DeleteFunc(all, func(o *unstructured.Unstructured) bool { return controllerIn(o) == "" }), err
}

// controllerIn names the Flux controller that a Deployment runs, or returns "". The Deployment's name is not enough,
// because other projects have a helm-controller too.
func controllerIn(deployment *unstructured.Unstructured) string {
	labels := deployment.GetLabels()
	isFlux := deployment.GetNamespace() == Namespace || labels["app.kubernetes.io/part-of"] == "flux"
	for _, name := range controllerNames {
		runsImage := slices.ContainsFunc(imagesOf(deployment), func(image string) bool { return strings.Contains(image, "fluxcd/"+name) })
		if runsImage || isFlux && (deployment.GetName() == name || labels["app.kubernetes.io/component"] == name) {
			return name
		}
	}
	return ""
}

func imagesOf(deployment *unstructured.Unstructured) (images []string) {
	containers, _, _ := unstructured.NestedSlice(deployment.Object, "spec", "template", "spec", "containers")
	for _, item := range containers {
		container, _ := item.(map[string]any)
		image, _ := container["image"].(string)
		images = append(images, image)
	}
	return images
}

// foreignControllers returns the controllers if something other than Install made any of them, and otherwise nil.
func (d *Delivery) foreignControllers(ctx context.Context) ([]*unstructured.Unstructured, error) {
	found, err := d.findControllers(ctx)
	if err != nil || !slices.ContainsFunc(found, func(o *unstructured.Unstructured) bool { return !d.owns(o) }) {
		return nil, err
	}
	if missing := missingController(found); missing != "" {
		return nil, problem.New("the cluster has its own Flux (%s) but no %s; add that to it, or use Direct delivery",
			object.RefOf(found[0]), missing)
	}
	return found, nil
}

// availableControllers returns the controllers if both exist and have an available pod, and otherwise nil.
func (d *Delivery) availableControllers(ctx context.Context) ([]*unstructured.Unstructured, error) {
	found, err := d.findControllers(ctx)
	if err != nil || missingController(found) != "" {
		return nil, err
	}
	for _, o := range found {
		if up, _, _ := available(o); !up {
			return nil, nil
		}
	}
	return found, nil
}

func missingController(found []*unstructured.Unstructured) string {
	for _, name := range controllerNames {
		if !slices.ContainsFunc(found, func(o *unstructured.Unstructured) bool { return controllerIn(o) == name }) {
			return name
		}
	}
	return ""
}

// available is the object.Check that a Deployment has an available pod.
func available(deployment *unstructured.Unstructured) (bool, string, error) {
	if deployment == nil {
		return object.Exists(deployment)
	}
	replicas, _, _ := unstructured.NestedInt64(deployment.Object, "status", "availableReplicas")
	return replicas > 0, "has no available pod", nil
}

// imageBefore16 matches the image of a helm-controller that is older than v1.6.0.
var imageBefore16 = regexp.MustCompile(`helm-controller:(v(0\.\d+|1\.[0-5])\.\d+)`)

// refuseIgnoredFields refuses the fields that the cluster's helm-controller is too old for, and would silently ignore.
func (d *Delivery) refuseIgnoredFields(ctx context.Context, r release.Release) error {
	field := "postRenderStrategy"
	if slices.ContainsFunc(r.Spec.ValuesFrom, func(from helmv2.ValuesReference) bool { return from.Literal }) {
		field = "literal in valuesFrom"
	} else if r.Spec.PostRenderStrategy == "" {
		return nil
	}
	controllers, err := d.foreignControllers(ctx)
	if err != nil {
		return err
	}
	if len(controllers) == 0 {
		controllers = d.options.Manifests
	}
	for _, o := range controllers {
		if old := imageBefore16.FindStringSubmatch(strings.Join(imagesOf(o), " ")); old != nil {
			return problem.New("helm-controller %s ignores %s; use Flux 2.9 or later, or Direct delivery",
				problem.Text(old[1]), problem.Text(field))
		}
	}
	return nil
}
