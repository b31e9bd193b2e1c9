package supervisor

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"slipway.dev/slipway/sandbox/internal/capi"
	"slipway.dev/slipway/sandbox/internal/cluster"
	"slipway.dev/slipway/sandbox/internal/control"
	"slipway.dev/slipway/sandbox/internal/flux"
	"slipway.dev/slipway/sandbox/internal/pki"
	"slipway.dev/slipway/sandbox/internal/process"
	"slipway.dev/slipway/sandbox/internal/provider"
)

var errNeedsReal = errors.New("that needs real machines; run `slipway sandbox down`, and then `slipway sandbox up --real`")

// simulated runs control planes as local programs, with simulated nodes.
type simulated struct {
	sandbox

	clusters *cluster.Set
	managers []*process.Process
	tasks    sync.WaitGroup
}

func (s *simulated) start(ctx context.Context, status *control.Status) (err error) {
	status.Flux = "stand-in"
	if s.Programs.Flux.Helm != "" {
		status.Flux = "real"
	}
	s.progress("Starting etcd and the admin cluster")
	s.clusters, err = cluster.NewSet(ctx, s.group, s.Programs.Kubernetes, flux.Addon(s.group, s.Programs.Flux))
	if err != nil {
		return err
	}
	ca, err := pki.NewCA("sandbox")
	if err != nil {
		return err
	}
	// The CRDs come before the controller manager, whose garbage collector looks for new kinds only every 30 s.
	admin, err := s.clusters.Create(ctx, cluster.Key{}, cluster.Options{Shape: cluster.Admin, CA: ca, Setup: s.setUpAdmin})
	if err != nil {
		return err
	}
	if err := admin.AwaitControllers(ctx); err != nil {
		return err
	}
	port, err := s.group.Port()
	if err != nil {
		return err
	}
	s.tasks.Go(func() { s.fail(provider.RunSimulated(ctx, admin, s.clusters, port)) })
	s.tasks.Go(func() { s.clusters.DeleteOrphans(ctx) })
	return createPullSecret(ctx, admin.Config)
}

func (s *simulated) setUpAdmin(ctx context.Context, admin *cluster.Cluster) (err error) {
	s.progress("Starting Cluster API")
	// The webhooks share the API server's certificate, which is for loopback.
	s.managers, err = s.startClusterAPI(ctx, capi.Admin{
		Config: admin.Config, Kubeconfig: admin.SystemKubeconfig(), Dir: admin.Dir, CA: admin.Options.CA.Cert,
		Reach: func(port int) (string, error) { return process.Loopback(port), nil },
	})
	return err
}

func (s *simulated) close() {
	process.Stop(s.managers...)
	s.tasks.Wait()
	if s.clusters != nil {
		s.clusters.Close()
	}
}

func (s *simulated) List() (infos []cluster.Info) {
	for _, c := range s.clusters.List() {
		infos = append(infos, c.Info())
	}
	return infos
}

func (s *simulated) Create(ctx context.Context, name string, spec cluster.Standalone) error {
	if spec.Admin {
		return errNeedsReal
	}
	_, err := s.clusters.CreateStandalone(ctx, name, spec)
	return err
}

func (s *simulated) Delete(key cluster.Key) error { return s.clusters.Delete(key) }

func (s *simulated) SetState(ctx context.Context, key cluster.Key, state cluster.State) error {
	switch c := s.clusters.Get(key); {
	case c == nil:
		return fmt.Errorf("cluster %s has been deleted", key)
	case state == cluster.Stopped:
		c.Stop()
		return nil
	case state == cluster.Hung:
		return c.Hang()
	default:
		return c.Start(ctx)
	}
}

func (s *simulated) LoadImages(context.Context, control.Archive) ([]string, error) {
	return nil, errNeedsReal
}
