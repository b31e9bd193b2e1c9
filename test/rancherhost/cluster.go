package rancherhost

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/rancher/kontainer-engine/cluster"
	"github.com/rancher/kontainer-engine/types"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"slipway.dev/slipway/pkg/object"
)

const removeAttempts = 4

// Cluster is a management cluster in Rancher. Only KillDriver, KillRancher, RequestDeletion and State may be called during
// another method.
type Cluster struct {
	// ID is the name that Rancher generates.
	ID string
	// DisplayName is the user's name for the cluster.
	DisplayName string
	// Config is the stored config. Edit and SetConfig change it.
	Config Config

	host    *Host
	store   store
	applied Config
	running atomic.Pointer[process]
}

// NewCluster adds a cluster through Rancher's /v3 API, as the UI does. Reconcile provisions it.
func (h *Host) NewCluster(displayName string, config Config) *Cluster {
	return h.ApplyCluster("c-"+rand.String(5), displayName, h.throughAPI(config, true))
}

// ApplyCluster adds a cluster as kubectl does, with an ID of the user's choice and a config that nothing has checked.
func (h *Host) ApplyCluster(id, displayName string, config Config) *Cluster {
	c := &Cluster{ID: id, DisplayName: displayName, host: h, store: store{local: h.local}}
	c.SetConfig(config)
	return c
}

// Ref names the cluster's object.
func (c *Cluster) Ref() object.Ref {
	return object.Ref{APIVersion: Driver.APIVersion, Kind: "Cluster", Name: c.ID}
}

// Edit reads the config through /v3, changes some keys and writes it back. Passwords do not survive that.
func (c *Cluster) Edit(changes Config) {
	config := c.withoutPasswords()
	maps.Copy(config, changes)
	c.SetConfig(c.host.throughAPI(config, false))
}

// SetConfig replaces the config, as kubectl does.
func (c *Cluster) SetConfig(config Config) {
	c.Config = config
	c.apply(map[string]any{
		"metadata": map[string]any{"name": c.ID, "finalizers": []any{"controller.cattle.io/cluster-provisioner-controller"}},
		"spec":     map[string]any{"displayName": c.DisplayName, "genericEngineConfig": map[string]any(asJSON(config))},
	})
}

func (c *Cluster) apply(fields map[string]any) {
	o := &unstructured.Unstructured{Object: fields}
	o.SetGroupVersionKind(c.Ref().GroupVersionKind())
	require.NoError(c.host.t, c.host.local.Do(context.Background(), c.Ref(), func(ctx context.Context, clusters dynamic.ResourceInterface) error {
		_, err := clusters.Apply(ctx, c.ID, o, metav1.ApplyOptions{FieldManager: "user", Force: true})
		return err
	}))
}

// editStatus changes the status of the cluster's object, whether or not that is a subresource.
func (c *Cluster) editStatus(edit func(status map[string]any)) {
	require.NoError(c.host.t, object.OnConflict(func() error {
		return c.host.local.Do(context.Background(), c.Ref(), func(ctx context.Context, clusters dynamic.ResourceInterface) error {
			live, err := clusters.Get(ctx, c.ID, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if live.Object["status"] == nil {
				live.Object["status"] = map[string]any{}
			}
			edit(live.Object["status"].(map[string]any))
			if _, err = clusters.UpdateStatus(ctx, live, metav1.UpdateOptions{}); apierrors.IsNotFound(err) {
				_, err = clusters.Update(ctx, live, metav1.UpdateOptions{})
			}
			return err
		})
	}))
}

// Reconcile is one pass of Rancher's controller: it provisions the cluster, applies a changed config, or does nothing.
// A pass that would end the process of Rancher 2.15.0 goes to the host's OnCrash. The config then stays unapplied, so
// the next pass crashes again, as a restarted Rancher does.
func (c *Cluster) Reconcile() error {
	config := c.withoutPasswords()
	if reflect.DeepEqual(config, c.applied) {
		return nil
	}
	steps := []func() error{c.step(askCapabilities), c.update, c.step(removeLegacyAccount)}
	if c.applied == nil {
		steps = append(steps[:1], c.step(createOrUpdate), c.step(removeLegacyAccount), c.step(secondPostCheck), c.step(removeLegacyAccount))
	}
	for _, step := range steps {
		err := step()
		if errors.Is(err, errPanic) {
			c.host.OnCrash(err)
		}
		if err != nil {
			c.editStatus(func(status map[string]any) { status["failedSpec"] = map[string]any{"displayName": c.DisplayName} })
			return err
		}
	}
	if c.applied == nil {
		c.editStatus(func(status map[string]any) {
			conditions, _ := status["conditions"].([]any)
			status["driver"], status["conditions"] = c.host.Name, append(conditions, map[string]any{"type": "Provisioned", "status": "True"})
		})
	}
	c.applied = config
	return nil
}

// update applies an edit to a provisioned cluster. Rancher 2.15.0 loses any error from this, even that the driver did
// not start or has died, and goes on with an empty token.
func (c *Cluster) update() error {
	err := c.run(func(ctx context.Context, engine *cluster.Cluster) error { return engine.Update(ctx) })
	if err != nil {
		return fmt.Errorf("a failed update %w: %w", errPanic, err)
	}
	return nil
}

func (c *Cluster) step(operation func(context.Context, *cluster.Cluster) error) func() error {
	return func() error { return c.run(operation) }
}

// Delete removes the cluster. After the fourth failure Rancher forgets it anyway, and only logs the returned errors.
func (c *Cluster) Delete() error {
	c.RequestDeletion()
	defer c.Forget()
	var failures []error
	for range removeAttempts {
		err := c.run(func(ctx context.Context, engine *cluster.Cluster) error { return engine.Remove(ctx, false) })
		if err == nil {
			break
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// RequestDeletion deletes the cluster's object, which Rancher's finalizer then holds.
func (c *Cluster) RequestDeletion() {
	require.NoError(c.host.t, c.host.local.Do(context.Background(), c.Ref(), func(ctx context.Context, clusters dynamic.ResourceInterface) error {
		return clusters.Delete(ctx, c.ID, metav1.DeleteOptions{})
	}))
}

// Forget removes the cluster's object and state with no call to the driver, as the script that cleans up after Rancher does.
func (c *Cluster) Forget() {
	c.RequestDeletion()
	_, err := c.host.local.Merge(context.Background(), c.Ref(), map[string]any{"metadata": map[string]any{"finalizers": nil}})
	require.NoError(c.host.t, errors.Join(err, c.store.Remove(c.ID)))
}

// KillDriver ends the running process, so that Rancher sees its call fail.
func (c *Cluster) KillDriver() {
	if p := c.running.Load(); p != nil {
		p.kill()
	}
}

// KillRancher ends the running process as the loss of Rancher's pod does, so that the failure is not even stored.
func (c *Cluster) KillRancher() {
	c.store.down.Store(true)
	c.KillDriver()
}

// State returns what Rancher has stored for the cluster, if anything.
func (c *Cluster) State() cluster.Cluster {
	state, _ := c.store.Get(c.ID)
	return state
}

// Info returns the stored metadata in the form that calls take.
func (c *Cluster) Info() *types.ClusterInfo {
	return &types.ClusterInfo{Metadata: c.State().Metadata}
}

// SetMetadata replaces the metadata that Rancher has stored, as an edit of its Secret does.
func (c *Cluster) SetMetadata(metadata map[string]string) {
	state := c.State()
	state.Name, state.Metadata = c.ID, metadata
	require.NoError(c.host.t, c.store.Store(state))
}

// Connection returns what Rancher would reach the cluster with.
func (c *Cluster) Connection() *rest.Config {
	state := c.State()
	ca, err := base64.StdEncoding.DecodeString(state.RootCACert)
	require.NoError(c.host.t, err, "the CA must be base64")
	return &rest.Config{
		Host:            "https://" + strings.TrimPrefix(state.Endpoint, "https://"),
		BearerToken:     state.ServiceAccountToken,
		TLSClientConfig: rest.TLSClientConfig{CAData: ca},
	}
}

// GetConfig gives kontainer-engine the driver's options.
func (c *Cluster) GetConfig() (types.DriverOptions, error) {
	return *Options(c.ID, c.DisplayName, c.Config), nil
}

// run does one operation in a process of its own.
func (c *Cluster) run(operation func(context.Context, *cluster.Cluster) error) error {
	if c.Config["driverName"] != Driver.Name {
		return fmt.Errorf("driverName must be %q, the name of the KontainerDriver", Driver.Name)
	}
	p, err := c.host.start()
	if err != nil {
		return err
	}
	defer p.stop()
	c.store.down.Store(false)
	c.running.Store(p)
	// Rancher never cancels a call. Neither does this, so that a test's clean-up can still delete its cluster.
	engine := &cluster.Cluster{Driver: p.client, DriverName: c.host.Name, Name: c.ID, ConfigGetter: c, PersistStore: &c.store}
	return operation(context.Background(), engine)
}

func (c *Cluster) withoutPasswords() Config {
	config := asJSON(c.Config)
	for name, flag := range c.host.Flags {
		if flag.Password {
			delete(config, name)
		}
	}
	return config
}

var errPanic = errors.New("makes Rancher panic")

func createOrUpdate(ctx context.Context, engine *cluster.Cluster) error {
	err := engine.Create(ctx)
	if err != nil && err.Error() == cluster.ErrClusterExists.Error() {
		return engine.Update(ctx)
	}
	return err
}

// askCapabilities makes the call that Rancher up to 2.14 makes on every pass, even before the cluster exists.
func askCapabilities(ctx context.Context, engine *cluster.Cluster) error {
	capabilities, err := engine.GetK8SCapabilities(ctx)
	if err == nil && capabilities.L4LoadBalancer == nil {
		return fmt.Errorf("a nil L4LoadBalancer %w", errPanic)
	}
	return err
}

func removeLegacyAccount(ctx context.Context, engine *cluster.Cluster) error {
	if state, err := engine.PersistStore.Get(engine.Name); err == nil && state.ServiceAccountToken == "" {
		return fmt.Errorf("an empty token %w", errPanic)
	}
	return engine.RemoveLegacyServiceAccount(ctx)
}

// secondPostCheck makes the extra PostCheck call that follows a create.
func secondPostCheck(ctx context.Context, engine *cluster.Cluster) error {
	return engine.GenerateServiceAccount(ctx)
}
