package rancher

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/rancher/kontainer-engine/types"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/object"
)

const fieldManager = "slipway-rancher"

var errGone = errors.New("is gone from the admin cluster; restore it from a backup, or delete this cluster in Rancher")

// session holds the clients and the cluster's metadata for one call from Rancher. Whoever opens it must close it.
type session struct {
	driver     *driver.Driver
	admin      *object.Client
	metadata   metadata
	namespaces []string
}

func (a *adapter) open(m metadata) (*session, error) {
	settings, err := readSettings(os.Getenv)
	if err != nil {
		return nil, err
	}
	d, err := driver.New(settings.admin, driver.Options{FieldManager: fieldManager, Logger: a.log})
	if err != nil {
		return nil, err
	}
	admin, err := object.NewClient(settings.admin)
	if err != nil {
		d.Close()
		return nil, err
	}
	return &session{driver: d, admin: admin, metadata: m, namespaces: settings.namespaces}, nil
}

func (s *session) close() {
	s.admin.Close()
	s.driver.Close()
}

// withRecord opens a session, gets the cluster's record and runs call, with the option waitSeconds as its timeout.
func (a *adapter) withRecord(
	ctx context.Context, info *types.ClusterInfo, call func(context.Context, *session, *v1.WorkloadCluster) error,
) error {
	m, err := readMetadata(info)
	if err != nil {
		return err
	}
	if m.Name == "" {
		return errors.New("the cluster has not been created yet")
	}
	s, err := a.open(m)
	if err != nil {
		return err
	}
	defer s.close()
	record, err := s.find(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, m.waitTimeout())
	defer cancel()
	return call(ctx, s, record)
}

// find returns the record that carries the Rancher cluster's ID. It returns nil if there has never been one, and
// errGone if there has.
func (s *session) find(ctx context.Context) (*v1.WorkloadCluster, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if s.metadata.Name == "" {
		return s.findByClusterID(ctx)
	}
	key := driver.Key{Namespace: s.metadata.Namespace, Name: s.metadata.Name}
	if err := s.checkNamespace(key.Namespace); err != nil {
		return nil, err
	}
	record, err := s.driver.Get(ctx, key)
	if apierrors.IsNotFound(err) || err == nil && record.Annotations[v1.RancherAnnotation] != s.metadata.ClusterID {
		return nil, fmt.Errorf("this cluster's record, %s, %w", key, errGone)
	}
	return record, err
}

// findByClusterID finds the record of a Create that was killed before it replied, even if the options now name another.
func (s *session) findByClusterID(ctx context.Context) (*v1.WorkloadCluster, error) {
	for _, namespace := range s.namespaces {
		records, err := s.driver.List(ctx, namespace, "")
		if err != nil {
			return nil, err
		}
		for i := range records {
			if records[i].Annotations[v1.RancherAnnotation] == s.metadata.ClusterID {
				return &records[i], nil
			}
		}
	}
	return nil, nil
}

func (s *session) checkNamespace(namespace string) error {
	if slices.Contains(s.namespaces, namespace) {
		return nil
	}
	return problem.Field(namespaceOption, "the driver may not work in %q; use %s, or ask Rancher's administrator to add it to %s",
		namespace, strings.Join(s.namespaces, " or "), namespacesVariable)
}

func keyOf(record *v1.WorkloadCluster) driver.Key {
	return driver.Key{Namespace: record.Namespace, Name: record.Name}
}

// The environment is the only thing that Rancher lets an administrator pass into a driver's jail.
const (
	kubeconfigVariable = "SLIPWAY_KUBECONFIG"
	injectedVariable   = "INJECTED_KUBECONFIG"
	namespacesVariable = "SLIPWAY_NAMESPACES"

	howToSet = `add it to extraEnv of Rancher's Helm chart and to Rancher's setting whitelist-envvars; "slipway rancher manifests" prints the values`
)

// settings are what Rancher's administrator has given the driver.
type settings struct {
	admin      *rest.Config
	namespaces []string
}

func readSettings(getenv func(string) string) (settings, error) {
	variable := kubeconfigVariable
	if strings.TrimSpace(getenv(variable)) == "" {
		variable = injectedVariable
	}
	admin, err := readKubeconfig(variable, getenv(variable))
	if err != nil {
		return settings{}, err
	}
	namespaces := strings.FieldsFunc(getenv(namespacesVariable), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(namespaces) == 0 {
		return settings{}, problem.New("the Slipway driver may use no namespace, because %s is not set: %s", namespacesVariable, howToSet)
	}
	if err := validateNamespaces(namespaces); err != nil {
		return settings{}, fmt.Errorf("%s: %w", namespacesVariable, err)
	}
	return settings{admin: admin, namespaces: namespaces}, nil
}

func readKubeconfig(variable, text string) (*rest.Config, error) {
	if strings.TrimSpace(text) == "" {
		return nil, problem.New("the Slipway driver has no credentials for the admin cluster, because %s is not set: %s", kubeconfigVariable, howToSet)
	}
	data := []byte(text)
	// Every kubeconfig has a colon, which base64 does not.
	if !strings.Contains(text, ":") {
		decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
		if err != nil || !strings.Contains(string(decoded), ":") {
			return nil, problem.New("%s must hold a kubeconfig itself, plain or base64, and not a file's name", variable)
		}
		data = decoded
	}
	admin, err := remote.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", variable, err)
	}
	admin.UserAgent = fieldManager
	admin.QPS = -1 // The server's priority and fairness does the limiting.
	return admin, nil
}

func validateNamespaces(namespaces []string) error {
	for _, namespace := range namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return problem.New("%q is not the name of a namespace; list each namespace in full", namespace)
		}
		if namespace == v1.SystemNamespace || namespace == rancherNamespace || namespace == "kube-system" {
			return problem.New("%s cannot be opened to Rancher's users, who could then read its Secrets; give their clusters a namespace of their own", namespace)
		}
	}
	return nil
}
