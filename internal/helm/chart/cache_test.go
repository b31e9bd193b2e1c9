package chart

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
		c, fetched := &cache[string]{limit: 2, ttl: time.Minute}, ""
		get := func(keys string) {
			for _, key := range keys {
				<-time.After(time.Second)
				_, err := c.get(t.Context(), string(key), func() (string, int, error) { fetched += string(key); return "", 1, nil })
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
		c := &cache[string]{limit: 1}
		first, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		go func() {
			_, _ = c.get(first, "key", func() (string, int, error) { <-first.Done(); return "", 0, first.Err() })
		}()
		synctest.Wait()
		got, err := c.get(t.Context(), "key", func() (string, int, error) { return "second", 1, nil })
		require.NoError(t, err)
		assert.Equal(t, "second", got)
	})
}
