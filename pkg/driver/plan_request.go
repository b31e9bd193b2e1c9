package driver

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	authentication "k8s.io/client-go/kubernetes/typed/authentication/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	// maxPacked keeps a request and its answer, in base64, under etcd's default limit of 1.5 MiB. maxInput leaves room for the answer.
	maxPacked   = 1 << 20
	maxInput    = 768 << 10
	maxUnpacked = 64 << 20
	// acceptTimeout is how long a caller waits for an operator to see its request, and planTimeout for the answer.
	acceptTimeout = 30 * time.Second
	planTimeout   = 30 * time.Minute
)

// answer is the content of a PlanRequest's output.
type answer struct {
	Plan  *SetPlan `json:"plan,omitempty"`
	Error string   `json:"error,omitempty"`
}

// namespaced returns the set's records, channels and rollouts.
func (s Set) namespaced() (all []metav1.Object) {
	for _, record := range s.Records {
		all = append(all, record)
	}
	for _, channel := range s.Channels {
		all = append(all, channel)
	}
	for _, rollout := range s.Rollouts {
		all = append(all, rollout)
	}
	return all
}

// requestNamespace returns where to ask the operator for a plan, or "" if the user can plan alone or may not ask.
func (d *Driver) requestNamespace(ctx context.Context, set Set) (string, error) {
	self, err := d.newCaller(nil)
	if err != nil {
		return "", err
	}
	var namespaces []string
	for _, o := range set.namespaced() {
		namespaces = append(namespaces, o.GetNamespace())
	}
	alone, err := self.may(ctx, v1.SystemNamespace, right{verb: "get", resource: "configmaps"})
	for i := 0; alone && i < len(namespaces); i++ {
		alone, err = self.may(ctx, namespaces[i], slipwayRight("patch", "workloadclusters"), secretRight(""))
	}
	if alone || err != nil {
		return "", err
	}
	for _, namespace := range namespaces {
		if allowed, err := self.may(ctx, namespace, slipwayRight("create", "planrequests")); allowed || err != nil {
			return namespace, err
		}
	}
	return "", nil
}

// requestPlan has the operator plan a set. Its Secrets and ConfigMaps are planned here, with the user's own rights.
func (d *Driver) requestPlan(ctx context.Context, namespace string, set Set) (*SetPlan, error) {
	own := d.newSetPlanner(Set{Inputs: set.Inputs, Namespaces: set.Namespaces}, nil)
	if _, err := own.planInputs(ctx); err != nil {
		return nil, err
	}
	if err := own.checkAsAuthor(ctx, set.Records); err != nil || len(own.plan.Failures) > 0 {
		return &own.plan, err
	}
	inputs := own.plan
	set.Unread = slices.Clone(set.Unread)
	for _, o := range set.Inputs {
		if o.GroupVersionKind() == gvr.Secret {
			set.Unread = append(set.Unread, Key{Namespace: o.GetNamespace(), Name: o.GetName()})
		}
	}
	set, err := d.withoutPublished(ctx, set)
	if err != nil {
		return nil, err
	}
	request, err := d.newPlanRequest(ctx, namespace, set)
	if err != nil {
		return nil, err
	}
	plan, err := d.awaitAnswer(ctx, request)
	if err != nil {
		return nil, err
	}
	for _, change := range inputs.Objects {
		if change.Ref.GroupVersionKind() == gvr.Secret && change.Action == object.Update {
			plan.Unchecked = append(plan.Unchecked, UncheckedObject{change.Ref, "clusters were planned with the stored one, since no Secret is sent to the operator"})
		}
	}
	plan.Objects, plan.Unchecked = append(inputs.Objects, plan.Objects...), append(inputs.Unchecked, plan.Unchecked...)
	return plan, nil
}

// checkAsAuthor dry-runs the records that the user may store. Admission policies judge a record by its author, and would see only
// the operator in the operator's own dry run.
func (p *setPlanner) checkAsAuthor(ctx context.Context, records []*v1.WorkloadCluster) error {
	self, err := p.stored.newCaller(nil)
	if err != nil {
		return err
	}
	eachCluster(p, len(records), func(i int) *struct{} {
		allowed, err := self.may(ctx, records[i].Namespace, slipwayRight("patch", "workloadclusters"))
		if allowed {
			_, err = p.stored.prepareRecordAsSynced(ctx, records[i])
		}
		if problem.Is(err) && !errors.As(err, new(noNamespaceError)) {
			p.fail(recordRef(records[i]), err)
		}
		return nil
	})
	return ctx.Err()
}

// withoutPublished keeps a request small. If the user may not read platforms, the operator finds the same.
func (d *Driver) withoutPublished(ctx context.Context, set Set) (Set, error) {
	all, charts := set.Platforms, set.Charts
	set.Platforms, set.Charts = nil, map[string]PackedCharts{}
	for _, platform := range all {
		name := platform.Spec.ObjectName()
		if live, err := d.admin.Get(ctx, object.NewRef(gvr.Platform, "", name)); err == nil {
			if same, _ := sameContent(platform, live); same {
				continue
			}
		}
		set.Platforms, set.Charts[name] = append(set.Platforms, platform), charts[name]
	}
	return set, ctx.Err()
}

func (d *Driver) newPlanRequest(ctx context.Context, namespace string, set Set) (object.Ref, error) {
	ref := object.NewRef(gvr.PlanRequest, namespace, strings.ToLower(rand.Text()))
	input, err := pack(set)
	if err == nil && len(input) > maxInput {
		err = problem.New("the files take %d KiB compressed, and the operator plans at most %d KiB at once; plan fewer folders at a time",
			len(input)>>10, maxInput>>10)
	}
	if err != nil {
		return ref, err
	}
	api, err := authentication.NewForConfigAndClient(d.admin.Config(), d.admin.HTTPClient())
	if err != nil {
		return ref, err
	}
	self, err := api.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return ref, fmt.Errorf("asking who you are: %w", err)
	}
	request := &v1.PlanRequest{
		ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}, Spec: v1.PlanRequestSpec{User: self.Status.UserInfo, Input: input},
	}
	request.SetGroupVersionKind(gvr.PlanRequest)
	if shard := set.namespaced()[0].GetLabels()[v1.ShardLabel]; shard != "" {
		request.Labels = map[string]string{v1.ShardLabel: shard}
	}
	manifest, err := object.From(request)
	if err != nil {
		return ref, err
	}
	return ref, d.admin.Do(ctx, ref, func(ctx context.Context, requests dynamic.ResourceInterface) error {
		_, err := requests.Create(ctx, manifest, metav1.CreateOptions{FieldManager: d.fieldManager})
		return err
	})
}

// awaitAnswer polls, because the right to watch one request would be the right to watch all of the namespace's.
func (d *Driver) awaitAnswer(ctx context.Context, ref object.Ref) (*SetPlan, error) {
	began, request := time.Now(), &v1.PlanRequest{}
	backoff := wait.Backoff{Duration: 50 * time.Millisecond, Cap: 2 * time.Second, Factor: 1.3, Steps: math.MaxInt}
	err := backoff.DelayFunc().Until(ctx, false, true, func(ctx context.Context) (bool, error) {
		switch err := d.admin.GetInto(ctx, ref, request); {
		case err != nil:
			return false, fmt.Errorf("waiting for the operator's plan: %w", err)
		case !request.Status.Accepted && time.Since(began) > acceptTimeout:
			return false, fmt.Errorf("you lack the rights to plan alone, and no operator has taken the request within %s; "+
				"ask an administrator whether it runs", acceptTimeout)
		case request.Status.Output == nil && time.Since(began) > planTimeout+time.Minute:
			return false, fmt.Errorf("the operator has not answered within %s; plan fewer clusters at a time", planTimeout)
		}
		return request.Status.Output != nil, nil
	})
	if err != nil {
		return nil, err
	}
	var got answer
	if err := unpack(request.Status.Output, &got); err != nil {
		return nil, err
	}
	if got.Plan == nil {
		return nil, errors.New("the operator could not plan: " + got.Error)
	}
	return got.Plan, nil
}

// AnswerPlanRequest plans for the user of a stored PlanRequest, and stores the answer. It is for an operator, which should
// delete the request soon after. begin is called once the request is marked as accepted, and may wait.
func (d *Driver) AnswerPlanRequest(ctx context.Context, key Key, begin func(context.Context) error) error {
	ref, request := object.NewRef(gvr.PlanRequest, key.Namespace, key.Name), &v1.PlanRequest{}
	if err := d.admin.GetInto(ctx, ref, request); err != nil || request.Status.Output != nil {
		return object.IgnoreAbsent(err)
	}
	report := func(status v1.PlanRequestStatus) error {
		_, err := d.admin.Merge(ctx, ref, map[string]any{"metadata": map[string]any{"uid": request.UID}, "status": status}, "status")
		return object.IgnoreAbsent(err)
	}
	if err := report(v1.PlanRequestStatus{Accepted: true}); err != nil {
		return err
	}
	planning, cancel := context.WithDeadline(ctx, request.CreationTimestamp.Add(planTimeout))
	defer cancel()
	var got answer
	plan, err := d.planForUser(planning, request.Spec, begin)
	if got.Plan = plan; err != nil {
		got = answer{Error: err.Error()}
	}
	output, err := packAnswer(got, maxPacked-len(request.Spec.Input))
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	return report(v1.PlanRequestStatus{Accepted: true, Output: output})
}

func (d *Driver) planForUser(ctx context.Context, spec v1.PlanRequestSpec, begin func(context.Context) error) (_ *SetPlan, err error) {
	defer problem.Recover(&err)
	if err := begin(ctx); err != nil {
		return nil, err
	}
	var set Set
	if err := unpack(spec.Input, &set); err != nil {
		return nil, err
	}
	user, err := d.newCaller(&spec.User)
	if err != nil {
		return nil, err
	}
	return d.planSet(ctx, set, user)
}

// packAnswer leaves out the diffs of a plan that would not fit otherwise.
func packAnswer(got answer, room int) ([]byte, error) {
	output, err := pack(got)
	if err != nil || len(output) <= room || got.Plan == nil {
		return output, err
	}
	for _, c := range got.Plan.AllClusters() {
		for _, changes := range append([]StepChange{{Changes: c.Admin}}, c.Steps...) {
			for i := range changes.Changes {
				changes.Changes[i].Diff = ""
			}
		}
	}
	got.Plan.Warnings = append(got.Plan.Warnings, "the diffs are left out, as the plan is too large; plan fewer clusters at a time to see them")
	if output, err = pack(got); err != nil || len(output) <= room {
		return output, err
	}
	return pack(answer{Error: "the plan is too large; plan fewer clusters at a time"})
}

func pack(value any) ([]byte, error) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	err := errors.Join(json.NewEncoder(writer).Encode(value), writer.Close())
	return packed.Bytes(), err
}

// unpack refuses unknown fields, so that a newer command line's input is not planned in part.
func unpack(packed []byte, into any) error {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		decoder := json.NewDecoder(io.LimitReader(reader, maxUnpacked))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(into)
	}
	if err != nil {
		return fmt.Errorf("reading the request or its answer: %w; use the same release of Slipway as the operator", err)
	}
	return nil
}
