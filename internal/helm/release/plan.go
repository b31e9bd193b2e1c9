package release

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/internal/kube/volumes"
	"slipway.dev/slipway/pkg/object"
)

// Plan says what Apply would change in the live objects, and writes nothing. A change to the release itself comes
// first, with the kind Release.
func (e *Engine) Plan(ctx context.Context, want Release) (changes []object.Change, err error) {
	if err := Validate(want.Spec); err != nil {
		return nil, err
	}
	err = e.with(ctx, e.cached, want, func(t target) error {
		conflicting, err := checkOwnership(ctx, t)
		if err != nil {
			return err
		}
		changes, err = planRelease(ctx, t)
		for _, hr := range conflicting {
			const note = "its release is taken over, not uninstalled"
			changes = append(changes, object.Change{Ref: object.RefOf(hr), Action: object.Delete, Note: note})
		}
		return err
	})
	return changes, err
}

// InstalledChart returns the name and version of the newest revision's chart, or empty strings if there is none.
func (e *Engine) InstalledChart(ctx context.Context, want Release) (name, version string, err error) {
	err = e.with(ctx, e.cached, want, func(t target) error {
		last, err := t.history.last()
		if last != nil {
			name, version = last.Chart.Name(), last.Chart.Metadata.Version
		}
		return err
	})
	return name, version, err
}

func planRelease(ctx context.Context, t target) ([]object.Change, error) {
	ref := object.Ref{APIVersion: "helm.sh/v1", Kind: "Release", Namespace: t.Spec.StorageNamespace, Name: t.Spec.ReleaseName}
	head := object.Change{Ref: ref, Action: object.Update}
	unchecked := func(why error) ([]object.Change, error) {
		head.Action, head.Note = object.Unchecked, redact.Sprintf(ctx, "it cannot be rendered yet: %v", why)
		return []object.Change{head}, nil
	}
	req, err := resolve(ctx, t)
	if errors.Is(err, errNoValues) {
		return unchecked(err)
	} else if err != nil {
		return nil, err
	}
	seen, err := observe(ctx, req)
	if err != nil {
		return nil, err
	}
	req.Chart = seen.chart
	if seen.upToDate() {
		changes, err := planDriftCorrection(ctx, req)
		switch {
		case !t.hasOwnerLabel():
			head.Note = "taken over as it is"
		case seen.untested:
			head.Note = "its tests run"
		case !seen.labelled:
			head.Note = "only its labels change"
		default:
			return changes, err
		}
		return append([]object.Change{head}, changes...), err
	}
	head.Action, head.Note, err = describeChange(req.target, seen)
	if err != nil {
		return nil, err
	}
	changes, err := planObjects(ctx, req)
	if early, ok := errors.AsType[*tooEarlyError](err); ok {
		return unchecked(early)
	}
	return append([]object.Change{head}, changes...), err
}

func describeChange(t target, seen observation) (object.Action, string, error) {
	to := t.Chart.Name + " " + t.Chart.Version
	last, err := t.history.last()
	if err != nil || !t.history.installed() {
		return object.Create, "install " + to, err
	}
	from := last.Chart.Name() + " " + last.Chart.Metadata.Version
	note := fmt.Sprintf("upgrade %s to %s", from, to)
	switch {
	case seen.moved:
		note = fmt.Sprintf("uninstall %s from namespace %s, then install %s in %s", from, last.Namespace, to, t.Spec.TargetNamespace)
	case seen.matches:
		note = fmt.Sprintf("try %s again: revision %d is %s", to, last.Version, seen.status)
	case from == to:
		note = "upgrade " + to + " with new values or content"
	}
	if !t.hasOwnerLabel() && t.options.Owner.Adopt {
		note = "taken over; " + note
	}
	return object.Update, note, nil
}

func planDriftCorrection(ctx context.Context, req request) (changes []object.Change, err error) {
	if !req.correctsDrift() {
		return nil, nil
	}
	diffs, err := detectDrift(ctx, req)
	if err != nil {
		return nil, err
	}
	for _, diff := range diffs.drifted() {
		c := object.Change{Ref: object.RefOf(diff.desired), Action: object.Update, Note: "drifted", Object: diff.live}
		switch {
		case diff.live == nil:
			c.Action = object.Create
			c = c.WithDiff(nil, diff.desired)
		case diff.dryRun != nil:
			c = c.WithDiff(diff.live, diff.dryRun)
		}
		changes = append(changes, c)
	}
	return changes, nil
}

// planObjects plans an install or an upgrade: the crds folder, then the rendered objects, then those that are pruned.
func planObjects(ctx context.Context, req request) ([]object.Change, error) {
	next, err := renderChange(ctx, req)
	if err != nil {
		return nil, err
	}
	if err := checkChange(ctx, req.target, next); err != nil {
		return nil, err
	}
	changes, err := tryAhead(ctx, req, next)
	if err != nil {
		return nil, err
	}
	dropped := next.dropped()
	pruned := make([]object.Change, len(dropped))
	err = forEach(dropped, func(i int, o *unstructured.Unstructured) error {
		live, err := req.cluster.find(ctx, o)
		pruned[i] = object.Change{Ref: object.RefOf(o), Action: object.Unchanged, Object: live}
		return errors.Join(err, planPrune(ctx, req.target, &pruned[i]))
	})
	for i, c := range changes {
		changes[i] = c.WithDiff(c.Before, c.After)
	}
	return slices.DeleteFunc(append(changes, pruned...), func(c object.Change) bool { return c.Action == object.Unchanged }), err
}

func planPrune(ctx context.Context, t target, c *object.Change) error {
	switch live := c.Object; {
	case live == nil:
	case t.options.protects(live) || hasKeepPolicy(live) || inOtherRelease(live, t.Spec.ReleaseName, t.Spec.TargetNamespace):
		c.Action, c.Note = object.Keep, "no longer in the chart"
	default:
		c.Action = object.Delete
		if t.options.DeleteVolumes {
			return volumes.NoteDelete(ctx, t.cluster.client, live)
		}
	}
	return nil
}
