package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"
)

// asSandbox turns the test binary into the sandbox's, so that the tests always run the code beside them.
const asSandbox = "SLIPWAY_SANDBOX_TEST_AS_MAIN"

const (
	waitTimeout = 2 * time.Minute
	tick        = 100 * time.Millisecond
)

// TestMain gives the tests a sandbox of their own. It needs what `make sandbox` builds.
func TestMain(m *testing.M) {
	if os.Getenv(asSandbox) != "" {
		main()
	}
	log.SetLogger(logr.Discard())
	code, err := withSandbox(m.Run)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func withSandbox(run func() int) (code int, err error) {
	bin, err := filepath.Abs("../bin")
	if err != nil {
		return 0, err
	}
	dir, err := os.MkdirTemp("", "sandbox-test-")
	if err != nil {
		return 0, err
	}
	for name, value := range map[string]string{"SLIPWAY_SANDBOX_DIR": dir, "PATH": bin + ":" + os.Getenv("PATH")} {
		if err := os.Setenv(name, value); err != nil {
			return 0, err
		}
	}
	// A test binary that panics or is killed runs no deferred call, but its pipes do close.
	down := exec.Command("/bin/sh", "-c", `trap '' INT; read _; exec "$0" down`, os.Args[0])
	down.Env = command(dir).Env
	pipe, err := down.StdinPipe()
	if err == nil {
		err = down.Start()
	}
	if err != nil {
		return 0, err
	}
	defer func() { _, _ = pipe.Close(), down.Wait() }()
	if out, err := command(dir, "up").CombinedOutput(); err != nil {
		return 0, fmt.Errorf("%w: %s", err, out)
	}
	return run(), nil
}

func command(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], args...)
	cmd.Env = append(os.Environ(), asSandbox+"=1", "SLIPWAY_SANDBOX_DIR="+dir)
	return cmd
}

// sandbox runs a command line that must succeed, and returns its standard output.
func sandbox(t *testing.T, dir string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := command(dir, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return string(out)
}

// kube is a cluster seen from one namespace.
type kube struct {
	client.Client
	namespace string
}

func connect(t *testing.T, cfg *rest.Config, namespace string) kube {
	t.Helper()
	cfg.QPS = -1
	c, err := client.New(cfg, client.Options{})
	require.NoError(t, err)
	return kube{c, namespace}
}

func (k kube) parse(t *testing.T, manifests string) (objects []*unstructured.Unstructured) {
	t.Helper()
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		object := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte(document), object))
		if object.GetNamespace() == "" {
			object.SetNamespace(k.namespace)
		}
		objects = append(objects, object)
	}
	return objects
}

// apply applies the manifests and returns them as stored.
func (k kube) apply(t *testing.T, manifests string) []*unstructured.Unstructured {
	t.Helper()
	objects := k.parse(t, manifests)
	for _, object := range objects {
		require.NoError(t, k.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("test"), client.ForceOwnership))
	}
	return objects
}

func (k kube) patch(t *testing.T, object client.Object, patch string) {
	t.Helper()
	require.NoError(t, k.Patch(t.Context(), object, client.RawPatch(client.Merge.Type(), []byte(patch))))
}

// awaitCondition waits until a condition has the given status or reason, and returns it.
func (k kube) awaitCondition(t *testing.T, object *unstructured.Unstructured, kind, statusOrReason string) (found metav1.Condition) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		require.NoError(c, k.Get(t.Context(), client.ObjectKeyFromObject(object), object))
		var view struct {
			Status struct {
				Conditions []metav1.Condition `json:"conditions"`
			} `json:"status"`
		}
		require.NoError(c, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &view))
		condition := meta.FindStatusCondition(view.Status.Conditions, kind)
		require.NotNil(c, condition, "%s has no condition %s", object.GetName(), kind)
		require.Contains(c, []int64{0, object.GetGeneration()}, condition.ObservedGeneration)
		require.Contains(c, []string{string(condition.Status), condition.Reason}, statusOrReason, condition.Message)
		found = *condition
	})
	return found
}

func (k kube) exists(ctx context.Context, object client.Object) bool {
	return k.Get(ctx, client.ObjectKeyFromObject(object), object) == nil
}

func (k kube) awaitGone(t *testing.T, object client.Object) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		require.ErrorContains(c, k.Get(t.Context(), client.ObjectKeyFromObject(object), object), "not found")
	})
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, waitTimeout, tick)
}

func testdata(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return string(data)
}
