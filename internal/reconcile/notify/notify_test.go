package notify

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

func TestAReceiverGetsWhatItLacks(t *testing.T) {
	text, err := os.ReadFile("testdata/format-1.json")
	require.NoError(t, err)
	var stored progress
	require.NoError(t, json.Unmarshal(text, &stored))
	from := &source{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1.IDAnnotation: stored.ID}}}
	for _, age := range []time.Duration{30 * time.Hour, 2 * time.Hour, time.Hour, time.Minute} {
		from.Status.Events = v1.AppendEvent(from.Status.Events, v1.FleetEvent{Time: metav1.NewTime(time.Now().Add(-age))})
	}
	events, known := from.Status.Events, receiver{slack, "chat"}

	assert.Equal(t, events[2:], from.unsent(stored, known))
	assert.Equal(t, events[3:], from.unsent(stored, receiver{teams, "chat"}), "a new receiver gets no old news")
	stored.Sent[known.String()] = 0
	assert.Equal(t, events[1:], from.unsent(stored, known), "an event is tried for a day")
}
