package notify

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

func TestTextFromAClusterStaysText(t *testing.T) {
	from := &source{TypeMeta: metav1.TypeMeta{Kind: "Rollout"}, ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "up"}}
	event := v1.FleetEvent{Type: v1.EventFailed, Message: `<!channel> & [log in](https://example.com) *"now"*`}
	for kind, want := range map[string]string{
		slack: `{"text": "Rollout shop/up: Failed", "unfurl_links": false, "unfurl_media": false, "blocks": [
			{"type": "section", "text": {"type": "plain_text", "emoji": false, "text": "Rollout shop/up: Failed"}},
			{"type": "section", "text": {"type": "plain_text", "emoji": false, "text": "&lt;!channel&gt; &amp; [log in](https://example.com) *\"now\"*"}}]}`,
		teams: `{"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": {
			"type": "AdaptiveCard", "version": "1.4", "body": [
			{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "weight": "bolder", "text": "Rollout shop/up: Failed"}]},
			{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "weight": "default", "text": "<!channel> & [log in](https://example.com) *\"now\"*"}]}]}}]}`,
	} {
		got, err := json.Marshal(receiver{kind: kind}.payload(from, event))
		require.NoError(t, err)
		assert.JSONEq(t, want, string(got), kind)
	}
}
