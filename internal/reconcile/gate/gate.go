// Package gate evaluates a rollout's checks on one cluster. Each kind of check has a file of its own.
package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/object"
)

// timeout bounds one evaluation of a check, other than a Job.
const timeout = 30 * time.Second

// Gate is a compiled check.
type Gate struct {
	v1.Check
	// holds is the expression of an object or an HTTP check.
	holds object.Check
}

// Compile returns the gates of a list of checks, and its problems under the name of its field.
func Compile(field string, checks []v1.Check) (gates []Gate, _ error) {
	var problems []error
	for i, check := range checks {
		g := Gate{Check: check}
		bad := func(under string, err error) {
			if err != nil {
				problems = append(problems, problem.Field(fmt.Sprintf("%s[%d].%s", field, i, under), "%v", err))
			}
		}
		var err error
		switch {
		case check.Job != nil || check.Prometheus != nil:
			if check.Expression != "" {
				err = errors.New("is only for object and http")
			}
		case check.HTTP != nil:
			g.holds, err = object.Expression(cmp.Or(check.Expression, "self.status >= 200 && self.status < 300"))
			bad("http.service.path", checkPath(check.HTTP.Service.Path))
		case check.Expression == "":
			err = errors.New("is required with object")
		default:
			g.holds, err = object.Expression(check.Expression)
		}
		bad("expression", err)
		if check.Prometheus != nil {
			bad(validateQuery(check.Prometheus))
		}
		gates = append(gates, g)
	}
	return gates, errors.Join(problems...)
}

// Evaluator evaluates the checks of one rollout.
type Evaluator struct {
	Admin *object.Client
	// Namespace is the rollout's. It holds the checks' Secrets, and decides which addresses they may reach.
	Namespace string
	// Connect returns the configuration of a record's cluster.
	Connect func(context.Context, types.NamespacedName) (*rest.Config, error)
	// Test runs a platform's test once for each value of run, and returns why it failed, or "".
	Test func(ctx context.Context, cluster types.NamespacedName, name, run string) (failure string, _ error)
}

// Move is one cluster's move to a rollout's target.
type Move struct {
	Cluster types.NamespacedName
	// ID is different for each move of the cluster.
	ID string
	// Began is when the move began. Soaking is when the soak began, and is zero before that.
	Began, Soaking time.Time
	// Unmoved names a few ready clusters that have yet to move.
	Unmoved []types.NamespacedName
}

// Result is the outcome of a cluster's checks. The zero value is a pass.
type Result struct {
	// Failure names a check that does not hold, and what it saw. Final means that it will not hold later either.
	Failure string
	Final   bool
	// Inconclusive names a check that has no value to judge.
	Inconclusive string
}

// Evaluate stops at the first failure. Tests run only before the soak, once the other checks hold, and queries only during
// it, because until then they would measure the former version. An error means that the cluster could not be asked.
// It also returns a reading of each check that it has evaluated.
func (e *Evaluator) Evaluate(ctx context.Context, gates []Gate, move Move) (result Result, readings []v1.CheckReading, _ error) {
	soaking := !move.Soaking.IsZero()
	for _, g := range gates {
		var value, failure string
		var err error
		switch {
		case g.Prometheus != nil && soaking:
			if value, failure, err = e.checkQuery(ctx, g.Prometheus, move); err != nil {
				result.Inconclusive = fmt.Sprintf("check %s is inconclusive: %v", g.Name, err)
				readings = append(readings, g.reading(move, "", v1.CheckInconclusive, err.Error()))
				continue
			}
		case g.holds != nil:
			if failure, err = e.checkInCluster(ctx, g, move.Cluster); err != nil {
				return Result{}, append(readings, g.reading(move, "", v1.CheckInconclusive, "the cluster could not be asked")), err
			}
		default:
			continue
		}
		if failure != "" {
			return Result{Failure: g.describe(failure)}, append(readings, g.reading(move, value, v1.CheckFailed, failure)), nil
		}
		readings = append(readings, g.reading(move, value, v1.CheckPassed, ""))
	}
	for _, g := range gates {
		if g.Job == nil || soaking {
			continue
		}
		failure, err := e.Test(ctx, move.Cluster, g.Job.Name, move.ID)
		switch {
		case err != nil:
			return Result{}, readings, err
		case failure != "":
			return Result{Failure: g.describe(failure), Final: true}, append(readings, g.reading(move, "", v1.CheckFailed, failure)), nil
		}
		readings = append(readings, g.reading(move, "", v1.CheckPassed, ""))
	}
	return result, readings, nil
}

func (g Gate) reading(move Move, value string, outcome v1.CheckOutcome, message string) v1.CheckReading {
	return v1.CheckReading{Check: g.Name, Cluster: move.Cluster.String(), Outcome: outcome, Value: value, Message: message}
}

func (e *Evaluator) checkInCluster(ctx context.Context, g Gate, key types.NamespacedName) (failure string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cluster, err := e.client(ctx, key)
	if err != nil {
		return "", err
	}
	if g.HTTP != nil {
		return g.checkAnswer(ctx, cluster)
	}
	return g.checkObject(ctx, cluster)
}

// Try evaluates a check on a cluster that has not moved, and says why it can never hold, or why it does not hold yet.
// movesPlatform says that the move may add CRDs. An error means that the cluster could not be asked.
func (e *Evaluator) Try(ctx context.Context, g Gate, key types.NamespacedName, movesPlatform bool) (never, notYet string, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout/2)
	defer cancel()
	switch {
	case g.Job != nil:
		return "", "", nil
	case g.Prometheus != nil:
		never, notYet = e.tryQuery(ctx, g.Prometheus, key)
		return never, notYet, nil
	case g.HTTP != nil:
		notYet, err = e.checkInCluster(ctx, g, key)
		return "", notYet, err
	}
	cluster, err := e.client(ctx, key)
	if err != nil {
		return "", "", err
	}
	return g.tryObject(ctx, cluster, movesPlatform)
}

// client returns a client that is closed when ctx ends. Discovery takes no context, so only Close can interrupt it.
func (e *Evaluator) client(ctx context.Context, key types.NamespacedName) (*object.Client, error) {
	config, err := e.Connect(ctx, key)
	if err != nil {
		return nil, err
	}
	client, err := object.NewClient(config)
	if err == nil {
		context.AfterFunc(ctx, client.Close)
	}
	return client, err
}

// String returns a phrase such as "check ingress on Deployment ingress/controller".
func (g Gate) String() string {
	switch {
	case g.HTTP != nil:
		return fmt.Sprintf("check %s on %s", g.Name, serviceRef(&g.HTTP.Service))
	case g.holds != nil:
		return fmt.Sprintf("check %s on %s", g.Name, g.ref())
	}
	return "check " + g.Name
}

func (g Gate) describe(failure string) string { return g.String() + ": " + failure }
