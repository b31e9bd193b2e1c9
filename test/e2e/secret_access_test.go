package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	authorization "k8s.io/client-go/kubernetes/typed/authorization/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

// grantSecrets gives the team's member a verb on the named Secrets, or on all, and waits until that is in force.
func (f *fleet) grantSecrets(verb string, names ...string) {
	f.t.Helper()
	role, first := harness.Name("secrets"), ""
	if len(names) > 0 {
		first = names[0]
	}
	list, err := json.Marshal(append([]string{}, names...))
	require.NoError(f.t, err)
	f.push(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %s},
  rules: [{apiGroups: [""], resources: [secrets], verbs: [%s], resourceNames: %s}]}`, role, verb, list))
	f.push(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s},
  roleRef: {kind: Role, name: %[1]s}, subjects: [{kind: ServiceAccount, name: member, namespace: %[2]s}]}`, role, f.namespace))
	reviews := authorization.NewForConfigOrDie(harness.Admin(f.t)).SubjectAccessReviews()
	require.EventuallyWithT(f.t, func(c *assert.CollectT) {
		review, err := reviews.Create(f.t.Context(), &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + f.namespace + ":member",
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: f.namespace, Verb: verb, Resource: "secrets", Name: first},
		}}, metav1.CreateOptions{})
		require.NoError(c, err)
		assert.True(c, review.Status.Allowed)
	}, waitTimeout, 50*time.Millisecond)
}

// tryAs has the API server judge a user's forced apply, in a dry run.
func (f *fleet) tryAs(user *team, text string) error {
	o := f.parse(text)
	return user.admin.Do(f.t.Context(), object.RefOf(o), func(ctx context.Context, r dynamic.ResourceInterface) error {
		_, err := r.Apply(ctx, o.GetName(), o, metav1.ApplyOptions{FieldManager: "gitops", Force: true, DryRun: []string{metav1.DryRunAll}})
		return err
	})
}

// awaitDenial waits until an apply is refused with a message, since a new policy takes a moment to be in force.
func (f *fleet) awaitDenial(user *team, text, message string) {
	f.t.Helper()
	require.EventuallyWithT(f.t, func(c *assert.CollectT) {
		assert.ErrorContains(c, f.tryAs(user, text), message)
	}, time.Minute, 100*time.Millisecond)
}

func (f *fleet) share(secret string, value any) {
	f.t.Helper()
	f.merge(f.admin, object.NewRef(gvr.Secret, f.namespace, secret), map[string]any{"metadata": map[string]any{"labels": map[string]any{v1.SharedLabel: value}}})
}

func TestARecordNamesOnlySecretsThatItsAuthorMayRead(t *testing.T) {
	f := newFleet(t, 0)
	f.installOperator()
	author := f.asTeamMember()
	var granted, pullSecrets []string
	for i := range 17 {
		granted, pullSecrets = append(granted, fmt.Sprint("own-", i)), append(pullSecrets, fmt.Sprintf("{name: own-%d}", i))
	}
	f.grantSecrets("get", append(granted, "own", "own-kubeconfig", "own-slipway-agent")...)
	const made = "suspend: true, deletionPolicy: Orphan, template: {name: any, version: 1.0.0}, kubernetesVersion: v1.34.3, "

	for field, spec := range map[string]string{
		"spec.variablesFrom":             made + "variablesFrom: [{secretRef: {name: own-0}}, {secretRef: {name: %s}}]",
		"spec.platform.valuesFrom":       made + "platform: {name: any, version: 1.0.0, valuesFrom: [{secretRef: {name: %s}}]}",
		"spec.imagePullSecrets":          made + "imagePullSecrets: [{name: %s}]",
		"spec.existing.kubeconfigSecret": "existing: {kubeconfigSecret: {name: %s}}",
		"spec.existing.cluster":          "existing: {cluster: {name: %s}}",
	} {
		f.awaitDenial(author, recordYAML("a", spec, "admins"), field+" uses Secret "+f.namespace+"/admins")
		assert.NoError(t, f.tryAs(author, recordYAML("a", spec, "own")), field)
		assert.NoError(t, f.tryAs(author, recordYAML("a", spec+", sharedSecrets: [admins, admins-kubeconfig]", "admins")), field)
	}

	f.awaitDenial(author, recordYAML("a", "existing: {agent: {}}, sharedSecrets: [a-slipway-agent]"), "spec.existing.agent uses Secret "+f.namespace+"/a-slipway-agent")
	assert.NoError(t, f.tryAs(author, recordYAML("own", "existing: {agent: {}}")))

	t.Log("no position in a long list escapes the check")
	for n := range 16 {
		f.awaitDenial(author, recordYAML("a", made+"imagePullSecrets: [%s]", strings.Join(append(pullSecrets[:n:n], "{name: admins}"), ", ")), f.namespace+"/admins")
	}
	assert.NoError(t, f.tryAs(author, recordYAML("a", made+"imagePullSecrets: [%s]", strings.Join(pullSecrets[:16], ", "))))
	f.awaitDenial(author, recordYAML("a", made+"imagePullSecrets: [%s]", strings.Join(pullSecrets, ", ")), "add the rest in another edit")

	t.Log("plan refuses what apply does")
	for _, command := range []string{"plan", "apply"} {
		out := author.try(recordYAML("a", made+"imagePullSecrets: [{name: admins}]"), command, "-f", "-")
		assert.Equal(t, 2, out.code, out.stderr)
		assert.Contains(t, out.stderr, "spec.sharedSecrets")
	}

	t.Log("a stored reference goes on working, but cannot be turned to another use")
	stored := recordYAML("a", `suspend: true, deletionPolicy: Orphan, existing: {kubeconfigSecret: {name: admins}}, imagePullSecrets: [{name: listed}], sharedSecrets: [listed],
  platform: {name: any, version: 1.0.0, valuesFrom: [{secretRef: {name: admins, key: password}, targetPath: password}]}`)
	f.push(stored)
	assert.NoError(t, f.tryAs(author, strings.Replace(stored, "1.0.0", "2.0.0", 1)))
	for before, after := range map[string]string{
		"key: password":                    "key: token",
		"targetPath: password":             "targetPath: greeting",
		"kubeconfigSecret: {name: admins}": "kubeconfigSecret: {name: own}",
		"sharedSecrets: [listed]":          "sharedSecrets: []",
	} {
		assert.ErrorContains(t, f.tryAs(author, strings.Replace(stored, before, after, 1)), "may not read", after)
	}

	t.Log("a rollout's check reads a Secret only for someone who may read the kubeconfigs")
	check := func(apiVersion, kind string) string {
		return f.rolloutYAML("up", "2.0.0", fmt.Sprintf(`checks: [{name: c, object: {apiVersion: %s, kind: %s, namespace: a, name: b}, expression: "true"}]`, apiVersion, kind))
	}
	f.awaitDenial(author, check("v1", "Secret"), "check c reads a Secret")
	f.awaitDenial(author, check("/v1", "secret"), "check c reads a Secret")
	assert.NoError(t, f.tryAs(author, check("v1", "ConfigMap")))
	f.push(check("v1", "Secret"))
	assert.NoError(t, f.tryAs(author, strings.Replace(check("v1", "Secret"), "selector: {}", "selector: {}, paused: true", 1)))

	t.Log("only someone who may read a Secret may share it")
	f.grantSecrets("create")
	f.grantSecrets("patch")
	f.putSecret("admins", corev1.SecretTypeOpaque, nil)
	const shared = `{apiVersion: v1, kind: Secret, metadata: {name: %s, labels: {slipway.dev/shared: "true"}}}`
	f.awaitDenial(author, fmt.Sprintf(shared, "admins"), "only someone who may read the Secret")
	f.awaitDenial(author, fmt.Sprintf(shared, "new"), "only someone who may read the Secret")
	assert.NoError(t, f.tryAs(author, fmt.Sprintf(shared, "own")))
}

func TestASharedSecretIsUsedOnlyWhileItIsLabelled(t *testing.T) {
	f := newFleet(t, 1)
	f.publish("1.0.0", "2.0.0")
	f.putSecret("admins", corev1.SecretTypeOpaque, map[string]string{"token": "Canary-4h8s1x6w"})
	operator := f.startOperator()
	author, kubeconfig := f.asTeamMember(), f.servers[0].Name
	f.grantSecrets("get", "own")
	record := f.memberYAML(0, "", "valuesFrom: [{secretRef: {name: admins, key: token}, targetPath: greeting}]") + "  sharedSecrets: [admins, " + kubeconfig + "]\n"
	require.NoError(t, forceApply(t.Context(), author.admin, f.parse(record)))
	refuses := func(secret string) {
		t.Helper()
		await(t, f.admin, f.memberRef(0), fmt.Sprintf(`self.status.conditions.exists(c, c.type == 'Stalled' && c.message.contains('%s is in spec.sharedSecrets, but is not shared'))`, secret))
	}
	refuses(kubeconfig)
	f.share(kubeconfig, "true")
	refuses("admins")
	require.Empty(t, f.installed())
	f.share("admins", "true")
	f.awaitRunning(0, "1.0.0")

	t.Log("a check that cannot be evaluated does not quote the object")
	require.NoError(t, forceApply(t.Context(), author.admin, f.parse(f.rolloutYAML("up", "2.0.0",
		`checks: [{name: c, object: {apiVersion: v1, kind: ConfigMap, namespace: default, name: app-2.0.0}, expression: 'self.data[self.data.greeting] == ""'}]`))))
	rollout := f.awaitRollout("up", "it.clusters.exists(c, c.message.contains('check c on'))")
	assert.Contains(t, rollout.Status.Clusters[0].Message, "cannot be evaluated")
	assert.NotContains(t, fmt.Sprint(rollout.Status)+operator.logged(), "Canary")

	f.share("admins", nil)
	refuses("admins")
}

func TestClusterAPICredentialsAreNeverValuesOrVariables(t *testing.T) {
	f := newFleet(t, 1)
	f.publish("1.0.0")
	const secret = `{apiVersion: v1, kind: Secret, type: %s, metadata: {name: %s, labels: {slipway.dev/shared: "true", cluster.x-k8s.io/cluster-name: other}}, stringData: {value: credential}}`
	for _, c := range []struct {
		name, kind string
		refused    bool
	}{
		{"other-kubeconfig", "cluster.x-k8s.io/secret", true},
		{"other-bootstrap-data", "cluster.x-k8s.io/secret", true},
		{"other-ca", "Opaque", true},
		{"other-cloud", "Opaque", false},
	} {
		f.push(fmt.Sprintf(secret, c.kind, c.name))
		values := f.try(f.memberYAML(0, "", "valuesFrom: [{secretRef: {name: "+c.name+", key: value}, targetPath: greeting}]"), "plan", "-f", "-")
		variables := f.try(recordYAML("made", hostedSpec+", variablesFrom: [{secretRef: {name: %s}}]", c.name), "plan", "-f", "-")
		for _, out := range []outcome{values, variables} {
			assert.Equal(t, c.refused, out.code == 2, "%s: %s", c.name, out.stderr)
			assert.Equal(t, c.refused, strings.Contains(out.stderr, "never used as values or variables"), "%s: %s", c.name, out.stderr)
		}
	}
}
