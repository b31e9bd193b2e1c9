package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"slipway.dev/slipway/internal/problem"
	"slipway.dev/slipway/pkg/object"
)

// answerTimeout is how long the admin cluster has to answer its first request.
const answerTimeout = 8 * time.Second

func (a *app) clientConfig() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = a.kubeconfig, nil
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: a.kubeContext})
}

// namespace returns that of --namespace, else the context's, else "default". It needs no cluster.
func (a *app) namespace() string {
	if a.namespaceFlag != "" {
		return a.namespaceFlag
	}
	if namespace, _, err := a.clientConfig().Namespace(); err == nil {
		return namespace
	}
	return metav1.NamespaceDefault
}

// key names a record in the command's namespace.
func (a *app) key(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: a.namespace(), Name: name}
}

// adminConfig returns the connection to the admin cluster, once that has answered.
func (a *app) adminConfig(ctx context.Context) (*rest.Config, error) {
	if a.config != nil {
		return a.config, nil
	}
	config, err := a.clientConfig().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, problem.New(`no kubeconfig names an admin cluster; set KUBECONFIG or pass --kubeconfig, or start one to try with "slipway sandbox up"`)
	} else if err != nil {
		return nil, problem.New("the kubeconfig cannot be used: %v; check --kubeconfig, --context and KUBECONFIG", err)
	}
	config.UserAgent = "slipway/" + Version()
	config.QPS = -1 // The server's priority and fairness does the limiting.

	err = ping(ctx, config)
	if config.ExecProvider != nil && errors.Is(err, context.DeadlineExceeded) {
		// The time may have gone on a sign-in.
		err = ping(ctx, config)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, unreachable(config.Host, err)
	}
	a.config = config
	return config, nil
}

// client returns a client for the admin cluster, which Main closes. Records go through the driver instead.
func (a *app) client(ctx context.Context) (*object.Client, error) {
	if a.objects == nil {
		config, err := a.adminConfig(ctx)
		if err != nil {
			return nil, err
		}
		if a.objects, err = object.NewClient(config); err != nil {
			return nil, err
		}
		a.closers = append(a.closers, a.objects.Close)
	}
	return a.objects, nil
}

func ping(ctx context.Context, config *rest.Config) error {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	err = client.RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx).Error()
	if apierrors.IsForbidden(err) || apierrors.IsTooManyRequests(err) {
		return nil
	}
	return err
}

func unreachable(host string, err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	const fix = "check that it runs, and that --kubeconfig, --context or KUBECONFIG names the right one"
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case apierrors.IsUnauthorized(err):
		return problem.New("the admin cluster at %s refuses the kubeconfig's credentials; sign in again, or get a new kubeconfig", host)
	case badCertificate:
		return problem.New("the admin cluster at %s is not the one that the kubeconfig trusts (%v); get a new kubeconfig", host, err)
	case errors.Is(err, context.DeadlineExceeded):
		return problem.New("the admin cluster at %s does not answer within %s; %s", host, answerTimeout, fix)
	}
	return problem.New("the admin cluster at %s does not answer (%v); %s", host, err, fix)
}

func (a *app) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, _ := a.clientConfig().RawConfig()
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}
