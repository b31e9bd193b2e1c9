package rancherhost

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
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
	// Config is the stored config. To set it directly is to edit the cluster with kubectl.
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
	for name, value := range changes {
		config[name] = value
	}
	c.Config = c.host.throughAPI(config, false)
}

// Reconcile is one pass of Rancher's controller: it provisions the cluster, applies a changed config, or does nothing.
// Its error is what a user would see.
func (c *Cluster) Reconcile() error {
	config := c.withoutPasswords()
	if reflect.DeepEqual(config, c.applied) {
		return nil
	}
	operations := []func(context.Context, *cluster.Cluster) error{askCapabilities, update, removeLegacyAccount}
	if c.applied == nil {
		operations = append(operations[:1], createOrUpdate, removeLegacyAccount, checkAgain, removeLegacyAccount)
	}
	for _, operation := range operations {
		if err := c.run(operation); err != nil {
			return err
		}
	}
	c.applied = config
	return nil
}

// Retry reconciles until that succeeds, at most the given number of times.
func (c *Cluster) Retry(attempts int) (err error) {
	for range attempts {
		if err = c.Reconcile(); err == nil {
			break
		}
	}
	return err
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
	return operation(context.Background(), &cluster.Cluster{Driver: p.client, DriverName: c.host.Name, Name: c.ID, ConfigGetter: c, PersistStore: &c.store})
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
