package release

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/ssa/jsondiff"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"slipway.dev/slipway/internal/base/drift"
	"slipway.dev/slipway/internal/kube/volumes"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// objectDiff compares one object of a release's manifest with the live object.
type objectDiff struct {
	desired *unstructured.Unstructured
	live    *unstructured.Unstructured // nil if it is absent.
	drifted bool
	// dryRun is the result of applying desired, or nil if no dry run was needed.
	dryRun *unstructured.Unstructured
	// writer repairs the drift, and removes the replacements as it does so.
	writer       writer
	replacements []fieldpath.Path
}

type objectDiffs []*objectDiff

func (all objectDiffs) drifted() objectDiffs {
	return slices.DeleteFunc(slices.Clone(all), func(diff *objectDiff) bool { return !diff.drifted })
}

// detectDrift reads each object of the newest revision once, and returns a diff for each. It makes a dry run only of
// those that fail matchesLocally. The request's values serve only to choose the subcharts for outdatedCRDs.
func detectDrift(ctx context.Context, req request) (objectDiffs, error) {
	last, err := req.history.last()
	if err != nil {
		return nil, err
	}
	objects, err := req.cluster.objectsOf(ctx, last)
	if err != nil {
		return nil, err
	}
	rules, err := compileIgnoreRules(req.Spec.DriftDetection.Ignore)
	if err != nil {
		return nil, err
	}
	crds, err := outdatedCRDs(ctx, req)
	if err != nil {
		return nil, err
	}
	// The server has accepted this manifest before, so its unknown fields are not drift.
	w := newWriter(req.target, method{serverSide: usesServerSideApply(helmv2.ServerSideApplyAuto, last), ignoreUnknownFields: true}, objects, objects)
	diffs := make(objectDiffs, len(objects))
	err = forEach(objects, func(i int, desired *unstructured.Unstructured) error {
		live, err := req.cluster.find(ctx, desired)
		diffs[i] = &objectDiff{desired: desired, live: live, writer: w}
		switch ignored := rules.pathsFor(desired); {
		case err != nil:
		case !req.Spec.DriftDetection.MustDetectChanges(), desired.GetName() == "", optsOut(desired), slices.Contains(ignored, ""):
		case live == nil:
			diffs[i].drifted = !hasJobTTL(desired)
		case optsOut(live):
		case isCRD(desired):
			err = compareCRD(ctx, req.target, diffs[i])
		case !inOtherRelease(live, last.Name, last.Namespace):
			err = compareObject(ctx, req.target, diffs[i], ignored)
		}
		return err
	})
	diffs = slices.Concat(crds, diffs)
	if err != nil || len(diffs.drifted()) > 0 {
		markSensitiveIfSubchartsReadSecrets(ctx, req.target, last)
	}
	return diffs, err
}

// optsOut reports whether an object has Flux's label or annotation that turns drift detection off.
func optsOut(o *unstructured.Unstructured) bool {
	key, off := helmv2.DriftDetectionMetadataKey, helmv2.DriftDetectionDisabledValue
	return o.GetAnnotations()[key] == off || o.GetLabels()[key] == off
}

// compareObject completes the diff of an object that exists. It gives diff.desired the live values at the ignored paths.
func compareObject(ctx context.Context, t target, diff *objectDiff, ignored []string) (err error) {
	// Scaling such a StatefulSet back down would delete its pods' claims.
	if volumes.DeletedByScaling(diff.desired) && !t.options.DeleteVolumes {
		ignored = append(ignored, ReplicasPath)
	}
	for _, path := range ignored {
		copyPath(diff.desired.Object, diff.live.Object, path)
	}
	if matchesLocally(diff.desired, diff.live) {
		return nil
	}
	sent, err := diff.writer.toSend(ctx, diff.desired, diff.live)
	if err != nil || matchesLocally(sent, diff.live) {
		return err
	}
	try := func(replacements []fieldpath.Path) error {
		result, err := diff.writer.trying().write(ctx, diff.desired, diff.live, replacements...)
		if err == nil {
			diff.dryRun, diff.replacements = result, replacements
		}
		return err
	}
	certain, possible := findReplacements(sent, diff.live)
	err = try(certain)
	// Someone else's field is removed only if the server refuses the repair without that.
	if object.IsRefusal(err) && len(possible) > 0 && try(slices.Concat(certain, possible)) == nil {
		err = nil
		for _, path := range possible {
			_ = try(slices.DeleteFunc(slices.Clone(diff.replacements), path.Equals))
		}
	}
	if err != nil && !object.IsRefusal(err) {
		return err
	}
	// A refusal, such as of a change to an immutable field, counts as drift. The correction then fails with the reason.
	diff.drifted = err != nil || !sameContent(diff.dryRun, diff.live)
	return nil
}

// matchesLocally reports whether live has every field that desired sets. False means only that a dry run must decide.
func matchesLocally(desired, live *unstructured.Unstructured) bool {
	if desired.GroupVersionKind() == gvr.Secret {
		desired = desired.DeepCopy()
		_ = object.FoldStringData(desired) // The dry run reports what is wrong with it.
	}
	return covers(drift.Content(live), drift.Content(desired), "")
}

func sameContent(a, b *unstructured.Unstructured) bool {
	return reflect.DeepEqual(drift.Content(a), drift.Content(b))
}

// covers reports whether have contains want. An empty value in want matches anything, because charts leave such fields
// for controllers to fill, as with a CA bundle or an aggregated role's rules.
func covers(have, want any, field string) bool {
	switch want := want.(type) {
	case nil:
		return true
	case map[string]any:
		have, _ := have.(map[string]any)
		if whole := field == "selector" || field == "nodeSelector"; whole && len(want) > 0 && len(have) > len(want) {
			return false
		}
		for key, value := range want {
			inner := key
			if field == "limits" || field == "requests" {
				inner = "quantity"
			}
			if !covers(have[key], value, inner) {
				return false
			}
		}
		return true
	case []any:
		have, _ := have.([]any)
		if len(want) > 0 && len(have) != len(want) {
			return false
		}
		for i := range want {
			if !covers(have[i], want[i], "") {
				return false
			}
		}
		return true
	default:
		omitted := have == nil && reflect.ValueOf(want).IsZero()
		return want == "" || omitted || reflect.DeepEqual(have, want) || field == "quantity" && sameQuantity(have, want)
	}
}

func sameQuantity(a, b any) bool {
	x, errX := resource.ParseQuantity(fmt.Sprint(a))
	y, errY := resource.ParseQuantity(fmt.Sprint(b))
	return errX == nil && errY == nil && x.Cmp(y) == 0
}

// ignoreRules are a spec's driftDetection.ignore.
type ignoreRules []ignoreRule

type ignoreRule struct {
	target *jsondiff.SelectorRegex // nil for every object
	paths  []string
}

func compileIgnoreRules(rules []helmv2.IgnoreRule) (compiled ignoreRules, err error) {
	for _, rule := range rules {
		next := ignoreRule{paths: rule.Paths}
		for _, path := range rule.Paths {
			if path != "" && path[0] != '/' {
				return nil, fmt.Errorf("%q is not a JSON pointer such as /spec/replicas", path)
			}
		}
		if t := rule.Target; t != nil {
			next.target, err = jsondiff.NewSelectorRegex(&jsondiff.Selector{
				Group: t.Group, Version: t.Version, Kind: t.Kind, Namespace: t.Namespace, Name: t.Name,
				LabelSelector: t.LabelSelector, AnnotationSelector: t.AnnotationSelector,
			})
			if err != nil {
				return nil, err
			}
		}
		compiled = append(compiled, next)
	}
	return compiled, nil
}

// pathsFor returns the JSON pointers to ignore in o. The empty pointer stands for the whole object.
func (rules ignoreRules) pathsFor(o *unstructured.Unstructured) (paths []string) {
	for _, rule := range rules {
		if rule.target == nil || rule.target.MatchUnstructured(o) {
			paths = append(paths, rule.paths...)
		}
	}
	return paths
}

// copyPath gives desired the live value at a JSON pointer. Leaving the field out instead would make the next apply
// remove it.
func copyPath(desired, live any, pointer string) {
	token, rest, deeper := strings.Cut(pointer[1:], "/")
	token = strings.NewReplacer("~1", "/", "~0", "~").Replace(token)
	switch desired := desired.(type) {
	case map[string]any:
		live, _ := live.(map[string]any)
		value, present := live[token]
		switch _, wanted := desired[token]; {
		case !wanted:
		case deeper:
			copyPath(desired[token], value, "/"+rest)
		case present:
			desired[token] = value
		default:
			delete(desired, token)
		}
	case []any:
		live, _ := live.([]any)
		i, err := strconv.Atoi(token)
		switch {
		case err != nil || i < 0 || i >= min(len(desired), len(live)):
		case deeper:
			copyPath(desired[i], live[i], "/"+rest)
		default:
			desired[i] = live[i]
		}
	}
}
