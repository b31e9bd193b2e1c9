package server

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/rancher/management"
	"slipway.dev/slipway/pkg/object"
)

const (
	// driverPath ends in the file name from which Rancher derives the driver's name.
	driverPath    = "/kontainer-engine-driver-" + management.DriverName
	extensionPath = "/extension"
)

// registration returns the KontainerDriver and the UIPlugin. The server makes them, because only it knows what its image holds.
func (o Options) registration(binary string) ([]*unstructured.Unstructured, error) {
	checksum, err := checksumOf(binary)
	if err != nil {
		return nil, err
	}
	var extension struct {
		Version string
		Rancher struct{ Annotations map[string]any }
	}
	text, err := os.ReadFile(filepath.Join(o.Extension, "plugin", "package.json"))
	if err == nil {
		err = json.Unmarshal(text, &extension)
	}
	if err != nil {
		return nil, problem.Field("--extension", `%v; name the folder that "make ui" writes`, err)
	}
	// Rancher downloads again only when a URL changes, and never sends a fragment.
	driver := manifest(management.Driver, map[string]any{
		"active": true, "builtIn": false, "url": o.URL + driverPath + "#sha256=" + checksum, "checksum": checksum,
	})
	driver.SetAnnotations(map[string]string{management.NamespacesAnnotation: strings.Join(o.Namespaces, ",")})
	return []*unstructured.Unstructured{driver, manifest(management.Plugin, map[string]any{"plugin": map[string]any{
		"name": management.DriverName, "version": extension.Version, "endpoint": o.URL + extensionPath, "metadata": extension.Rancher.Annotations,
	}})}, nil
}

func manifest(ref object.Ref, spec map[string]any) *unstructured.Unstructured {
	o := &unstructured.Unstructured{Object: map[string]any{"apiVersion": ref.APIVersion, "kind": ref.Kind, "spec": spec}}
	o.SetNamespace(ref.Namespace)
	o.SetName(ref.Name)
	return o
}

func checksumOf(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// register applies the objects, and keeps trying until ctx ends, since Rancher may still be starting.
func (s *server) register(ctx context.Context, objects []*unstructured.Unstructured) {
	for _, o := range objects {
		_ = wait.PollUntilContextCancel(ctx, 5*time.Second, true, func(ctx context.Context) (bool, error) {
			err := s.rancher.Do(ctx, object.RefOf(o), func(ctx context.Context, r dynamic.ResourceInterface) error {
				_, err := r.Apply(ctx, o.GetName(), o, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
				return err
			})
			if err != nil {
				s.Logger.Warn("cannot register with Rancher; trying again", "kind", o.GetKind(), "error", err)
			}
			return err == nil, nil
		})
	}
}
