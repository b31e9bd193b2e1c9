package tunnel

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// A record's agent Secret is in its namespace, so whoever may read the other kubeconfigs there may reach this cluster too.
const (
	secretSuffix = "-slipway-agent"
	secretType   = "slipway.dev/agent"

	// KubeconfigKey holds a kubeconfig that leads through the Gateway. It is absent until an agent has connected.
	KubeconfigKey = "value"
	// accessKey holds the token in that kubeconfig. Each join makes a new one, which ends the tunnels from before.
	accessKey = "token"
	// identityKey and joinKey hold the digests of the agent's token, and of an unused join token.
	identityKey, joinKey, joinExpiresKey = "identity", "join", "joinExpires"
	// gatewaysKey lists the addresses of the Gateways that the agent last connected to, the latest first.
	gatewaysKey, connectedKey = "gateways", "connected"
)

// maxTunnels allows for the old pod and the new one of an upgrade, and for a tunnel that is dead but not yet noticed.
const maxTunnels = 3

// minTokenLength is that of rand.Text, which has 128 random bits.
const minTokenLength = 26

// SecretRef names the agent Secret of a record.
func SecretRef(key Key) object.Ref {
	return object.NewRef(gvr.Secret, key.Namespace, key.Name+secretSuffix)
}

// agentSecret is the data of an agent Secret. It is nil if there is none, and then admits nobody.
type agentSecret map[string][]byte

func digestOf(token string) []byte {
	sum := sha256.Sum256([]byte(token))
	return hex.AppendEncode(nil, sum[:])
}

func (s agentSecret) has(key string, value []byte) bool {
	return len(s[key]) > 0 && subtle.ConstantTimeCompare(s[key], value) == 1
}

func (s agentSecret) isAgent(token string) bool { return s.has(identityKey, digestOf(token)) }

func (s agentSecret) grantsAccess(token string) bool { return s.has(accessKey, []byte(token)) }

func (s agentSecret) gateways() []string { return strings.Fields(string(s[gatewaysKey])) }

var errRefused = errors.New("the token is not valid for this record")

// identify returns the changes that make next the agent's token, if one of the proofs is its token or a join token. The agent has
// stored next beforehand, so it can repeat a request whose answer was lost. A nil value removes its key.
func (s agentSecret) identify(proofs []string, next string, now time.Time) (agentSecret, error) {
	expires, _ := time.Parse(time.RFC3339, string(s[joinExpiresKey]))
	joins := func(token string) bool { return s.has(joinKey, digestOf(token)) }
	switch {
	case len(next) < minTokenLength || len(proofs) > maxFormerTokens+2:
		return nil, errRefused
	case slices.ContainsFunc(proofs, joins) && now.Before(expires):
		return agentSecret{identityKey: digestOf(next), accessKey: []byte(rand.Text()), joinKey: nil, joinExpiresKey: nil}, nil
	case s.isAgent(next):
		return nil, nil
	case slices.ContainsFunc(proofs, s.isAgent):
		return agentSecret{identityKey: digestOf(next)}, nil
	}
	return nil, errRefused
}

// connected returns the changes that lead other processes to a tunnel at a Gateway's address. uid identifies the cluster.
func (s agentSecret) connected(key Key, uid types.UID, settings Settings, address string, now time.Time) (agentSecret, error) {
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{key.Name: {Server: settings.URL + clusterPath + key.String(), CertificateAuthorityData: []byte(settings.CA)}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{key.Name: {Token: string(s[accessKey])}},
		Contexts:       map[string]*clientcmdapi.Context{key.Name: {Cluster: key.Name, AuthInfo: key.Name}},
		CurrentContext: key.Name,
		Extensions:     map[string]runtime.Object{remote.UIDExtension: &runtime.Unknown{Raw: fmt.Appendf(nil, `{"uid": %q}`, uid)}},
	})
	gateways := slices.Insert(slices.DeleteFunc(s.gateways(), func(other string) bool { return other == address }), 0, address)
	return agentSecret{
		KubeconfigKey: kubeconfig, connectedKey: []byte(now.UTC().Format(time.RFC3339Nano)),
		gatewaysKey: []byte(strings.Join(gateways[:min(len(gateways), maxTunnels)], " ")),
	}, err
}

// editSecret stores the changes that edit returns for the agent Secret as it is now. If the Secret is absent, that is errRefused.
func editSecret(ctx context.Context, admin *object.Client, key Key, edit func(agentSecret) (agentSecret, error)) error {
	return object.OnConflict(func() error {
		var live corev1.Secret
		if err := admin.GetInto(ctx, SecretRef(key), &live); object.IgnoreAbsent(err) != nil {
			return err
		}
		if live.Type != secretType {
			return errRefused
		}
		changes, err := edit(live.Data)
		if err != nil || changes == nil {
			return err
		}
		_, err = admin.Merge(ctx, SecretRef(key), map[string]any{"metadata": map[string]string{"resourceVersion": live.ResourceVersion}, "data": changes})
		return err
	})
}

// Revoke deletes a record's agent Secret, if it has one. Every Gateway then closes the agent's tunnels, and refuses it.
func Revoke(ctx context.Context, admin *object.Client, key Key) error {
	var live corev1.Secret
	if err := admin.GetInto(ctx, SecretRef(key), &live); err != nil || live.Type != secretType {
		return object.IgnoreAbsent(err)
	}
	return object.IgnoreAbsent(admin.Do(ctx, SecretRef(key), func(ctx context.Context, secrets dynamic.ResourceInterface) error {
		return secrets.Delete(ctx, live.Name, metav1.DeleteOptions{})
	}))
}
