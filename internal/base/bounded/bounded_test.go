package bounded

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/test/leak"
)

// order tells the test's task what to do.
type order struct {
	Do    string
	Value any
}

var (
	testTasks = &Group{Name: "test"}
	testTask  = Define(testTasks, obey)
)

func init() {
	if os.Getenv(groupVariable) != "" {
		fmt.Print("A package of an embedding program may print while it is initialized.")
	}
	testTasks.Serve()
}

func TestMain(m *testing.M) {
	if address := os.Getenv("BOUNDED_TEST_PARENT"); address != "" {
		_, err := testTask.Run(context.Background(), "task", order{Do: "connect", Value: address})
		panic(err)
	}
	// Only the size of the limits differs from the product's, to save the tests half a minute.
	quickLimits.CPU, fullLimits.CPU = 500*time.Millisecond, 3*time.Second
	leak.Check(m)
}

func recurse(n int) int { return recurse(n+1) + 1 } //nolint:staticcheck // It is meant not to end.

func obey(call *Call, o order) (any, error) {
	call.At("file.yaml")
	switch o.Do {
	case "pid":
		return os.Getpid(), nil
	case "loop":
		for n := 0; ; n++ {
			_ = fmt.Sprint(n)
		}
	case "grow":
		for kept := []string{}; len(kept) < 2000; {
			kept = append(kept, strings.Repeat("x", 1<<20))
		}
	case "allocate":
		return len(strings.Repeat("x", int(o.Value.(int64)))), nil
	case "recurse":
		return recurse(0), nil
	case "result":
		return make([]byte, maxOutput+1), nil
	case "panic":
		panic(o.Value)
	case "fail":
		return nil, errors.New("wrong")
	case "connect":
		connection, err := net.Dial("tcp", o.Value.(string))
		if err == nil {
			_, _ = fmt.Fprintln(connection, "working")
			_, err = connection.Read(make([]byte, 1))
		}
		return nil, err
	}
	return o.Value, nil
}

func TestValuesArriveWithTheirTypes(t *testing.T) {
	values := map[string]any{
		"integer": int64(1) << 60, "negative": int64(-1), "float": 1.0, "text": "\xff\x00", "null": nil,
		"list": []any{}, "map": map[string]any{}, "bytes": []byte("a"), "nested": []any{map[string]any{"a": true}},
	}
	got, err := testTask.Run(t.Context(), "task", order{Value: values})
	require.NoError(t, err)
	assert.Equal(t, values, got)
}

func TestAFailureKeepsItsTextAndAPanicDoesNot(t *testing.T) {
	_, err := testTask.Run(t.Context(), "task", order{Do: "fail"})
	assert.EqualError(t, err, "wrong")

	_, err = testTask.Run(t.Context(), "task", order{Do: "panic", Value: "hunter2"})
	require.ErrorIs(t, err, ErrSubprocess)
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestExceedingALimitIsAProblemWithTheFilesName(t *testing.T) {
	for _, c := range []struct {
		order order
		want  string
	}{
		{order{Do: "loop"}, "s of CPU time"},
		{order{Do: "grow"}, "512 MiB of memory"},
		{order{Do: "allocate", Value: 2 << 30}, "512 MiB of memory"},
		{order{Do: "recurse"}, "64 MiB of stack"},
		{order{Do: "result"}, "64 MiB of data"},
	} {
		t.Run(c.order.Do, func(t *testing.T) {
			_, err := testTask.Run(t.Context(), "task", c.order)
			require.ErrorAs(t, err, new(*LimitError))
			assert.True(t, problem.Terminal(err))
			assert.Regexp(t, "^file.yaml: .*"+c.want, err.Error())
		})
	}
}

func TestWorkPastTheQuickLimitsSucceeds(t *testing.T) {
	got, err := testTask.Run(t.Context(), "task", order{Do: "allocate", Value: 200 << 20})
	require.NoError(t, err)
	assert.EqualValues(t, 200<<20, got)
}

func TestASubprocessIsReusedAndReplacedWhenKilled(t *testing.T) {
	pid := func() int {
		got, err := testTask.Run(t.Context(), "task", order{Do: "pid"})
		require.NoError(t, err)
		return int(got.(int64))
	}
	first := pid()
	require.NotEqual(t, os.Getpid(), first)
	require.Equal(t, first, pid())
	process, err := os.FindProcess(first)
	require.NoError(t, err)
	require.NoError(t, process.Kill())
	assert.NotEqual(t, first, pid())
}

func TestAnIdleSubprocessExits(t *testing.T) {
	var idle idleProcesses
	process, err := startProcess(testTasks.Name)
	require.NoError(t, err)
	idle.keep(process)
	process.expiry.Reset(0)
	gone := func() bool { return errors.Is(process.command.Process.Signal(syscall.Signal(0)), os.ErrProcessDone) }
	require.Eventually(t, gone, time.Minute, 10*time.Millisecond)
	assert.Nil(t, idle.take())
}

// awaitWork listens for the task "connect". The connection that it gives ends when the subprocess does.
func awaitWork(t *testing.T, start func(address string)) io.Reader {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	start(listener.Addr().String())
	connection, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	require.NoError(t, connection.SetDeadline(time.Now().Add(time.Minute)))
	reader := bufio.NewReader(connection)
	_, err = reader.ReadString('\n')
	require.NoError(t, err)
	return reader
}

func TestTheContextsEndStopsTheSubprocess(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	connection := awaitWork(t, func(address string) {
		go func() {
			_, err := testTask.Run(ctx, "task", order{Do: "connect", Value: address})
			ended <- err
		}()
	})
	cancel()
	assert.ErrorIs(t, <-ended, context.Canceled)
	_, err := io.ReadAll(connection)
	assert.NoError(t, err)
}

func TestASubprocessEndsWithItsKilledParent(t *testing.T) {
	parent := exec.Command(os.Args[0])
	connection := awaitWork(t, func(address string) {
		parent.Env = append(os.Environ(), "BOUNDED_TEST_PARENT="+address)
		require.NoError(t, parent.Start())
	})
	require.NoError(t, parent.Process.Kill())
	require.Error(t, parent.Wait())
	_, err := io.ReadAll(connection)
	assert.NoError(t, err)
}
