package rancher

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/rancher/kontainer-engine/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/rancheraccount"
	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/pkg/object"
)

// grantAccess makes Rancher's service account in the workload cluster, and sets the reply's endpoint, CA and token.
// Rancher never refreshes the token, so it comes from a Secret, where it does not expire.
func (s *session) grantAccess(ctx context.Context, record *v1.WorkloadCluster, reply *types.ClusterInfo) error {
	workload, config, err := s.connectWorkload(ctx, record)
	if err != nil {
		return err
	}
	defer workload.Close()

	secret, err := rancheraccount.Grant(ctx, workload, object.Owner{ID: record.Annotations[v1.IDAnnotation]})
	if err != nil {
		return fmt.Errorf("making Rancher's service account in cluster %s: %w", keyOf(record), err)
	}
	ca := config.CAData
	if len(ca) == 0 {
		ca = secret.Data[corev1.ServiceAccountRootCAKey]
	}
	reply.Endpoint = config.Host
	reply.RootCaCertificate = base64.StdEncoding.EncodeToString(ca)
	reply.ServiceAccountToken = string(secret.Data[corev1.ServiceAccountTokenKey])
	if err := checkReply(reply); err != nil {
		return fmt.Errorf("cluster %s: %w; delete its Secret %s/%s, and a new one will be made",
			keyOf(record), err, secret.Namespace, secret.Name)
	}
	reply.NodeCount, err = countWorkers(ctx, workload)
	return err
}

// connectWorkload returns a client for a record's cluster, which the caller must close, and its parsed kubeconfig.
func (s *session) connectWorkload(ctx context.Context, record *v1.WorkloadCluster) (*object.Client, *rest.Config, error) {
	kubeconfig, err := s.driver.Kubeconfig(ctx, keyOf(record))
	if err != nil {
		return nil, nil, err
	}
	config, err := remote.Parse(kubeconfig)
	if err != nil {
		return nil, nil, err
	}
	config.UserAgent = fieldManager
	client, err := object.NewClient(config)
	return client, config, err
}

// revokeAccess deletes Rancher's service account from a cluster that is removed from Rancher but keeps running.
func (s *session) revokeAccess(ctx context.Context, record *v1.WorkloadCluster) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	workload, _, err := s.connectWorkload(ctx, record)
	if err != nil {
		return err
	}
	defer workload.Close()
	return rancheraccount.Revoke(ctx, workload, record)
}

// maxReplySize leaves room in the Secret in which Rancher stores a reply. Failing to store it is a failed update too.
const maxReplySize = 512 << 10

// checkReply refuses a reply that Rancher cannot use or store. The token comes from a Secret in the workload cluster,
// which that cluster's users can edit.
func checkReply(reply *types.ClusterInfo) error {
	if strings.ContainsFunc(reply.ServiceAccountToken, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return errors.New("the token is not printable text")
	}
	data, err := json.Marshal(reply)
	if len(data) > maxReplySize {
		return fmt.Errorf("the token and the CA take more than %d KiB", maxReplySize>>10)
	}
	return err
}
