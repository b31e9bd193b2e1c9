// Package admincluster connects the command line to the admin cluster, which it finds as kubectl does, and looks up the
// objects that a command names.
package admincluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/operator"
	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Connector holds the flags that select the admin cluster and a namespace. It connects on first use, so that a command
// can report bad input, or work offline, with no cluster.
type Connector struct {
	Kubeconfig, Context, NamespaceFlag string
	UserAgent                          string
	// Logger is the driver's logger, and may be nil.
	Logger *slog.Logger

	connection *Connection
}

// Connection holds the clients of an admin cluster that has answered.
type Connection struct {
	Config *rest.Config
	Driver *driver.Driver
	// Client is for the few reads, watches and patches that Driver does not offer.
	Client *object.Client
}

// ClientConfig returns the kubeconfig that the flags and the environment select.
func (c *Connector) ClientConfig() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = c.Kubeconfig, nil
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: c.Context})
}

// Namespace returns --namespace, else the context's namespace, else "default". It contacts no cluster.
func (c *Connector) Namespace() string {
	if c.NamespaceFlag != "" {
		return c.NamespaceFlag
	}
	if namespace, _, err := c.ClientConfig().Namespace(); err == nil {
		return namespace
	}
	return metav1.NamespaceDefault
}

// Hint returns a command line about an object, such as "slipway status shop", with -n if the user needs it.
func (c *Connector) Hint(command string, o metav1.Object) string {
	line := "slipway " + command + " " + o.GetName()
	if c.NamespaceFlag != "" || o.GetNamespace() != c.Namespace() {
		line += " -n " + o.GetNamespace()
	}
	return line
}

// Connect pings the admin cluster and returns its clients. Later calls return the same Connection.
func (c *Connector) Connect(ctx context.Context) (*Connection, error) {
	if c.connection != nil {
		return c.connection, nil
	}
	config, err := c.ClientConfig().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, problem.New(
			`no kubeconfig names an admin cluster; set KUBECONFIG or pass --kubeconfig, or start one to try with "slipway sandbox up"`)
	} else if err != nil {
		return nil, problem.New("the kubeconfig cannot be used: %v; check --kubeconfig, --context and KUBECONFIG", err)
	}
	config.UserAgent = c.UserAgent
	config.QPS = -1 // The server's priority and fairness does the limiting.
	if err := ping(ctx, config); err != nil {
		return nil, err
	}
	d, err := driver.New(config, driver.Options{Logger: c.Logger})
	if err != nil {
		return nil, err
	}
	// The watches are narrow because a team may be allowed to read only its own namespace.
	client, err := object.NewClient(config, object.WatchNarrowly())
	if err != nil {
		d.Close()
		return nil, err
	}
	c.connection = &Connection{Config: config, Driver: d, Client: client}
	return c.connection, nil
}

// Close closes the Connection, if there is one.
func (c *Connector) Close() {
	if c.connection != nil {
		c.connection.Client.Close()
		c.connection.Driver.Close()
	}
}

// ping reports refused credentials or an untrusted certificate as bad input, and no answer as a failure to retry.
func ping(ctx context.Context, config *rest.Config) error {
	err := remote.Ping(ctx, config)
	if config.ExecProvider != nil && errors.Is(err, context.DeadlineExceeded) {
		// An interactive sign-in may have used up the first attempt's time.
		err = remote.Ping(ctx, config)
	}
	untrusted, _ := errors.AsType[*tls.CertificateVerificationError](err)
	switch host := config.Host; {
	case ctx.Err() != nil, err == nil:
		return ctx.Err()
	case apierrors.IsUnauthorized(err):
		return problem.New("the admin cluster at %s refuses the kubeconfig's credentials; sign in again, or get a new kubeconfig", host)
	case untrusted != nil:
		return problem.New("the admin cluster at %s is not the one that the kubeconfig trusts (%v); get a new kubeconfig", host, untrusted)
	}
	return fmt.Errorf("the admin cluster at %w; check that it runs, and that --kubeconfig, --context or KUBECONFIG names the right one", err)
}

// ConnectFor is Connect, and also checks that the admin cluster has the CRD of one of Slipway's kinds.
func (c *Connector) ConnectFor(ctx context.Context, kind schema.GroupVersionKind) (*Connection, error) {
	conn, err := c.Connect(ctx)
	if err != nil {
		return nil, err
	}
	_, err = conn.Client.Mapper().Find(kind)
	if object.IsAbsent(err) {
		return nil, problem.New(
			`the cluster at %s does not have Slipway's CRDs; run "slipway init", or check that it is the admin cluster`, conn.Config.Host)
	}
	return conn, err
}

// NoRecordError is the error for a name that no record in the namespace has.
type NoRecordError struct{ error }

func (e NoRecordError) Unwrap() error { return e.error }

// Record connects and gets a record in the command's namespace. A NoRecordError suggests what the user may have meant.
func (c *Connector) Record(ctx context.Context, name string) (*Connection, *v1.WorkloadCluster, error) {
	conn, err := c.Connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	key := driver.Key{Namespace: c.Namespace(), Name: name}
	record, err := conn.Driver.Get(ctx, key)
	if !apierrors.IsNotFound(err) {
		return conn, record, err
	}
	others, err := conn.Driver.List(ctx, "", "")
	if err != nil {
		// The user may be confined to one namespace.
		others, _ = conn.Driver.List(ctx, key.Namespace, "")
	}
	err = problem.New("there is no cluster %q in namespace %s%s", name, key.Namespace, suggestRecord(key, others))
	return nil, nil, NoRecordError{err}
}

func suggestRecord(key driver.Key, others []v1.WorkloadCluster) string {
	var names []string
	for _, other := range others {
		if other.Name == key.Name {
			return fmt.Sprintf("; namespace %s has one of that name (-n %[1]s)", other.Namespace)
		}
		if other.Namespace == key.Namespace {
			names = append(names, other.Name)
		}
	}
	return cmp.Or(problem.Suggest(key.Name, names), `; "slipway list -A" shows them all`)
}

// Rollout connects and gets a rollout.
func (c *Connector) Rollout(ctx context.Context, namespace, name string) (*Connection, *v1.Rollout, error) {
	conn, err := c.ConnectFor(ctx, gvr.Rollout)
	if err != nil {
		return nil, nil, err
	}
	r := &v1.Rollout{}
	err = conn.Client.GetInto(ctx, object.NewRef(gvr.Rollout, namespace, name), r)
	if object.IsAbsent(err) {
		err = problem.New(`there is no rollout %q in namespace %s; "slipway rollout list -A" shows them all`, name, namespace)
	}
	return conn, r, err
}

// Channel connects and gets a channel in the command's namespace.
func (c *Connector) Channel(ctx context.Context, name string) (*Connection, *v1.Channel, error) {
	conn, err := c.ConnectFor(ctx, gvr.Channel)
	if err != nil {
		return nil, nil, err
	}
	channel, err := conn.Driver.GetChannel(ctx, driver.Key{Namespace: c.Namespace(), Name: name})
	if object.IsAbsent(err) {
		err = problem.New(`there is no channel %q in namespace %s; "slipway channel list -A" shows them all`, name, c.Namespace())
	}
	return conn, channel, err
}

// List connects and lists one of Slipway's kinds. Like kubectl, it drops metadata.managedFields.
func List[T any](ctx context.Context, c *Connector, kind schema.GroupVersionKind, namespace string) ([]*T, error) {
	conn, err := c.ConnectFor(ctx, kind)
	if err != nil {
		return nil, err
	}
	found, err := conn.Client.List(ctx, kind, namespace, "")
	if err != nil {
		return nil, err
	}
	all := make([]*T, len(found))
	for i, o := range found {
		o.SetManagedFields(nil)
		all[i] = new(T)
		if err := object.Into(o, all[i]); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// HasOperator reports whether an operator serves the shard of a record, a channel or a rollout. It reports true to a user who is
// forbidden to check, because that user could not do the operator's work either.
func (c *Connection) HasOperator(ctx context.Context, o metav1.Object) (bool, error) {
	running, err := operator.Running(ctx, c.Client, o.GetLabels()[v1.ShardLabel])
	if apierrors.IsForbidden(err) {
		return true, nil
	}
	return running, err
}
