package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"

	"slipway.dev/slipway/sandbox/internal/cluster"
	"slipway.dev/slipway/sandbox/internal/home"
)

// Connect returns the endpoint of the sandbox that runs in a folder.
func Connect(dir home.Dir) (Endpoint, error) {
	var endpoint Endpoint
	if _, held := dir.Supervisor(); !held {
		return endpoint, fmt.Errorf("no sandbox runs in %s; start one with `slipway sandbox up`", dir)
	}
	data, err := os.ReadFile(dir.Control())
	if err != nil {
		return endpoint, fmt.Errorf("the sandbox in %s is not ready; `slipway sandbox up` waits for it", dir)
	}
	return endpoint, json.Unmarshal(data, &endpoint)
}

// Status describes the sandbox.
func (e Endpoint) Status(ctx context.Context) (status Status, err error) {
	err = e.call(ctx, http.MethodGet, "/status", cluster.Key{}, nil, &status)
	return status, err
}

// Create starts a standalone cluster.
func (e Endpoint) Create(ctx context.Context, name string, spec cluster.Standalone) (info cluster.Info, err error) {
	err = e.call(ctx, http.MethodPost, "/cluster", cluster.Key{Name: name}, spec, &info)
	return info, err
}

// Delete removes a standalone cluster.
func (e Endpoint) Delete(ctx context.Context, key cluster.Key) error {
	return e.call(ctx, http.MethodDelete, "/cluster", key, nil, new(any))
}

// Set applies the action "stop", "hang" or "start" to a cluster's API server.
func (e Endpoint) Set(ctx context.Context, key cluster.Key, action string) error {
	return e.call(ctx, http.MethodPost, "/cluster/"+action, key, nil, new(any))
}

// LoadImages puts the images of an archive into the registry of real machines, and returns their names.
func (e Endpoint) LoadImages(ctx context.Context, archive Archive) (names []string, err error) {
	err = e.call(ctx, http.MethodPost, "/images", cluster.Key{}, archive, &names)
	return names, err
}

func (e Endpoint) call(ctx context.Context, method, path string, key cluster.Key, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	query := url.Values{"namespace": {key.Namespace}, "name": {key.Name}}
	req, err := http.NewRequestWithContext(ctx, method, e.URL+path+"?"+query.Encode(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+e.Token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return fmt.Errorf("the sandbox does not answer: %w", err)
	}
	defer func() { _ = resp.Body.Close() }()
	body, err = io.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		return errors.New(string(bytes.TrimSpace(body)))
	}
	return json.Unmarshal(body, out)
}
