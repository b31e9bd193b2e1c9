package cluster

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/tools/clientcmd"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/kube/tunnel"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// errNotJoined is no problem in the record, so that the cluster shows as unreachable, and rollouts defer it.
func errNotJoined(record *v1.WorkloadCluster) error {
	return fmt.Errorf(`no agent has joined yet; apply the output of "slipway join %s -n %s" in the cluster`, record.Name, record.Namespace)
}

// ownEndpoint returns the API server's address as the cluster's own nodes have it. A network plugin that replaces kube-proxy needs that,
// and not the gateway's. kubeadm publishes it, and otherwise the first API server's must do.
func ownEndpoint(ctx context.Context, client *object.Client, agent *v1.Agent) (string, error) {
	if agent.APIServer != "" {
		return "https://" + agent.APIServer, nil
	}
	var info corev1.ConfigMap
	if err := client.GetInto(ctx, object.NewRef(gvr.ConfigMap, "kube-public", "cluster-info"), &info); object.IgnoreAbsent(err) != nil {
		return "", err
	}
	if config, err := clientcmd.Load([]byte(info.Data["kubeconfig"])); err == nil {
		for _, cluster := range config.Clusters {
			return cluster.Server, nil
		}
	}
	var servers discoveryv1.EndpointSlice
	err := client.GetInto(ctx, object.NewRef(discoveryv1.SchemeGroupVersion.WithKind("EndpointSlice"), "default", "kubernetes"), &servers)
	if len(servers.Endpoints) == 0 || len(servers.Ports) == 0 {
		return "https://kubernetes.default.svc", object.IgnoreAbsent(err)
	}
	port := cmp.Or(servers.Ports[0].Port, new(int32(443)))
	return "https://" + net.JoinHostPort(servers.Endpoints[0].Addresses[0], strconv.Itoa(int(*port))), nil
}

// revokeFormerAgent is for a record that no longer has existing.agent. It deletes nothing in the cluster, because the record may
// now lead to another, whose agent is someone else's.
func revokeFormerAgent(ctx context.Context, s *scope) error {
	recordEvent(ctx, s, true, "AgentRevoked", "the record no longer uses its agent; delete "+agentObjects+" in its cluster")
	return tunnel.Revoke(ctx, s.admin, keyOf(s.record))
}

const agentObjects = "Namespace " + tunnel.Namespace + " and ClusterRoleBinding " + tunnel.Name

// removeAgent deletes the agent from its cluster, or lists it as left behind, and then revokes it. It is the last use of the tunnel.
func (r removal) removeAgent(ctx context.Context) error {
	s := r.scope
	if s.record.HasAgent() && s.api.dial(ctx) == nil {
		err := graph.Run(ctx, []graph.Step{{Name: stepRemoveAgent, Run: within(requestsTimeout, func(ctx context.Context) error {
			if s.api.connect(ctx) == nil {
				if err := r.state.store.Update(ctx, func(s *state) { s.RemovingAgent = true }); err != nil || tunnel.RemoveAgent(ctx, s.api.client) == nil {
					return err
				}
			} else if r.state.found.RemovingAgent {
				return nil // A run that was killed has deleted the agent, and with it the tunnel.
			}
			return recordLeftBehind(ctx, s, []string{"the agent, which is revoked: " + agentObjects})
		})}})
		if err != nil {
			return err
		}
	}
	return tunnel.Revoke(ctx, s.admin, keyOf(s.record))
}
