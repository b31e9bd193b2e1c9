// Package driver is Slipway's Go API. The command line, the server for Rancher and the operator are all built on it.
//
// A record is a WorkloadCluster object in the admin cluster, which is Cluster API's management cluster. [Driver.Apply]
// stores a record, and then works until the cluster that it describes matches it. Any call may be cancelled or killed:
// the next one, from any process, continues from there.
package driver

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/consent"
	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/kube/lease"
	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/internal/reconcile/cluster"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Key is a record's namespace and name.
type Key = types.NamespacedName

// ErrBusy is returned if RunOptions.Yield is set and another process holds the cluster's Lease.
var ErrBusy = lease.ErrBusy

// IsInvalid reports whether err comes only from invalid input, so that trying again cannot help.
func IsInvalid(err error) bool { return problem.Terminal(err) }

// Options configure a Driver. The zero value works.
type Options struct {
	// Holder names this process in the Leases that it holds. The default is the host's name and the process ID.
	Holder string
	// FieldManager is the server-side apply manager of the records that this Driver stores. The default, "slipway-cli", is
	// also the command line's, so that either can remove a field that the other set.
	FieldManager string
	// LeaseDuration is how long a Lease outlasts this process if it dies. The default is 15 s, and the minimum 1 s.
	LeaseDuration time.Duration
	// Logger gets a line for each write at the info level, for each decision at the debug level, and Helm's own lines
	// one level below that. No line holds a secret. By default nothing is logged.
	Logger *slog.Logger
	// Router may be nil.
	Router Router
	// Cache may be nil.
	Cache *Cache
}

// Router knows shorter ways to some workload clusters than by the network.
type Router interface {
	// Route returns what carries the requests for a kubeconfig's server, or nil. They have the kubeconfig's token.
	Route(server string) http.RoundTripper
}

// RunOptions configure one call. With the zero value, a call does all of its work and waits for it.
type RunOptions struct {
	// Only limits the work to these steps of the bundle. The machines are left alone and nothing is pruned.
	Only []string
	// NoWait returns once the record and the machines' objects are stored, or once their deletion is under way.
	NoWait bool
	// StoreOnly makes Apply, Create and Update return once the record is checked and stored, and leave all work to the operator.
	StoreOnly bool
	// FollowOperator makes Apply, Create and Update store the record, and then wait for the operator's run. It needs only the
	// rights of a team, and so makes no check but the API server's; call PlanSet first. It ignores Only.
	FollowOperator bool
	// Yield returns ErrBusy, and does not wait, if another process holds the cluster's Lease.
	Yield bool
	// CleanupTimeout is how long a removal waits for the clean-up inside the cluster. The call then fails, and the
	// cluster and its record stay, unless the record allows SkipCleanup. The default is 5 minutes.
	CleanupTimeout time.Duration
	// Allow lists consents that Remove and Orphan add to the record's spec.allow, even if its deletion has begun.
	// Other calls ignore it.
	Allow []v1.Consent
	// CorrectDrift repairs drift in what the cluster already runs, even if the stored record is invalid or fails to apply.
	CorrectDrift bool
	// Progress is called for each change of a step, one call at a time. It must not block.
	Progress func(Event)
	// ConsentUsed is called, when the work ends, for each action that needed an entry of spec.allow.
	ConsentUsed func(ConsentUse)
	// PodFailed is called, when the work ends, for each step that did not succeed and had a pod that failed. No log is read
	// unless it is set.
	PodFailed func(PodLog)
	// Peers returns the current records of a namespace. If it is set, records that share a Secret apply a change to it in
	// batches. Until its batch comes, Converge returns the record with the condition SecretsUpToDate false.
	Peers func(namespace string) []*v1.WorkloadCluster
}

// ConsentUse is an action that would be refused without an entry of spec.allow.
type ConsentUse struct {
	// Consent is the entry.
	Consent v1.Consent `json:"consent"`
	// Action is a phrase such as "delete PersistentVolumeClaim shop/data".
	Action string `json:"action"`
}

// PodLog is the end of the log of a container that exited with an error. It is the program's own output, and may hold a secret.
type PodLog struct {
	// Step is the step that waited for the pod. Namespace, Pod and Container name the container.
	Step, Namespace, Pod, Container string
	// Lines has at most the last 20.
	Lines []string
	// Err says why the log could not be read.
	Err error
	// Sensitive says that the step has secret input, which the names and the lines may quote.
	Sensitive bool
}

// Event is a change in one step. It holds no secret.
type Event struct {
	// Step is the step's name.
	Step string `json:"step"`
	// State is its new state.
	State v1.StepState `json:"state"`
	// Message says what the step waits for, or why it failed.
	Message string `json:"message,omitempty"`
	// Time is when the change happened.
	Time time.Time `json:"time"`
}

// Sources are a template and a platform to use in place of published ones. Any field may be nil.
type Sources struct {
	// Template must be the version that the record's spec.template names.
	Template *v1.ClusterTemplate
	// Platform must be the version that spec.platform names. "slipway platform publish -o yaml" prints one.
	Platform *v1.Platform
	// Charts lets Plan load the platform's own charts before they are pushed. Other calls ignore it.
	Charts ChartArchives
	// Channel gives Render and RenderWorkload the versions that the record leaves to its channel. Other calls ignore it.
	Channel *v1.Channel
}

// ChartArchives holds packed charts.
type ChartArchives interface {
	// ChartArchive returns the .tgz of the chart with this name, or nil. It is used only if it has the locked digest.
	ChartArchive(name string) []byte
}

func (s Sources) forEngine() cluster.Sources {
	return cluster.Sources{Template: s.Template, Platform: s.Platform, Charts: s.Charts, Channel: s.Channel}
}

// Driver works on the clusters of one admin cluster. It is safe for concurrent use.
type Driver struct {
	engine       *cluster.Engine
	admin        *object.Client
	fieldManager string
	logger       *slog.Logger
}

// New returns a Driver without contacting the admin cluster. The caller must Close it.
func New(admin *rest.Config, options Options) (*Driver, error) {
	switch {
	case admin == nil:
		return nil, problem.New("the admin cluster's configuration is nil; load one with client-go's clientcmd")
	case options.LeaseDuration != 0 && options.LeaseDuration < time.Second:
		return nil, problem.New("LeaseDuration is %s; give at least 1s, or zero for the default", options.LeaseDuration)
	}
	admin = rest.CopyConfig(admin)
	if !strings.HasPrefix(admin.UserAgent, object.FieldManager) {
		admin.UserAgent = object.FieldManager
	}
	client, err := object.NewClient(admin, object.WatchNarrowly())
	if err != nil {
		return nil, err
	}
	var route remote.Route
	if options.Router != nil {
		route = options.Router.Route
	}
	var cached *cluster.Cache
	if options.Cache != nil {
		cached = options.Cache.cache
	}
	host, _ := os.Hostname() // The name is only for people to read.
	return &Driver{
		admin:        client,
		fieldManager: cmp.Or(options.FieldManager, "slipway-cli"),
		logger:       cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		engine: &cluster.Engine{
			Admin:         client,
			Config:        admin,
			Charts:        chart.NewFetcher(),
			Platforms:     cluster.NewPlatforms(),
			Cache:         cached,
			Route:         route,
			Holder:        cmp.Or(options.Holder, fmt.Sprintf("%s:%d", cmp.Or(host, "slipway"), os.Getpid())),
			LeaseDuration: options.LeaseDuration,
		},
	}, nil
}

// Close closes the Driver's connections. Calls that are still under way fail.
func (d *Driver) Close() { d.admin.Close() }

// withLog returns a context whose log lines go to the Driver's logger, and name a cluster or a rollout.
func (d *Driver) withLog(ctx context.Context, kind string, key Key) context.Context {
	return logging.With(logging.NewContext(ctx, d.logger), kind, key.String())
}

func (o RunOptions) forEngine() cluster.Options {
	options := cluster.Options{
		Only: o.Only, NoWait: o.NoWait, Yield: o.Yield, CorrectDrift: o.CorrectDrift, CleanupTimeout: o.CleanupTimeout, Peers: o.Peers,
	}
	if o.ConsentUsed != nil {
		options.Consent = func(use consent.Use) { o.ConsentUsed(ConsentUse(use)) }
	}
	if o.PodFailed != nil {
		options.PodFailed = func(log cluster.PodLog) { o.PodFailed(PodLog(log)) }
	}
	if o.Progress != nil {
		options.Progress = func(step v1.StepStatus) {
			o.Progress(Event{Step: step.Name, State: step.State, Message: step.Message, Time: time.Now()})
		}
	}
	return options
}

// pingAdmin fails at once if the admin cluster does not answer. Other requests would be retried for a while.
func (d *Driver) pingAdmin(ctx context.Context) error {
	if err := remote.Ping(ctx, d.engine.Config); err != nil {
		return fmt.Errorf("cannot reach the admin cluster: %w; check the kubeconfig and its context, and that the cluster is running", err)
	}
	return nil
}

// checkAdmin checks that the admin cluster answers and has Slipway's CRDs.
func (d *Driver) checkAdmin(ctx context.Context) error {
	if err := d.pingAdmin(ctx); err != nil {
		return err
	}
	_, err := d.admin.Mapper().Find(gvr.WorkloadCluster)
	if object.IsAbsent(err) {
		return problem.New(`the cluster at %s does not have Slipway's CRDs; run "slipway init", or check that it is the admin cluster`,
			d.engine.Config.Host)
	}
	return err
}

// Details returns the whole text of an error, which may contain secrets. For a step with secret input, err.Error leaves out
// what Helm, a template or the API server said, since that may quote a Secret.
func Details(err error) string { return redact.Details(err) }
