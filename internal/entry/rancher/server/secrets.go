package server

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// secretUse is one reference to a Secret. The option and the key are part of it, because they decide which data reaches the
// workload cluster: the data of variablesFrom stays in the admin cluster, while that of valuesFrom does not.
type secretUse struct{ option, name, key string }

func secretUses(record *v1.WorkloadCluster) (uses []secretUse) {
	for _, source := range record.Spec.VariablesFrom {
		uses = append(uses, secretUse{option: "variablesFrom", name: source.SecretRef.Name})
	}
	if record.Spec.Platform != nil {
		for _, source := range record.Spec.Platform.ValuesFrom {
			uses = append(uses, secretUse{option: "valuesFrom", name: source.SecretRef.Name, key: cmp.Or(source.SecretRef.Key, "values.yaml")})
		}
	}
	for _, secret := range record.Spec.ImagePullSecrets {
		uses = append(uses, secretUse{option: "imagePullSecrets", name: secret.Name})
	}
	return uses
}

// checkSecrets refuses a reference that the stored record lacks, unless the Secret is shared or Slipway made it for
// this cluster. The server may read every Secret in the namespace, and Rancher does not say who made an edit. For a new
// cluster, stored is empty.
func checkSecrets(ctx context.Context, admin *object.Client, record, stored *v1.WorkloadCluster) error {
	known, id := secretUses(stored), stored.Annotations[v1.IDAnnotation]
	var problems []error
	for _, use := range secretUses(record) {
		if slices.Contains(known, use) {
			continue
		}
		known = append(known, use)
		if len(validation.IsDNS1123Subdomain(use.name)) > 0 {
			// The text is not repeated, because the likely mistake is to give the secret itself.
			problems = append(problems, problem.Field(use.option, "has an entry that is not the name of a Secret; give names only"))
			continue
		}
		secret, err := admin.Find(ctx, object.NewRef(gvr.Secret, record.Namespace, use.name))
		if err != nil {
			return err
		}
		if secret != nil && (secret.GetLabels()[v1.SharedLabel] == "true" || id != "" && object.OwnedBy(secret, id)) {
			continue
		}
		// The message is the same for a missing and an unshared Secret, so users cannot learn which Secrets exist.
		problems = append(problems, problem.Field(use.option,
			`Secret %[1]s/%[2]s does not exist or is not shared; to let all of Rancher's users use it, `+
				`an administrator runs "kubectl -n %[1]s label secret %[2]s %[3]s=true"`,
			record.Namespace, use.name, v1.SharedLabel))
	}
	return errors.Join(problems...)
}
