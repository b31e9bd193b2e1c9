package operator

import (
	"os"
	"runtime"
	"runtime/debug"
	runtimemetrics "runtime/metrics"

	"slipway.dev/slipway/internal/base/bounded"
)

const (
	// reserve is the part of Options.MemoryLimit that is left for the binary, and for the subprocesses that render.
	reserve = 64<<20 + bounded.MaxMemory
	// overloadAt is the percentage of the rest that may be live before the operator counts as overloaded.
	overloadAt = 65
	// gcPercent lets garbage be twice the live heap while that is far below the limit.
	gcPercent = 200
	// runnablePerCore is how many goroutines may wait for each core before the operator counts as overloaded.
	runnablePerCore = 8
)

// ownMemory returns what the garbage collector keeps the process within.
func ownMemory(limit int64) int64 { return max(limit-reserve, limit/2) }

// limitMemory sets the garbage collector up, as far as Go's own variables have not.
func limitMemory(limit int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(ownMemory(limit))
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}

// shortOfResources reports whether more work at once would only wait for CPU, or could exhaust the memory.
func shortOfResources(memoryLimit int64) bool {
	samples := []runtimemetrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}, {Name: "/sched/goroutines/runnable:goroutines"},
	}
	runtimemetrics.Read(samples)
	inUse, runnable := samples[0].Value.Uint64()+samples[1].Value.Uint64(), samples[2].Value.Uint64()
	return inUse > uint64(ownMemory(memoryLimit)/100*overloadAt) || runnable > uint64(runnablePerCore*runtime.GOMAXPROCS(0))
}
