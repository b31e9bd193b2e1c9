package capi

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/internal/admin/capi/render"
	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// holdsSecret reports whether a value from a Secret may have gone into a rendered object.
func holdsSecret(desired *Desired, o contract.Object) bool {
	return desired.Words != nil &&
		(o.GroupVersionKind() == gvr.Secret || render.HasSecretFields(o) || desired.Unmatched.Find(contract.LinkTo(o)) != nil)
}

// redactRefusal redacts the API server's refusal of an object that holds a secret, because it may quote the value.
func redactRefusal(desired *Desired, o contract.Object, err error) error {
	if !holdsSecret(desired, o) || !object.IsRefusal(err) {
		return err
	}
	return redact.Withhold(err, desired.Words)
}

// providersSeeSecret reports whether a value from a Secret is in an object that Cluster API or a provider reconciles, so
// that a condition may quote it. Credentials do not count: they go into Secrets, which those objects only name.
func providersSeeSecret(desired *Desired, objects contract.Set) bool {
	return slices.ContainsFunc(objects, func(o contract.Object) bool { return o.GroupVersionKind().Group != "" && holdsSecret(desired, o) })
}

// redactMessages returns a copy of a snapshot in which each condition's message is replaced by its reason, a summary that
// holds no secret, and where to read the whole. With nil words it returns s.
func redactMessages(s readiness.Snapshot, words *redact.Words) readiness.Snapshot {
	if words == nil {
		return s
	}
	for _, o := range []*contract.Object{&s.Cluster, &s.Infrastructure, &s.ControlPlane} {
		*o = redactStatus(*o, words)
	}
	for _, set := range []*contract.Set{&s.Deployments, &s.Pools, &s.Sets, &s.Machines} {
		*set = slices.Clone(*set)
		for i, o := range *set {
			(*set)[i] = redactStatus(o, words)
		}
	}
	s.Parts = maps.Clone(s.Parts)
	for link, o := range s.Parts {
		s.Parts[link] = redactStatus(o, words)
	}
	return s
}

func redactStatus(o contract.Object, words *redact.Words) contract.Object {
	if o == nil {
		return nil
	}
	o = o.DeepCopy()
	where := " (see the " + o.GetKind() + "'s status)"
	var walk func(value any)
	walk = func(value any) {
		switch v := value.(type) {
		case []any:
			for _, item := range v {
				walk(item)
			}
		case map[string]any:
			for key, field := range v {
				text, _ := field.(string)
				if text != "" && (key == "message" || key == "failureMessage") {
					reason, _ := v["reason"].(string)
					v[key] = strings.TrimSuffix(cmp.Or(reason, "failed")+": "+words.Summary(text), ": ") + where
				}
				walk(field)
			}
		}
	}
	walk(o.Object["status"])
	return o
}
