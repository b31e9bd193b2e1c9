package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/endpoint"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

func serviceRef(service *v1.ServiceRef) object.Ref {
	return object.NewRef(gvr.Service, service.Namespace, service.Name)
}

// checkPath refuses a path that could lead out of the Service's proxy, to the rest of the cluster's API.
func checkPath(path string) error {
	parsed, err := url.ParseRequestURI(path)
	if path != "" && (err != nil || !strings.HasPrefix(path, "/") || endpoint.Climbs(parsed)) {
		return errors.New(`must begin with a slash, and have no ".."`)
	}
	return nil
}

// proxy returns the address at which a cluster's API server passes requests on to a Service, and a client for it.
func proxy(ctx context.Context, cluster *object.Client, service *v1.ServiceRef) (string, *http.Client, error) {
	var live corev1.Service
	if err := cluster.GetInto(ctx, serviceRef(service), &live); err != nil {
		return "", nil, err
	}
	port := service.Port
	if port == 0 && len(live.Spec.Ports) > 0 {
		port = live.Spec.Ports[0].Port
	}
	server, _, err := rest.DefaultServerUrlFor(cluster.Config())
	if err != nil {
		return "", nil, err
	}
	name := utilnet.JoinSchemeNamePort(service.Scheme, service.Name, fmt.Sprint(port))
	address := server.JoinPath("api/v1/namespaces", service.Namespace, "services", name, "proxy").String()
	return address + "/" + strings.TrimPrefix(service.Path, "/"), endpoint.NewClient(cluster.HTTPClient().Transport), nil
}

// checkAnswer returns why the expression does not hold for the Service's answer, with the start of that answer, or "".
func (g Gate) checkAnswer(ctx context.Context, cluster *object.Client) (failure string, _ error) {
	address, client, err := proxy(ctx, cluster, &g.HTTP.Service)
	if object.IsAbsent(err) {
		return "does not exist", nil
	} else if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", err
	}
	// The API server has just answered, so a request that fails now is the Service's failure.
	response, err := client.Do(request)
	if err != nil {
		return fmt.Sprintf("no answer: %v", endpoint.WithoutURL(err)), nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return fmt.Sprintf("the answer must be complete, and at most 1 MiB: %v", err), nil
	}
	headers := map[string]any{}
	for name := range response.Header {
		headers[strings.ToLower(name)] = response.Header.Get(name)
	}
	answer := map[string]any{"status": int64(response.StatusCode), "headers": headers, "body": string(body)}
	var parsed any
	if kjson.Unmarshal(body, &parsed) == nil {
		answer["json"] = parsed
	}
	switch holds, state, err := g.holds(&unstructured.Unstructured{Object: answer}); {
	case err != nil:
		return err.Error(), nil
	case !holds:
		return fmt.Sprintf("%s; the answer was %d %.200q", state, response.StatusCode, body), nil
	}
	return "", nil
}
