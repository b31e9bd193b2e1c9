package connection

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rancher/kontainer-engine/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// serve answers each request with what answer returns for its body.
func serve(t *testing.T, answer func(request []byte) []byte) Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		_, _ = w.Write(answer(request))
	}))
	t.Cleanup(server.Close)
	return Client{URL: server.URL}
}

func TestOnlyTheKeysHolderCanAskReadOrAnswer(t *testing.T) {
	m, other := Metadata{ClusterID: "c-abcde"}.WithKey(), Metadata{ClusterID: "c-abcde"}.WithKey()
	want := Reply{Endpoint: "https://api", Token: "marker"}
	var sealed []byte
	got, err := serve(t, func(request []byte) []byte {
		assert.NoError(t, m.Verify(request))
		assert.Error(t, other.Verify(request))
		assert.Error(t, Metadata{ClusterID: "c-other", Key: m.Key}.Verify(request))
		assert.Error(t, Metadata{ClusterID: "c-abcde"}.Verify(request))
		sealed, _ = m.Seal(request, want)
		return sealed
	}).Connect(t.Context(), m)
	require.NoError(t, err)
	assert.Equal(t, want, got)
	assert.NotContains(t, string(sealed), "marker")

	for name, answer := range map[string]func([]byte) []byte{
		"an earlier reply": func([]byte) []byte { return sealed },
		"the request":      func(request []byte) []byte { return request },
		"another key's":    func(request []byte) []byte { reply, _ := other.Seal(request, want); return reply },
	} {
		_, err := serve(t, answer).Connect(t.Context(), m)
		assert.ErrorContains(t, err, "is not the Slipway server's", name)
	}
}

// JSON takes six bytes for this character, so such a token fits in its own Secret but not in Rancher's.
func TestAReplyThatRancherCouldNotStoreIsRefused(t *testing.T) {
	_, err := Metadata{}.WithKey().Seal(nil, Reply{Token: strings.Repeat("<", 200<<10)})
	assert.ErrorContains(t, err, "more than 512 KiB")
}

func TestAReplyKeepsWhatRancherStored(t *testing.T) {
	stored := &types.ClusterInfo{Endpoint: "https://api", ServiceAccountToken: "token", Metadata: map[string]string{"other": "kept"}}
	reply := Metadata{ClusterID: "c-abcde"}.AddedTo(stored)
	assert.Equal(t, "https://api", reply.Endpoint)
	assert.Equal(t, "token", reply.ServiceAccountToken)
	assert.Equal(t, map[string]string{"other": "kept", "slipwayMetadata": `{"format":1,"clusterID":"c-abcde"}`}, reply.Metadata)
}

func FuzzMetadata(f *testing.F) {
	f.Add(`{"format":1,"clusterID":"c-1","namespace":"a","name":"b","waitSeconds":5}`)
	f.Fuzz(func(t *testing.T, text string) {
		m, err := ReadMetadata(map[string]string{MetadataKey: text})
		if err != nil {
			return
		}
		m = m.WithKey()
		again, err := ReadMetadata(m.AddedTo(nil).Metadata)
		require.NoError(t, err)
		m.Format = format
		assert.Equal(t, m, again)
	})
}
