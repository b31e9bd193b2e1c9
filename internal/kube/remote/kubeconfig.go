// Package remote connects to workload clusters with kubeconfigs that are untrusted, and that may be rotated at any time.
package remote

import (
	"errors"
	"net/url"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"slipway.dev/slipway/internal/base/problem"
)

// Parse reads a kubeconfig that someone else wrote. It refuses one that would run a program or read a file, since
// either would act with this process's own credentials.
func Parse(data []byte) (*rest.Config, error) {
	config, err := clientcmd.Load(data)
	if err != nil {
		// The parser's message may quote the file, credentials and all.
		return nil, problem.New("the kubeconfig is not valid YAML or JSON of kind Config; check it with kubectl config view")
	}
	if err := checkSelfContained(config); err != nil {
		return nil, err
	}
	if config.CurrentContext == "" && len(config.Contexts) == 1 {
		for name := range config.Contexts {
			config.CurrentContext = name
		}
	}
	cfg, err := clientcmd.NewNonInteractiveClientConfig(*config, config.CurrentContext, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	switch {
	case clientcmd.IsEmptyConfig(err):
		return nil, problem.New("the kubeconfig names no cluster; set its current-context")
	case err != nil && strings.Contains(err.Error(), "'proxy-url'"):
		// The message quotes the URL, which is where a proxy's password goes.
		return nil, problem.New("the kubeconfig's proxy-url cannot be used; " +
			"start it with http://, https:// or socks5://, and percent-encode any login in it")
	case err != nil:
		return nil, problem.New("the kubeconfig cannot be used: %v", err)
	case strings.Contains(cfg.Host, "@"):
		// The address is shown in the record's status, and in most errors.
		return nil, problem.New("the kubeconfig's server has a login in its URL; move that to the user's username and password")
	}
	return cfg, nil
}

// Proxy returns the proxy-url of the kubeconfig that cfg was made from, or nil.
func Proxy(cfg *rest.Config) *url.URL {
	if cfg.Proxy == nil {
		return nil
	}
	proxy, _ := cfg.Proxy(nil) // A kubeconfig has one proxy for every request.
	return proxy
}

func checkSelfContained(config *clientcmdapi.Config) error {
	var problems []error
	for name, user := range config.AuthInfos {
		if user.Exec != nil || user.AuthProvider != nil {
			problems = append(problems,
				problem.New("the kubeconfig's user %q runs a credential plugin; use a token or a client certificate", name))
		}
		if user.TokenFile != "" || user.ClientCertificate != "" || user.ClientKey != "" {
			problems = append(problems,
				problem.New("the kubeconfig's user %q names a file; embed it with kubectl config view --flatten", name))
		}
	}
	for name, cluster := range config.Clusters {
		if cluster.CertificateAuthority != "" {
			problems = append(problems,
				problem.New("the kubeconfig's cluster %q names a file; embed it with kubectl config view --flatten", name))
		}
	}
	return errors.Join(problems...)
}
