package remote

import (
	"errors"
	"net"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func TestALoadBalancerWithNoBackendAlwaysGivesOneMessage(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer listener.Close()
	wg.Go(func() {
		for i := 0; ; i++ {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = conn.Read(make([]byte, 1+i%2*http.DefaultMaxHeaderBytes)) // Closing with bytes unread sends a reset.
			_ = conn.Close()
		}
	})
	server := "https://" + listener.Addr().String()
	for range 4 {
		assert.EqualError(t, Ping(t.Context(), &rest.Config{Host: server}), server+" does not answer: it closes the connection")
	}
	lookup := errors.New("lookup api.example.com on 10.0.0.2:53: read udp 10.0.0.7:41234->10.0.0.2:53: i/o timeout")
	assert.EqualError(t, networkError{lookup}, "lookup api.example.com on 10.0.0.2:53: read udp 10.0.0.2:53: i/o timeout")
}
