package channel

import (
	"errors"
	"fmt"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/site"
	"slipway.dev/slipway/internal/reconcile/rollout"
)

// Validate returns the problems in a channel's spec that its CRD cannot find. It contacts no cluster.
func Validate(channel *v1.Channel) error {
	spec := &channel.Spec
	strategy := RolloutSpec(spec, &Attempt{Stages: spec.Strategy.Stages})
	problems := []error{rollout.ValidateStrategy("spec.strategy", &strategy), rollout.ValidateValues("spec.platform.values", spec.Versions().Values)}
	problems = append(problems, site.Validate(spec.Site))
	if Followed(channel) == (Key{Namespace: channel.Namespace, Name: channel.Name}) {
		problems = append(problems, problem.Field("spec.follows.channel", "a channel cannot follow itself"))
	}
	if spec.KubernetesVersion != "" && rollout.Kubernetes(spec.KubernetesVersion) == nil {
		problems = append(problems, problem.Field("spec.kubernetesVersion", "%q is not a full version, such as v1.34.3", spec.KubernetesVersion))
	}
	minors := map[uint]string{}
	for i, text := range spec.KubernetesVia {
		field := fmt.Sprintf("spec.kubernetesVia[%d]", i)
		switch via := rollout.Kubernetes(text); {
		case via == nil:
			problems = append(problems, problem.Field(field, "%q is not a full version, such as v1.33.5", text))
		case minors[via.Minor()] != "":
			problems = append(problems, problem.Field(field, "%s and %s are of one minor version; keep one", minors[via.Minor()], text))
		default:
			minors[via.Minor()] = text
		}
	}
	return errors.Join(problems...)
}
