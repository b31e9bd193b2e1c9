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
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
)

const removeAttempts = 4

// Cluster is a management cluster in Rancher. Only KillDriver, KillRancher and State may be called during another method.
type Cluster struct {
	// ID is the name that Rancher generates.
	ID string
	// DisplayName is the user's name for the cluster.
	DisplayName string
	// Config is the stored config. Setting it directly simulates an edit with kubectl.
	Config Config

	host    *Host
	store   store
	applied Config
	running atomic.Pointer[process]
}

// NewCluster adds a cluster through Rancher's /v3 API, as the UI does. Reconcile provisions it.
func (h *Host) NewCluster(displayName string, config Config) *Cluster {
	return &Cluster{ID: "c-" + rand.String(5), DisplayName: displayName, Config: h.throughAPI(config, true), host: h}
}

// Edit reads the config through /v3, changes some keys and writes it back. Passwords do not survive that.
func (c *Cluster) Edit(changes Config) {
	config := c.withoutPasswords()
	maps.Copy(config, changes)
	c.Config = c.host.throughAPI(config, false)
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
			return err
		}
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
	var failures []error
	for range removeAttempts {
		err := c.run(func(ctx context.Context, engine *cluster.Cluster) error { return engine.Remove(ctx, false) })
		if err == nil {
			break
		}
		failures = append(failures, err)
	}
	c.store.set(nil)
	return errors.Join(failures...)
}

// KillDriver ends the running process, so that Rancher sees its call fail.
func (c *Cluster) KillDriver() {
	if p := c.running.Load(); p != nil {
		p.kill()
	}
}

// KillRancher ends the running process as the loss of Rancher's pod does, so that the failure is not even stored.
func (c *Cluster) KillRancher() {
	c.store.setDown(true)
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
	state.Metadata = metadata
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
	if c.Config["driverName"] != c.host.objectName {
		return fmt.Errorf("driverName must be %q, the name of the KontainerDriver", c.host.objectName)
	}
	p, err := c.host.start()
	if err != nil {
		return err
	}
	defer p.stop()
	c.store.setDown(false)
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
