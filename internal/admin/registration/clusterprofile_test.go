package registration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAClusterProfileHasTheProxyAndNoCredential(t *testing.T) {
	access, err := accessProvider(Target{Kubeconfig: []byte(`{kind: Config, contexts: [{name: c, context: {cluster: c, user: c}}],
  clusters: [{name: c, cluster: {server: "https://shop.invalid", proxy-url: "http://me:marker@proxy.invalid"}}], users: [{name: c, user: {token: marker}}]}`)})
	require.NoError(t, err)
	assert.Equal(t, "http://proxy.invalid", access["cluster"].(map[string]any)["proxy-url"])
	assert.NotContains(t, fmt.Sprint(access), "marker")
}
