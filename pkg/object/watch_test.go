package object

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/cache"
)

func TestAWatchThatResumesWakesItsWaiters(t *testing.T) {
	changed := make(chan struct{}, 1)
	w := &sharedWatch{waiters: map[chan struct{}]cache.ObjectName{changed: {Name: "a"}}}
	require.NoError(t, w.Replace(nil, "1"))
	require.Error(t, w.record(io.EOF))
	<-changed
	_, current, _ := w.snapshot(cache.ObjectName{Name: "a"}, "")
	require.False(t, current)

	require.NoError(t, w.record(nil))
	require.Len(t, changed, 1)
}
