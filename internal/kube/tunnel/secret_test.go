package tunnel

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestWhichTokensGiveAnAgentANewOne(t *testing.T) {
	now, next := time.Now(), strings.Repeat("n", 26)
	offer := func(expires time.Time) agentSecret {
		return agentSecret{joinKey: digestOf("join"), joinExpiresKey: []byte(expires.Format(time.RFC3339)), identityKey: digestOf("own"), accessKey: []byte("access")}
	}
	for name, test := range map[string]struct {
		secret      agentSecret
		token, next string
		changed     []string
		refused     bool
	}{
		"a join token":              {offer(now.Add(time.Hour)), "join", next, []string{identityKey, accessKey, joinKey, joinExpiresKey}, false},
		"its own token":             {offer(now), "own", next, []string{identityKey}, false},
		"an earlier one of its own": {offer(now), "newer own older", next, []string{identityKey}, false},
		"a join token beside that":  {offer(now.Add(time.Hour)), "join own", next, []string{identityKey, accessKey, joinKey, joinExpiresKey}, false},
		"a request that was served": {agentSecret{identityKey: digestOf(next)}, "spent", next, nil, false},
		"an expired join token":     {offer(now.Add(-time.Second)), "join", next, nil, true},
		"the kubeconfig's token":    {offer(now.Add(time.Hour)), "access", next, nil, true},
		"the stored digest":         {offer(now.Add(time.Hour)), string(digestOf("join")), next, nil, true},
		"a short new token":         {offer(now), "own", "short", nil, true},
		"no token and no Secret":    {nil, "", next, nil, true},
	} {
		changes, err := test.secret.identify(strings.Fields(test.token), test.next, now)
		assert.Equal(t, test.refused, err != nil, name)
		var keys []string
		for key := range changes {
			keys = append(keys, key)
		}
		assert.ElementsMatch(t, test.changed, keys, name)
	}
}

func TestAStoredAgentSecretOpens(t *testing.T) {
	text, err := os.ReadFile("testdata/format-1.yaml")
	require.NoError(t, err)
	var stored corev1.Secret
	require.NoError(t, yaml.UnmarshalStrict(text, &stored))
	assert.Equal(t, SecretRef(Key{Name: "store-17"}).Name, stored.Name)
	assert.EqualValues(t, secretType, stored.Type)
	s := agentSecret(stored.Data)
	assert.True(t, s.isAgent("own") && s.grantsAccess("access"))
	assert.Equal(t, []string{"10.0.0.5:8443", "10.0.0.6:8443"}, s.gateways())
	_, err = s.identify([]string{"join"}, strings.Repeat("n", minTokenLength), time.Date(2027, 1, 1, 0, 30, 0, 0, time.UTC))
	assert.NoError(t, err)
}
