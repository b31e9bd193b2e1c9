package release

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/pkg/object"
)

// dryRunTimeout keeps a webhook that is down from stopping the upgrade that would mend it.
const dryRunTimeout = 10 * time.Second

// trial dry-runs one install or upgrade.
type trial struct {
	req    request
	next   change
	writer writer
	// mayPassLater is Release.MayPassLater, or nil if no other step comes before the write.
	mayPassLater func(object.Ref, error) bool
	// firstInstall says that the release has no objects yet, and that the caller wants no changes back, only a refusal.
	firstInstall bool
	// newCRDs are the CRDs that the change creates or updates.
	newCRDs []*unstructured.Unstructured
}

// tryNow dry-runs a change that is about to be made, and refuses one that would fail partway.
func tryNow(ctx context.Context, req request, next change) error {
	_, err := trial{req: req, next: next, firstInstall: len(next.had) == 0}.run(ctx)
	return err
}

// tryAhead dry-runs a change that other steps may precede. It returns what the change does to each CRD and object, with no Diff.
func tryAhead(ctx context.Context, req request, next change) ([]object.Change, error) {
	return trial{req: req, next: next, mayPassLater: req.MayPassLater}.run(ctx)
}

func (t trial) run(ctx context.Context) ([]object.Change, error) {
	req, next := t.req, t.next
	t.writer = next.writer(req.target).trying()
	policy := req.crdPolicy()
	folder, err := chartCRDs(ctx, req, policy)
	if err != nil {
		return nil, err
	}
	objects := slices.Concat(folder, next.wanted)
	changes := make([]object.Change, len(objects))
	// The CRDs go first, because they decide how their custom resources are tried.
	for _, crds := range []bool{true, false} {
		err := forEach(objects, func(i int, o *unstructured.Unstructured) (err error) {
			switch {
			case isCRD(o) != crds:
			case i < len(folder):
				changes[i], err = t.crd(ctx, crdWriter(req.target).trying(), o, policy == helmv2.CreateReplace)
			case crds:
				changes[i], err = t.crd(ctx, t.writer, o, true)
			default:
				changes[i], err = t.object(ctx, o)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		for i, o := range objects {
			if crds && isCRD(o) && changes[i].Writes() {
				t.newCRDs = append(t.newCRDs, o)
			}
		}
	}
	return changes, t.hooks(ctx)
}

func (t trial) crd(ctx context.Context, w writer, o *unstructured.Unstructured, replace bool) (object.Change, error) {
	live, err := t.req.cluster.find(ctx, o)
	c := object.Change{Ref: object.RefOf(o), Action: object.Unchanged, Object: live}
	if err != nil || live != nil && !replace {
		return c, err
	}
	why, err := reasonToKeepCRD(ctx, t.req.target, o, live)
	if why != "" && !sameSchema(o, live) {
		c.Action, c.Note = object.Keep, why
	}
	if why != "" || err != nil {
		return c, err
	}
	o = o.DeepCopy()
	copyChartAnnotation(o, live)
	return t.dryRun(ctx, w, o, live)
}

func (t trial) object(ctx context.Context, o *unstructured.Unstructured) (object.Change, error) {
	if err := t.checkAgainstNewCRD(o); err != nil {
		return object.Change{}, err
	}
	// A server-side apply is the same request whether or not the object exists, so only a refusal needs the live object.
	if t.firstInstall && t.writer.serverSide {
		if change, err := t.dryRun(ctx, t.writer, o, nil); err == nil {
			return change, nil
		}
	}
	live, err := t.req.cluster.find(ctx, o)
	if err != nil {
		return object.Change{}, err
	}
	return t.dryRun(ctx, t.writer, o, live)
}

func (t trial) dryRun(ctx context.Context, w writer, o, live *unstructured.Unstructured) (object.Change, error) {
	c := object.Change{Ref: object.RefOf(o), Action: object.Unchanged, Object: live}
	limited, cancel := context.WithTimeout(ctx, dryRunTimeout)
	defer cancel()
	var result *unstructured.Unstructured
	write := func() (err error) {
		result, err = w.write(limited, o, live)
		return err
	}
	var err error
	// Just before the real write, an earlier step may have upgraded the object's CRD.
	if t.mayPassLater == nil && t.newCRDOf(o) == nil {
		err = RetryUnknownField(limited, o, write)
	} else {
		err = write()
	}
	switch {
	case err == nil && live == nil:
		c.Action, c.After = object.Create, o
	case err == nil && !sameContent(live, result):
		c.Action, c.Before, c.After = object.Update, live, result
	case err == nil:
	case object.IsAbsent(err):
		c.Action, c.Note, c.After = object.Unchecked, "its namespace or CRD is yet to come", o
	case ctx.Err() != nil:
		return c, err
	case t.isFinal(o, err):
		return c, object.Refusal(err)
	default:
		c.Action, c.Note = object.Unchecked, redact.Sprintf(ctx, "the server does not take it yet: %v", err)
	}
	return c, nil
}

// isFinal reports whether the real write would fail as its dry run did. A failure that is no refusal may end once a webhook,
// a quota or a Role of the same release is there.
func (t trial) isFinal(o *unstructured.Unstructured, err error) bool {
	switch {
	case !object.IsRefusal(err) && !problem.Is(err):
		return false
	case t.newCRDOf(o) != nil, strings.Contains(err.Error(), "already allocated"): // Another Service may give up the port first.
		return false
	case (len(object.ImmutableFields(err)) > 0 || object.IsDenial(err) || !isBuiltIn(o)) && t.runsProgramFirst():
		return false
	case len(object.ImmutableFields(err)) > 0 && t.next.moved:
		return false
	}
	return t.mayPassLater == nil || !t.mayPassLater(object.RefOf(o), object.Refusal(err))
}

// runsProgramFirst reports whether a hook runs a pod, or applies a CRD, before the objects are written. Charts use such
// hooks to delete an immutable object, and to upgrade CRDs.
func (t trial) runsProgramFirst() bool {
	return slices.ContainsFunc(t.next.hooks(t.req.Release, helmrelease.HookPreInstall, helmrelease.HookPreUpgrade), func(h *helmrelease.Hook) bool {
		return h.Kind == "Job" || h.Kind == "Pod" || h.Kind == "CustomResourceDefinition"
	})
}

// hooks tries the hooks that run after the objects have changed. Helm deletes a hook before it creates it again, so each is
// tried as a new object.
func (t trial) hooks(ctx context.Context) error {
	w := t.writer
	w.serverSide = false
	return forEach(t.next.hooks(t.req.Release, helmrelease.HookPostInstall, helmrelease.HookPostUpgrade), func(_ int, h *helmrelease.Hook) error {
		objects, err := t.req.cluster.objectsOfHook(ctx, t.next.revision, h)
		for _, o := range objects {
			// A webhook may accept the hook only once the release is deployed. The server validates before it finds that one exists.
			limited, cancel := context.WithTimeout(ctx, dryRunTimeout)
			_, failure := w.write(limited, o, nil)
			cancel()
			if isBuiltIn(o) && object.IsRefusal(failure) && !object.IsDenial(failure) {
				err = errors.Join(err, object.Refusal(failure))
			}
		}
		return err
	})
}

func (t trial) newCRDOf(o *unstructured.Unstructured) *unstructured.Unstructured {
	for _, crd := range t.newCRDs {
		group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
		kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
		if group == o.GroupVersionKind().Group && kind == o.GetKind() {
			return crd
		}
	}
	return nil
}

// checkAgainstNewCRD refuses the fields of a custom resource that its new CRD lacks. The server knows only the old CRD. The
// schema's other rules are not checked, because a webhook may change the object before they apply.
func (t trial) checkAgainstNewCRD(o *unstructured.Unstructured) error {
	manifest := t.newCRDOf(o)
	var crd apiextensionsv1.CustomResourceDefinition
	if manifest == nil || t.writer.ignoreUnknownFields && !t.writer.serverSide || object.Into(manifest, &crd) != nil {
		return nil
	}
	for _, version := range crd.Spec.Versions {
		if version.Name != o.GroupVersionKind().Version || version.Schema == nil {
			continue
		}
		var props apiextensions.JSONSchemaProps
		if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(version.Schema.OpenAPIV3Schema, &props, nil); err != nil {
			return err
		}
		structural, err := schema.NewStructural(&props)
		if err != nil {
			return err
		}
		unknown := pruning.PruneWithOptions(o.DeepCopy().Object, structural, true, schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
		if len(unknown) > 0 {
			return problem.New("%s was refused: %s: unknown field in the chart's own CRD", object.RefOf(o), strings.Join(unknown, ", "))
		}
	}
	return nil
}

// checkSize refuses a revision that Helm could not store.
func checkSize(revision *helmrelease.Release) error {
	// Compression is slow, and base64 makes its result at most a third larger.
	if plain, _ := json.Marshal(revision); len(plain) < corev1.MaxSecretSize/2 {
		return nil
	}
	secret, err := encodeRevision("", revision, "createdAt")
	if err != nil {
		return err
	}
	if size := len(secret.Data["release"]); size > corev1.MaxSecretSize {
		return problem.New("the release, at %.2f MiB compressed, is over the limit of 1 MiB for Helm's Secret; "+
			"list the files that no template reads in the chart's .helmignore, or split the chart", float64(size)/(1<<20))
	}
	return nil
}
