package server

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/rancher/connection"
	"slipway.dev/slipway/internal/entry/rancher/management"
	"slipway.dev/slipway/internal/kube/adminaccount"
	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// serveConnect tells the driver how to reach a cluster, or what that waits for.
func (s *server) serveConnect(w http.ResponseWriter, r *http.Request, id string) error {
	ctx := r.Context()
	request, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<10))
	if err != nil {
		return err
	}
	m, err := management.ReadMetadata(ctx, s.rancher, id)
	if err != nil {
		return err
	}
	if m.Verify(request) != nil {
		http.Error(w, "the request was not made with this cluster's key", http.StatusForbidden)
		return nil
	}
	reply, err := s.connect(ctx, id, m)
	if err != nil {
		s.Logger.Warn("Rancher cannot be given access to the cluster", "rancherCluster", id, "error", err)
		reply = connection.Reply{Waiting: err.Error()}
	}
	sealed, err := m.Seal(request, reply)
	if err == nil {
		_, err = w.Write(sealed)
	}
	return err
}

func (s *server) connect(ctx context.Context, id string, m connection.Metadata) (connection.Reply, error) {
	cluster, err := management.Find(ctx, s.rancher, id)
	if cluster == nil || cluster.DeletionTimestamp != nil {
		return connection.Reply{Deleted: true}, err
	}
	waiting := connection.Reply{Waiting: cmp.Or(cluster.Condition(management.ConditionReconciled).Message, "Slipway has not finished it")}
	// The driver asks every second, and finding that there is no record takes a list of them all.
	if m.Name == "" && cluster.Annotations[management.RecordAnnotation] == "" {
		if cluster.Condition(management.ConditionReconciled).Reason == "" {
			s.queue.Add(id) // The cluster may be waiting for the driver's first call.
		}
		return waiting, nil
	}
	l, err := s.readLink(ctx, id)
	if err != nil || l.record == nil || !isUsable(l.record) && cluster.Condition("Provisioned").Status != "True" {
		return waiting, err
	}
	return s.grantAccess(ctx, l.record)
}

// isUsable reports whether a run has done all that it can for a record's cluster.
func isUsable(record *v1.WorkloadCluster) bool {
	ready := meta.FindStatusCondition(record.Status.Conditions, v1.ConditionReady)
	return record.IsReady() || ready != nil && (ready.Reason == v1.ReasonDegraded || ready.Reason == v1.ReasonHeld)
}

// grantAccess makes Rancher's service account in the workload cluster. Rancher never refreshes the token, so it comes from
// a Secret, where it does not expire.
func (s *server) grantAccess(ctx context.Context, record *v1.WorkloadCluster) (connection.Reply, error) {
	workload, err := s.connectWorkload(ctx, record)
	if err != nil {
		return connection.Reply{}, err
	}
	defer workload.Close()
	secret, err := adminaccount.Rancher.Grant(ctx, workload, ownerOf(record))
	if err != nil {
		return connection.Reply{}, fmt.Errorf("making Rancher's service account in cluster %s: %w", keyOf(record), err)
	}
	// The cluster's own users can edit that Secret.
	token := string(secret.Data[corev1.ServiceAccountTokenKey])
	if strings.ContainsFunc(token, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return connection.Reply{}, fmt.Errorf("cluster %s: the token is not printable text; delete its Secret %s/%s, and a new one will be made",
			keyOf(record), secret.Namespace, secret.Name)
	}
	ca := workload.Config().CAData
	if len(ca) == 0 {
		ca = secret.Data[corev1.ServiceAccountRootCAKey]
	}
	nodes, err := workload.List(ctx, gvr.Node, "", "!node-role.kubernetes.io/control-plane")
	return connection.Reply{
		Endpoint: workload.Config().Host, CA: base64.StdEncoding.EncodeToString(ca), Token: token,
		Namespace: record.Namespace, Name: record.Name, Version: record.Status.Running.KubernetesVersion, Workers: int64(len(nodes)),
	}, err
}

// connectWorkload returns a client for a record's cluster, which the caller must close.
func (s *server) connectWorkload(ctx context.Context, record *v1.WorkloadCluster) (*object.Client, error) {
	kubeconfig, err := s.driver.Kubeconfig(ctx, keyOf(record))
	if err != nil {
		return nil, err
	}
	config, err := remote.Parse(kubeconfig)
	if err != nil {
		return nil, err
	}
	config.UserAgent = fieldManager
	return object.NewClient(config)
}

func ownerOf(record *v1.WorkloadCluster) object.Owner {
	return object.Owner{ID: record.Annotations[v1.IDAnnotation]}
}
