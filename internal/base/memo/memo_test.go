package memo

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCacheDropsTheLeastRecentlyUsedAndTheStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, fetched := &Cache[string, string]{Limit: 2, TTL: time.Minute}, ""
		get := func(keys string) {
			for _, key := range keys {
				<-time.After(time.Second)
				_, err := c.Get(t.Context(), string(key), func() (string, int, error) { fetched += string(key); return "", 1, nil })
				require.NoError(t, err)
			}
		}
		get("abacab")
		assert.Equal(t, "abcb", fetched)
		<-time.After(time.Minute)
		get("b")
		assert.Equal(t, "abcbb", fetched)
	})
}

func TestOneCallersCancellationDoesNotFailAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Cache[string, string]{Limit: 1}
		first, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		go func() {
			_, _ = c.Get(first, "key", func() (string, int, error) { <-first.Done(); return "", 0, first.Err() })
		}()
		synctest.Wait()
		got, err := c.Get(t.Context(), "key", func() (string, int, error) { return "second", 1, nil })
		require.NoError(t, err)
		assert.Equal(t, "second", got)
	})
}

func TestAResultThatWasForgottenDuringItsFetchIsNotKept(t *testing.T) {
	c := &Cache[string, string]{Limit: 1}
	_, err := c.Get(t.Context(), "key", func() (string, int, error) { c.Forget("key"); return "stale", 1, nil })
	require.NoError(t, err)
	got, err := c.Get(t.Context(), "key", func() (string, int, error) { return "fresh", 1, nil })
	require.NoError(t, err)
	assert.Equal(t, "fresh", got)
}

func TestAPanicInAFetchBlocksNoLaterCaller(t *testing.T) {
	c := &Cache[string, string]{Limit: 1}
	assert.Panics(t, func() { _, _ = c.Get(t.Context(), "key", func() (string, int, error) { panic("broken") }) })
	got, err := c.Get(t.Context(), "key", func() (string, int, error) { return "second", 1, nil })
	require.NoError(t, err)
	assert.Equal(t, "second", got)
}
