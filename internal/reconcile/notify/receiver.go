package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/endpoint"
	"slipway.dev/slipway/pkg/object"
)

const slack, teams, webhook = "slack", "teams", "webhook"

type receiver struct{ kind, secret string }

func receiverOf(spec v1.Receiver) receiver {
	switch {
	case spec.Slack != nil:
		return receiver{slack, spec.Slack.SecretRef.Name}
	case spec.Teams != nil:
		return receiver{teams, spec.Teams.SecretRef.Name}
	case spec.Webhook != nil:
		return receiver{webhook, spec.Webhook.SecretRef.Name}
	}
	return receiver{}
}

// String is also the receiver's key in what is stored.
func (r receiver) String() string { return r.kind + "/" + r.secret }

// Check returns a problem for each receiver whose Secret cannot be used from a namespace. It sends nothing.
func Check(ctx context.Context, admin *object.Client, namespace string, receivers []v1.Receiver) error {
	var problems []error
	for _, spec := range receivers {
		r := receiverOf(spec)
		if _, _, err := r.open(ctx, admin, namespace); err != nil {
			problems = append(problems, fmt.Errorf("%s would not be notified: %w", r, err))
		}
	}
	return errors.Join(problems...)
}

// open returns the receiver's address and, for a webhook, its signer.
func (r receiver) open(ctx context.Context, admin *object.Client, namespace string) (*endpoint.Endpoint, *webhooks.Webhook, error) {
	to, err := endpoint.FromSecret(ctx, admin, namespace, r.secret)
	if err != nil || r.kind != webhook {
		return to, nil, err
	}
	signer, err := webhooks.NewWebhook(to.SigningKey)
	if err != nil {
		return nil, nil, problem.New(`the Secret %s/%s needs a signingKey in base64, such as "openssl rand -base64 32" prints`, namespace, r.secret)
	}
	return to, signer, nil
}

func (r receiver) send(ctx context.Context, admin *object.Client, from *source, event v1.FleetEvent) error {
	to, signer, err := r.open(ctx, admin, from.Namespace)
	if err != nil {
		return err
	}
	body, err := json.Marshal(r.payload(from, event))
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.URL.String(), bytes.NewReader(body))
	if err != nil {
		return endpoint.WithoutURL(err)
	}
	request.Header.Set("Content-Type", "application/json")
	if signer != nil {
		id, now := fmt.Sprintf("%s-%d", from.id(), event.Sequence), time.Now()
		signature, err := signer.Sign(id, now, body)
		if err != nil {
			return err
		}
		request.Header.Set(webhooks.HeaderWebhookID, id)
		request.Header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
		request.Header.Set(webhooks.HeaderWebhookSignature, signature)
	}
	response, err := to.Client.Do(request)
	if err != nil {
		return endpoint.WithoutURL(err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s answered with status %d", to.URL.Host, response.StatusCode)
	}
	return nil
}

// payload puts an event's message only where the receiver reads no markup, because it may quote a cluster.
func (r receiver) payload(from *source, event v1.FleetEvent) any {
	type fields = map[string]any
	title := fmt.Sprintf("%s %s/%s: %s", from.Kind, from.Namespace, from.Name, event.Type)
	switch r.kind {
	case slack:
		section := func(text string) fields {
			// Slack asks for its three control characters to be escaped, and refuses a section of over 3,000 characters.
			text = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text)
			return fields{"type": "section", "text": fields{"type": "plain_text", "text": fmt.Sprintf("%.3000s", text), "emoji": false}}
		}
		return fields{"text": title, "blocks": []fields{section(title), section(event.Message)}, "unfurl_links": false, "unfurl_media": false}
	case teams:
		block := func(text, weight string) fields {
			return fields{"type": "RichTextBlock", "inlines": []fields{{"type": "TextRun", "text": text, "weight": weight}}}
		}
		card := fields{"type": "AdaptiveCard", "version": "1.4", "body": []fields{block(title, "bolder"), block(event.Message, "default")}}
		return fields{"type": "message", "attachments": []fields{{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}}}
	}
	data := fields{"kind": from.Kind, "namespace": from.Namespace, "name": from.Name, "message": event.Message}
	if event.Stage != "" {
		data["stage"] = event.Stage
	}
	if channel := from.Labels[v1.ChannelLabel]; channel != "" {
		data["channel"] = channel
	}
	return fields{"type": strings.ToLower(from.Kind) + "." + string(event.Type), "timestamp": event.Time, "data": data}
}
