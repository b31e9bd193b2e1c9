package workload

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/workload/pullsecret"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	// defaultAccount is made by Kubernetes in every namespace, so it is safe to wait for before any step starts there.
	defaultAccount = "default"
	// idleAfterFailure is how long the wait for a namespace goes on once a task has failed and none is running. It is
	// long enough for a task that was about to start to do so.
	idleAfterFailure = 2 * time.Second
)

// pullSecretTasks returns a task for each namespace that gets pull secrets. If Slipway does not make the namespace, the
// task depends on no step, because the step that makes it may itself be waiting for pods that need the secrets.
func pullSecretTasks(s *scope, d *desired, activity *activity) (tasks []task) {
	for _, namespace := range d.pullSecrets.Namespaces() {
		t := task{name: pullSecretPrefix + namespace, supporting: true, passive: !d.makesNamespace(namespace)}
		if !t.passive {
			t.after = []string{namespacePrefix + namespace}
		}
		t.plan = func(ctx context.Context) (changes []object.Change, err error) {
			for _, manifest := range d.pullSecrets.Manifests(namespace) {
				change, failure := s.client.Diff(ctx, manifest, s.owner)
				changes, err = append(changes, change), errors.Join(err, failure)
			}
			for _, account := range d.pullSecrets.Accounts(namespace) {
				change, failure := account.Plan(ctx, s.client)
				changes, err = append(changes, change), errors.Join(err, failure)
			}
			return changes, err
		}
		t.run = func(ctx context.Context) error {
			if t.passive {
				if err := awaitNamespace(ctx, s.client, activity, namespace); err != nil {
					return err
				}
			}
			if err := d.pullSecrets.Test(ctx, s.client); err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(ctx, platform.DefaultTimeout)
			defer cancel()
			return copyPullSecrets(ctx, s, d.pullSecrets, namespace)
		}
		tasks = append(tasks, t)
	}
	return tasks
}

// copyPullSecrets copies the secrets into a namespace, and attaches them to the ServiceAccounts that exist.
func copyPullSecrets(ctx context.Context, s *scope, secrets *pullsecret.Set, namespace string) error {
	for _, manifest := range secrets.Manifests(namespace) {
		if _, err := s.client.Apply(ctx, manifest, s.owner); err != nil {
			return err
		}
	}
	for _, account := range secrets.Accounts(namespace) {
		err := account.Attach(ctx, s.client)
		if object.IsAbsent(err) && account.Name == defaultAccount {
			err = s.client.Wait(ctx, account.Ref(), object.Exists)
			if err == nil {
				err = account.Attach(ctx, s.client)
			}
		}
		if err != nil && !object.IsAbsent(err) {
			return err
		}
	}
	return nil
}

// accountsOf returns the ServiceAccounts of the namespaces whose pull secrets the tasks copy.
func accountsOf(secrets *pullsecret.Set, tasks []task) (accounts []pullsecret.Account) {
	for _, t := range tasks {
		if namespace, ok := strings.CutPrefix(t.name, pullSecretPrefix); ok {
			accounts = append(accounts, secrets.Accounts(namespace)...)
		}
	}
	return accounts
}

// attachAccounts attaches the pull secrets to the ServiceAccounts that steps make, such as a chart's. No step can wait
// for this, so it runs concurrently with them until tasksRunning ends.
func attachAccounts(ctx, tasksRunning context.Context, client *object.Client, accounts []pullsecret.Account) error {
	failures := make([]error, len(accounts))
	var group sync.WaitGroup
	for i, account := range accounts {
		group.Go(func() { failures[i] = attachWhenMade(ctx, tasksRunning, client, account) })
	}
	group.Wait()
	var missing []string
	for i, err := range failures {
		if object.IsAbsent(err) {
			missing, failures[i] = append(missing, accounts[i].Namespace+"/"+accounts[i].Name), nil
		}
	}
	if err := errors.Join(failures...); err != nil || len(missing) == 0 {
		return err
	}
	return graph.Skip("no step made the service accounts %s", graph.Some(missing))
}

func attachWhenMade(ctx, tasksRunning context.Context, client *object.Client, account pullsecret.Account) error {
	err := account.Attach(ctx, client)
	isNew := object.IsAbsent(err)
	if isNew {
		if err := client.Wait(tasksRunning, account.Ref(), object.Exists); err != nil && tasksRunning.Err() == nil {
			return err
		}
		err = account.Attach(ctx, client)
	}
	if err != nil {
		return err
	}
	return account.ReplaceStranded(ctx, client, isNew)
}

func awaitNamespace(ctx context.Context, client *object.Client, activity *activity, name string) error {
	untilIdle, cancel := activity.withIdleTimeout(ctx)
	defer cancel()
	err := client.Wait(untilIdle, object.NewRef(gvr.Namespace, "", name), object.Exists)
	if err != nil && ctx.Err() == nil && untilIdle.Err() != nil {
		return fmt.Errorf("namespace %s does not exist, and no step that could make it is left; "+
			"create it, or take it out of spec.imagePullSecrets", name)
	}
	return err
}

// activity counts the running tasks that are not passive. The wait for a namespace times out only while there is none,
// because the step that makes the namespace may be the last of a long chain.
type activity struct {
	mu      sync.Mutex
	running int
	failed  bool
	timers  map[*time.Timer]bool
}

// track makes the tasks report to a when they start and end.
func (a *activity) track(tasks []task) []task {
	for i, t := range tasks {
		if t.passive {
			continue
		}
		tasks[i].run = func(ctx context.Context) (err error) {
			a.update(func() { a.running++ })
			defer a.update(func() { a.running, a.failed = a.running-1, a.failed || err != nil })
			return t.run(ctx)
		}
	}
	return tasks
}

// withIdleTimeout returns a context that ends once no task has been running for a while.
func (a *activity) withIdleTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	timer := time.AfterFunc(platform.DefaultTimeout, cancel)
	a.update(func() { a.timers[timer] = true })
	return ctx, func() {
		a.update(func() { delete(a.timers, timer) })
		timer.Stop()
		cancel()
	}
}

func (a *activity) update(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
	for timer := range a.timers {
		switch {
		case a.running > 0:
			timer.Stop()
		case a.failed:
			timer.Reset(idleAfterFailure)
		default:
			timer.Reset(platform.DefaultTimeout)
		}
	}
}
