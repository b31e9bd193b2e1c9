package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	core "k8s.io/client-go/kubernetes/typed/core/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/catalog"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return listener.Addr().String()
}

// scrape returns a page of an operator's, whose certificate is self-signed.
func scrape(t require.TestingT, url, token string) (int, string) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	require.NoError(t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	response, err := client.Do(request)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(body)
}

func TestTheOperatorFollowsARecordsInputs(t *testing.T) {
	f := newFleet(t, 1)
	metrics := freeAddress(t)
	operator := f.startOperator("--metrics-address", metrics)
	// counted sums the series of a metric that have the given label.
	counted := func(name, label string) (sum float64) {
		_, page := scrape(t, "http://"+metrics+"/metrics", "")
		for _, match := range regexp.MustCompile(`(?m)^`+name+`\{.*`+label+`.*\} (.*)`).FindAllStringSubmatch(page, -1) {
			value, err := strconv.ParseFloat(match[1], 64)
			require.NoError(t, err)
			sum += value
		}
		return sum
	}
	const clusterController = `controller="workloadcluster"`
	stalledOn := func(text string) {
		t.Helper()
		await(t, f.admin, f.memberRef(0), fmt.Sprintf("self.status.conditions.exists(c, c.type == 'Stalled' && c.message.contains(%q))", text))
	}
	greet := func(greeting string) {
		f.putSecret("values", corev1.SecretTypeOpaque, map[string]string{"values.yaml": "greeting: " + greeting})
	}
	runs := func() (n int) {
		for _, write := range harness.Writes(t, "", "") {
			if write.Verb == "delete" && write.Resource == "leases" && strings.Contains(write.Name, f.namespace) {
				n++
			}
		}
		return n
	}

	f.push(f.memberYAML(0, "", "valuesFrom: [{secretRef: {name: values}}]"))
	stalledOn(f.platform.Name)
	require.Never(t, func() bool { return runs() > 1 }, 3*time.Second, time.Second, "bad input must not be tried again")
	for _, name := range []string{
		"controller_runtime_reconcile_total", "controller_runtime_terminal_reconcile_errors_total", "workqueue_adds_total",
	} {
		require.EqualValues(t, 1, counted(name, clusterController), name)
	}
	require.Equal(t, 1, strings.Count(operator.logged(), "terminal error"), "the error must be logged once")
	require.Regexp(t, `"cluster":"`+f.namespace+`/c00".*terminal error`, operator.logged())
	f.publish("1.0.0")
	stalledOn("values")
	greet("hello")
	await(t, f.clients[0], appRef("1.0.0"), "self.data.greeting == 'hello'")
	greet("goodbye")
	await(t, f.clients[0], appRef("1.0.0"), "self.data.greeting == 'goodbye'")

	f.push(f.memberYAML(0, "breaks: 1.0.0", "valuesFrom: [{secretRef: {name: values}}]"))
	await(t, f.admin, f.memberRef(0), hasReason(v1.ConditionReady, v1.ReasonFailed))
	failed := runs()
	require.Eventually(t, func() bool { return runs() > failed+1 }, waitTimeout, time.Second, "a failure must be tried again")
	f.push(f.memberYAML(0, "", "valuesFrom: [{secretRef: {name: values}}]"))
	f.awaitRunning(0, "1.0.0")

	restart := f.stopAPI(0)
	await(t, f.admin, f.memberRef(0), hasReason(v1.ConditionReady, v1.ReasonUnreachable))
	restart()
	f.awaitRunning(0, "1.0.0")

	require.EventuallyWithT(t, func(t *assert.CollectT) {
		runs := func(result string) float64 { return counted("slipway_runs_total", `result="`+result+`"`) }
		terminal := counted("controller_runtime_terminal_reconcile_errors_total", clusterController)
		require.Equal(t, runs("Invalid"), terminal)
		require.Equal(t, runs("Failed"), counted("controller_runtime_reconcile_errors_total", clusterController)-terminal)
		require.Equal(t, runs("Succeeded"), counted("controller_runtime_reconcile_total", clusterController+`,result="requeue_after"`))
		// One reconcile waited 2 s for a step that never got ready.
		require.Greater(t, counted("controller_runtime_reconcile_time_seconds_sum", clusterController), 2.0)
	}, waitTimeout, 100*time.Millisecond)
}

func TestTheOperatorRepairsDriftAndReportsOnItself(t *testing.T) {
	f := newFleet(t, 1)
	f.publish("1.0.0", "2.0.0")
	f.push(f.memberYAML(0, "", ""))
	metrics, health := freeAddress(t), freeAddress(t)
	operator := f.startOperator("--drift-interval=1s", "--metrics-address", metrics, "--metrics-auth", "--health-address", health)
	f.awaitRunning(0, "1.0.0")
	f.merge(f.clients[0], appRef("1.0.0"), map[string]any{"data": map[string]any{"works": "false"}})
	await(t, f.clients[0], appRef("1.0.0"), "self.data.works == 'true'")
	f.push(f.rolloutYAML("up", "2.0.0", "stages: [{name: all}]"))
	f.awaitPhase("up", v1.RolloutSucceeded)

	code, _ := scrape(t, "http://"+health+"/readyz", "")
	require.Equal(t, http.StatusOK, code)
	code, _ = scrape(t, "https://"+metrics+"/metrics", "")
	require.Equal(t, http.StatusUnauthorized, code)
	code, _ = scrape(t, "https://"+metrics+"/metrics", f.asTeamMember().admin.Config().BearerToken)
	require.Equal(t, http.StatusForbidden, code)

	f.push(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: scraper}}`)
	f.push(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %s-scraper},
  roleRef: {kind: ClusterRole, name: slipway-metrics-reader}, subjects: [{kind: ServiceAccount, name: scraper, namespace: %[1]s}]}`, f.namespace))
	scraper, _ := f.signIn(f.namespace, "scraper")
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		_, page := scrape(t, "https://"+metrics+"/metrics", scraper.BearerToken)
		require.Regexp(t, `slipway_clusters\{kubernetes="v1.*",platform="`+f.platform.Name+`",platform_version="2.0.0",state="Ready"\} 1`, page)
		require.Contains(t, page, `slipway_rollout_clusters{namespace="`+f.namespace+`",rollout="up",state="done"} 1`)
		require.Contains(t, page, `slipway_step_duration_seconds_count{state="Ready",step="app"}`)
	}, time.Minute, time.Second)

	events, err := f.admin.List(t.Context(), gvr.Event, f.namespace, "")
	require.NoError(t, err)
	var told []string
	for _, event := range events {
		kind, _, _ := unstructured.NestedString(event.Object, "involvedObject", "kind")
		told = append(told, fmt.Sprint(kind, " ", event.Object["reason"]))
	}
	require.Subset(t, told, []string{"WorkloadCluster Succeeded", "Rollout Progressing", "Rollout Succeeded"})
	require.Contains(t, operator.logged(), `"cluster":"`+f.namespace+`/c00"`)

	// Slipway's namespace enforces the restricted level of Pod Security.
	var deployment appsv1.Deployment
	require.NoError(t, f.admin.GetInto(t.Context(), object.NewRef(gvr.Deployment, v1.SystemNamespace, "slipway-operator"), &deployment))
	pods, dryRun := core.NewForConfigOrDie(harness.Admin(t)).Pods(v1.SystemNamespace), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "operator"}, Spec: deployment.Spec.Template.Spec}
	_, err = pods.Create(t.Context(), pod, dryRun)
	require.NoError(t, err)
	pod.Spec.SecurityContext = nil
	_, err = pods.Create(t.Context(), pod, dryRun)
	require.ErrorContains(t, err, "restricted")
}

func TestTheOperatorMakesAClusterAndRollsOutKubernetesWithItsPlatform(t *testing.T) {
	f := newFleet(t, 0)
	f.startOperator()
	f.publishFiles("1.0.0", fixture.Files{"platform.yaml": `kubernetes: "< 1.34"`})
	f.publishFiles("2.0.0", fixture.Files{"platform.yaml": `kubernetes: ">= 1.33"`})
	f.publishFiles("3.0.0", fixture.Files{"platform.yaml": `kubernetes: ">= 1.34"`})
	template := harness.Name("template")
	f.push(fmt.Sprintf(`
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: c00, labels: {slipway.dev/shard: %s, needs-network: pods}}
spec:
  template: {name: %s, version: 1.0.0}
  kubernetesVersion: v1.33.5
  platform: {name: %s, version: 1.0.0, delivery: Direct}
  register: [ClusterProfile]
  deletionPolicy: Delete
`, f.shard, template, f.platform.Name))
	await(t, f.admin, f.memberRef(0), hasReason(v1.ConditionStalled, v1.ReasonInvalid))
	f.publishHostedTemplate(template, "1.0.0", "v1.33")
	f.publishHostedTemplate(template, "1.1.0", "v1.33", "v1.34")
	f.awaitRunning(0, "1.0.0")

	start := func(flags string) outcome {
		return f.try("", append([]string{"rollout", "start", "up", "--soak=0s", "--shard", f.shard}, strings.Fields(flags)...)...)
	}
	both := fmt.Sprintf("--template %s@1.1.0 --platform %s", template, f.platform.Name)
	for flags, want := range map[string]string{
		"--kubernetes-version v1.34.3 --platform " + f.platform.Name + "@2.0.0": "IMAGE",
		"--kubernetes-version v1.35.0 " + both + "@2.0.0":                       "roll out v1.34 first",
		"--kubernetes-version v1.34.3 " + both + "@3.0.0":                       "neither can go first",
	} {
		out := start(flags)
		require.Equal(t, 2, out.code, out.stderr)
		require.Contains(t, out.stderr, want)
	}
	out := start("--kubernetes-version v1.34.3 " + both + "@2.0.0")
	require.Zero(t, out.code, out.stderr)
	require.Equal(t, v1.Versions{Platform: new(f.platform.Ref("2.0.0")), KubernetesVersion: "v1.34.3", Template: &v1.VersionedRef{Name: template, Version: "1.1.0"}},
		f.record("c00").Status.Running)

	f.slipway("rollout", "abort", "up", "--rollback")
	require.Contains(t, f.awaitPhase("up", v1.RolloutAborted).Status.Message, "Kubernetes cannot be downgraded")

	cluster := object.Ref{APIVersion: "cluster.x-k8s.io/v1beta2", Kind: "Cluster", Namespace: f.namespace, Name: "c00"}
	f.merge(f.admin, cluster, map[string]any{"spec": map[string]any{"paused": true}})
	await(t, f.admin, f.memberRef(0), hasReason(v1.ConditionReady, v1.ReasonSuspended))
	f.merge(f.admin, cluster, map[string]any{"spec": map[string]any{"paused": nil}})
	f.awaitRunning(0, "2.0.0")
}

// publishHostedTemplate publishes local-hosted with a machine image for only the given versions of Kubernetes.
func (f *fleet) publishHostedTemplate(name, version string, kubernetes ...string) {
	builtin, err := catalog.Builtin(f.t.Context())
	require.NoError(f.t, err)
	for _, template := range builtin {
		if template.Spec.Name != "local-hosted" {
			continue
		}
		template.Spec.VersionedRef = v1.VersionedRef{Name: name, Version: version}
		template.Name, template.Spec.PerVersion = template.Spec.ObjectName(), map[string]map[string]string{}
		for i, variable := range template.Spec.Variables {
			if variable.Name == "IMAGE" {
				template.Spec.Variables[i].Default, template.Spec.Variables[i].Required = nil, true
			}
		}
		for _, minor := range kubernetes {
			template.Spec.PerVersion[minor] = map[string]string{"IMAGE": "linux-" + minor}
		}
		o, err := object.From(template)
		require.NoError(f.t, err)
		require.NoError(f.t, forceApply(f.t.Context(), f.admin, o))
	}
}

func TestATeamCannotReachAnotherNamespace(t *testing.T) {
	theirs := newFleet(t, 1)
	theirs.publish("1.0.0", "2.0.0")
	theirs.putSecret("values", corev1.SecretTypeOpaque, map[string]string{"values.yaml": "greeting: their-password"})
	theirs.startAtV1()
	ours := &fleet{team: newTeam(t), shard: theirs.shard, platform: theirs.platform, servers: theirs.servers}
	member := ours.asTeamMember()
	ours.grantSecrets("get")
	write := func(text string) error { return forceApply(t.Context(), member.admin, ours.parse(text)) }
	stalls := func(name, metadata, spec, want string) {
		t.Helper()
		require.NoError(t, write(fmt.Sprintf(`{apiVersion: slipway.dev/v1alpha1, kind: WorkloadCluster, metadata: {name: %s, labels: {slipway.dev/shard: %s}, %s},
  spec: {deletionPolicy: Delete, platform: {name: %s, version: 2.0.0, delivery: Direct, valuesFrom: [{secretRef: {name: values}}]}, %s}}`, name, ours.shard, metadata, ours.platform.Name, spec)))
		await(t, ours.admin, object.NewRef(gvr.WorkloadCluster, ours.namespace, name), hasReason(v1.ConditionStalled, v1.ReasonInvalid))
		status := fmt.Sprint(ours.record(name).Status)
		require.Regexp(t, want, status)
		require.NotContains(t, status, "their-password")
	}
	secret := theirs.servers[0].Name
	stalls("same-names", "", "existing: {kubeconfigSecret: {name: "+secret+"}}", regexp.QuoteMeta(ours.namespace+"/"+secret)+" does not exist")
	stalls("their-id", "annotations: {slipway.dev/id: "+theirs.record("c00").Annotations[v1.IDAnnotation]+"}", "existing: {kubeconfigSecret: {name: "+secret+"}}", "is missing")
	stalls("admin", "", "existing: {adminCluster: true}", "only a record in the namespace slipway-system")
	stalls("a-path", "", "existing: {kubeconfigSecret: {name: "+theirs.namespace+"/"+secret+"}}", "kubeconfigSecret|may not contain")

	// A rollout that selects everything still sees only its own namespace.
	plan := member.try("", "rollout", "plan", "--platform", ours.platform.Name+"@2.0.0")
	require.Contains(t, plan.stdout, ours.namespace+"/admin", plan.stderr)
	// The plan says why a-path is not ready, and so repeats the name that the team wrote there.
	require.NotContains(t, strings.ReplaceAll(plan.stdout, theirs.namespace+"/"+secret, ""), theirs.namespace)
	require.NoError(t, write(strings.Replace(ours.rolloutYAML("up", "2.0.0", ""), "selector: {}", "selector: {matchLabels: {owner: them}}", 1)))
	theirs.merge(theirs.admin, theirs.memberRef(0), map[string]any{"metadata": map[string]any{"labels": map[string]any{"owner": "them"}}})
	ours.merge(member.admin, ours.rolloutRef("up"), map[string]any{"spec": map[string]any{"maxFailures": 1}})
	require.Contains(t, ours.awaitPhase("up", v1.RolloutBlocked).Status.Message, "matches no cluster in namespace "+ours.namespace)

	published, err := object.From(ours.platform.Publish(t, "3.0.0", fixture.Files{"bundles/full.yaml": fleetBundle}))
	require.NoError(t, err)
	fleetWide := ours.parse(ours.rolloutYAML("up", "2.0.0", ""))
	fleetWide.SetNamespace(v1.SystemNamespace)
	for _, o := range []*unstructured.Unstructured{published, fleetWide, theirs.parse(theirs.memberYAML(0, "", ""))} {
		require.True(t, apierrors.IsForbidden(forceApply(t.Context(), member.admin, o)), "a team must not write %s", object.RefOf(o))
	}
	require.Equal(t, "1", theirs.installed())
	theirs.requireUntouched(0)

	// The same roles are enough to run a rollout in the team's own namespace.
	out := theirs.asTeamMember().slipway("rollout", "start", "--platform", ours.platform.Name+"@2.0.0", "--soak=0s", "--shard", ours.shard)
	require.Contains(t, out.stdout, "Succeeded")

	// A fleet-wide rollout is an administrator's.
	all := &team{t: t, namespace: v1.SystemNamespace, kubeconfig: theirs.kubeconfig}
	require.Contains(t, all.slipway("rollout", "plan", "--platform", ours.platform.Name+"@2.0.0", "-l", "owner=them,"+v1.ShardLabel+"="+ours.shard).stdout, theirs.namespace+"/c00")
}

func TestTheOperatorTheCommandLineAndTheDriverCanApplyAtOnce(t *testing.T) {
	f := newFleet(t, 1)
	bundle := "releases: [{name: shop, chart: demo-app, namespace: default, install: {disableWait: true}, upgrade: {disableWait: true}, values: {replicas: 0, data: {greeting: {{ quote .Values.greeting }}}}}]"
	published, err := object.From(f.platform.Publish(t, "1.0.0", fixture.Files{"bundles/full.yaml": strings.ReplaceAll(bundle, "shop", f.shard)}))
	require.NoError(t, err)
	require.NoError(t, forceApply(t.Context(), f.admin, published))
	f.startOperator()
	rancher, err := driver.New(harness.Admin(t), driver.Options{FieldManager: "slipway-rancher", Holder: "driver"})
	require.NoError(t, err)
	defer rancher.Close()

	var writers sync.WaitGroup
	for round := range 3 {
		text := f.memberYAML(0, "", fmt.Sprintf("values: {greeting: round-%d}", round))
		record := &v1.WorkloadCluster{}
		require.NoError(t, object.Into(f.parse(text), record))
		writers.Go(func() { assert.NoError(t, forceApply(t.Context(), f.admin, f.parse(text))) })
		writers.Go(func() { assert.Zero(t, f.try(text, "apply", "-f", "-").code) })
		writers.Go(func() {
			_, err := rancher.Apply(t.Context(), record, driver.Sources{}, driver.RunOptions{})
			assert.NoError(t, err)
		})
		writers.Wait()
		require.True(t, f.record("c00").IsReady())
	}
	await(t, f.clients[0], object.NewRef(gvr.ConfigMap, "default", f.shard), "self.data.greeting == 'round-2'")
	revisions, err := f.clients[0].List(t.Context(), gvr.Secret, "default", "owner=helm,name="+f.shard)
	require.NoError(t, err)
	require.Len(t, revisions, 3, "each change must be made once, by whichever writer got there first")
}

func TestClustersThatNeverAnswerHoldUpNoOther(t *testing.T) {
	f := newFleet(t, 3)
	f.publish("1.0.0", "2.0.0")
	f.startAtV1().stop()
	for _, server := range f.servers[:2] {
		harness.HangAPI(t, "", server.Name)
		defer harness.StartAPI(t, "", server.Name)
	}
	// Two clusters that hang are twice as many as this operator has slots.
	f.startOperator("--concurrency=1")
	for i := range f.servers {
		f.merge(f.admin, f.memberRef(i), map[string]any{"spec": map[string]any{"platform": map[string]any{"version": "2.0.0"}}})
	}
	f.awaitRunning(2, "2.0.0")
	for i := range 2 {
		await(t, f.admin, f.memberRef(i), hasReason(v1.ConditionReady, v1.ReasonUnreachable))
		_, err := f.admin.Get(t.Context(), object.NewRef(gvr.Lease, v1.SystemNamespace, "cluster."+f.namespace+"."+member(i)))
		require.NoError(t, err, "the work on the cluster that hangs must still be under way")
	}
}

func TestUnrelatedSecretsCostTheOperatorNoMemory(t *testing.T) {
	count := fleetSize(200, 10000)
	f := newFleet(t, 1)
	f.publish("1.0.0")
	f.push(f.memberYAML(0, "", "valuesFrom: [{secretRef: {name: values}}]"))
	secrets, err := f.admin.Resource(object.NewRef(gvr.Secret, f.namespace, ""))
	require.NoError(t, err)
	// Even a cache of only their metadata would hold this annotation.
	padding := strings.Repeat("x", 20<<20/count)
	addSecrets := func() {
		for range count / 2 {
			secret := &unstructured.Unstructured{}
			secret.SetGroupVersionKind(gvr.Secret)
			secret.SetGenerateName("unrelated-")
			secret.SetAnnotations(map[string]string{"padding": padding})
			_, err := secrets.Create(t.Context(), secret, metav1.CreateOptions{})
			require.NoError(t, err)
		}
	}
	// The heap that a collection left is read after a change that the operator can only have seen behind the Secrets.
	liveHeap := func(address, greeting string) (bytes float64) {
		f.putSecret("values", corev1.SecretTypeOpaque, map[string]string{"values.yaml": "greeting: " + greeting})
		await(t, f.clients[0], appRef("1.0.0"), fmt.Sprintf("self.data.greeting == %q", greeting))
		_, page := scrape(t, "http://"+address+"/metrics", "")
		_, err := fmt.Sscan(regexp.MustCompile(`(?m)^go_gc_heap_live_bytes (.*)`).FindStringSubmatch(page)[1], &bytes)
		require.NoError(t, err)
		return bytes
	}
	t.Setenv("GOGC", "10")
	first, second := freeAddress(t), freeAddress(t)
	operator := f.startOperator("--metrics-address", first)
	without := liveHeap(first, "first")
	operator.stop()
	addSecrets()
	f.startOperator("--metrics-address", second)
	liveHeap(second, "second")
	addSecrets()
	with := liveHeap(second, "third")
	t.Logf("live heap: %.1f MiB without, %.1f MiB with %d Secrets", without/(1<<20), with/(1<<20), count)
	require.Less(t, with-without, float64(5<<20))
}
