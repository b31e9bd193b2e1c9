package bounded

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math"
	"os"
	"os/signal"
	"reflect"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"syscall"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// groupVariable names the group that a subprocess serves.
const groupVariable = "SLIPWAY_SUBPROCESS"

// Serve runs the group's tasks and never returns if this process is one of the group's subprocesses. Otherwise it does
// nothing.
func (g *Group) Serve() {
	if os.Getenv(groupVariable) != g.Name {
		return
	}
	// A terminal and systemd signal every process of a program. The parent decides when the work ends.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	// Helm logs warnings that can quote values.
	slog.SetDefault(slog.New(slog.DiscardHandler))
	log.SetOutput(io.Discard)
	debug.SetMaxStack(maxStack)
	debug.SetGCPercent(300)

	// Requests are read even while a task runs. The pipe closes when the parent ends, however it ends.
	requests := make(chan request)
	go func() {
		for decoder := decoding.NewDecoder(os.Stdin); ; {
			var r request
			exitOn(decoder.Decode(&r))
			requests <- r
		}
	}()
	_, err := fmt.Print("\n", readyLine, "\n")
	exitOn(err)
	send := func(r response) { exitOn(writeResponse(os.Stdout, r)) }
	for r := range requests {
		send(g.handle(r, &Call{limits: r.Limits, send: send}))
	}
}

// exitOn ends a subprocess that has lost its parent.
func exitOn(err error) {
	if err != nil {
		syscall.Exit(0)
	}
}

func (g *Group) handle(r request, call *Call) response {
	// The collector works harder near its soft limit, so garbage does not count against the hard one.
	debug.SetMemoryLimit(int64(r.Limits.Memory) / 4 * 3)
	done := make(chan struct{})
	defer close(done)
	go enforce(r.Limits, done)

	var output []byte
	result, err := g.tasks[r.Task](call, r.Input)
	if err == nil {
		output, err = cbor.Marshal(result)
	}
	// A short task can exceed the limit between two checks, and the next task in this process would be blamed.
	enforceMemory(r.Limits)
	if len(output) > maxOutput {
		err = limitError("it expands past the limit of %d MiB of data; look for a long loop, or for YAML aliases", maxOutput>>20)
	}
	limit, exceeded := errors.AsType[*LimitError](err)
	switch {
	case exceeded:
		return response{Limit: limit}
	case err != nil:
		return response{Failure: shorten(err.Error())}
	}
	return response{Output: output}
}

// enforce ends the process when it exceeds a limit. The runtime counts an allocation before its pages are touched, so
// even a single huge one is seen in time. Limits of the kernel would not do: macOS does not enforce them, and on Linux
// they count address space that Go only reserves.
func enforce(l limits, done <-chan struct{}) {
	began := cpuTime()
	ticker := time.NewTicker(5 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
		}
		enforceMemory(l)
		if cpuTime()-began > l.CPU {
			syscall.Exit(exitCPU)
		}
	}
}

func enforceMemory(l limits) {
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(memory)
	if memory[0].Value.Uint64()-memory[1].Value.Uint64() > uint64(l.Memory) {
		syscall.Exit(exitMemory)
	}
}

// shorten drops the middle of a long message. A template can fail with text of any length.
func shorten(text string) string {
	const kept = 16 << 10
	if len(text) <= 2*kept {
		return text
	}
	return strings.ToValidUTF8(text[:kept]+" ... "+text[len(text)-kept:], "")
}

// readyLine is the line after which a subprocess's responses begin. Other packages may print while they are initialized.
const readyLine = "\x00slipway subprocess"

// request asks a subprocess to run a task.
type request struct {
	Task   int
	Limits limits
	Input  cbor.RawMessage
}

// response is either progress, with only At set, or the end of a run.
type response struct {
	At string

	Output  cbor.RawMessage
	Failure string
	Limit   *LimitError
}

// decoding gives free-form values the types that Helm's values have. CBOR's own limits are lifted, since memory is limited.
var decoding, _ = cbor.DecOptions{ // The options are valid.
	DefaultMapType:   reflect.TypeFor[map[string]any](),
	IntDec:           cbor.IntDecConvertSignedOrBigInt,
	UTF8:             cbor.UTF8DecodeInvalid,
	MaxNestedLevels:  math.MaxUint16,
	MaxArrayElements: math.MaxInt32,
	MaxMapPairs:      math.MaxInt32,
}.DecMode()

// writeResponse puts a zero byte and the length before a response, which tells it from the text of a crash.
func writeResponse(to io.Writer, r response) error {
	data, err := cbor.Marshal(r)
	if err == nil {
		_, err = to.Write(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(data))), data...))
	}
	return err
}

// readResponse leaves unread anything that is not a response.
func readResponse(from *bufio.Reader) (r response, err error) {
	header, err := from.Peek(5)
	if err != nil {
		return r, err
	}
	if header[0] != 0 {
		return r, errors.New("it printed text in place of a response")
	}
	data := make([]byte, len(header)+int(binary.BigEndian.Uint32(header[1:])))
	if _, err := io.ReadFull(from, data); err != nil {
		return r, err
	}
	err = decoding.Unmarshal(data[len(header):], &r)
	return r, err
}
