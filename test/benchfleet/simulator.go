package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// simulator is the process that serves the simulated clusters.
type simulator struct {
	cmd    *exec.Cmd
	config *clientcmdapi.Config
	url    string
	client *http.Client
}

func (b *bench) startSimulator(ctx context.Context, clusters int) error {
	file := filepath.Join(b.dir, "simulated")
	s := &simulator{cmd: b.command(ctx, "slipway-sandbox", "simulate", file, "--clusters", strconv.Itoa(clusters))}
	out, err := s.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := s.cmd.Start(); err != nil {
		return err
	}
	b.simulator = s
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		return fmt.Errorf("the simulator did not start: %w", err)
	}
	s.config, err = clientcmd.LoadFromFile(file)
	if err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", file)
	if err != nil {
		return err
	}
	s.url = config.Host
	s.client, err = rest.HTTPClientFor(config)
	return err
}

func (s *simulator) kubeconfig(i int) ([]byte, error) {
	config := s.config.DeepCopy()
	for _, cluster := range config.Clusters {
		cluster.Server += fmt.Sprint("/clusters/", i)
	}
	return clientcmd.Write(*config)
}

// set takes the action "hang" or "start".
func (s *simulator) set(ctx context.Context, action string, i int) error {
	_, err := fetch(ctx, s.client, http.MethodPost, fmt.Sprintf("%s/%s/%d", s.url, action, i))
	return err
}

func (s *simulator) counts(ctx context.Context) (counts struct{ Requests, Writes float64 }, err error) {
	data, err := fetch(ctx, s.client, http.MethodGet, s.url+"/counts")
	if err == nil {
		err = json.Unmarshal(data, &counts)
	}
	return counts, err
}

func fetch(ctx context.Context, client *http.Client, method, url string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %s", url, resp.Status)
	}
	return io.ReadAll(resp.Body)
}

// expect checks a key of the storefront ConfigMap in a cluster, so that no result relies on a record's status alone.
func (s *simulator) expect(ctx context.Context, i int, key, want string) error {
	data, err := fetch(ctx, s.client, http.MethodGet, fmt.Sprintf("%s/clusters/%d/api/v1/namespaces/shop/configmaps/storefront", s.url, i))
	if err != nil {
		return err
	}
	var configMap struct{ Data map[string]string }
	if err := json.Unmarshal(data, &configMap); err != nil || configMap.Data[key] == want {
		return err
	}
	return fmt.Errorf("cluster %d is said to be ready, but its %s is %q and not %q", i, key, configMap.Data[key], want)
}
