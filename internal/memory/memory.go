// Package memory fits Go's collector to a server whose heap is tiny on most days and large during a backlog.
package memory

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// Go's default, doubling between collections, collects a small heap far too often and lets a large one take
	// twice its size. Here a small heap grows by headroom, a medium one doubles up to roomy, and a large one grows by
	// minPercent.
	headroom   = 32 << 20
	roomy      = 288 << 20
	minPercent = 18
	// smallestHeap is where the runtime's own floor, which scales with the percentage, equals headroom.
	smallestHeap = 4 << 20

	// Memory goes back to the system when less than quietBytes was allocated for restAfter.
	restAfter  = 2 * time.Second
	quietBytes = 256 << 10
	// worthReturning is how much must have been allocated since the last time.
	worthReturning = 4 << 20
	// natsCacheAge is how long the embedded server holds on to what it has written.
	natsCacheAge = 10 * time.Second
)

// Tune runs until ctx ends. It does nothing if GOGC or GOMEMLIMIT is set.
func Tune(ctx context.Context) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	adjust(ctx)
	ticker := time.NewTicker(restAfter)
	defer ticker.Stop()
	var last, returned uint64
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-again:
			giveBack()
		case <-ticker.C:
			allocated := read("/gc/heap/allocs:bytes")
			// A collection costs by the size of the heap, so a large one waits for more garbage.
			if allocated-last < quietBytes && allocated-returned > max(worthReturning, read("/gc/heap/live:bytes")/8) {
				if giveBack(); allocated-returned > headroom {
					again = time.After(natsCacheAge)
				}
				returned = allocated
			}
			last = allocated
		}
	}
}

func giveBack() {
	runtime.GC() // pools keep their contents through one collection
	debug.FreeOSMemory()
}

// adjust runs again after each collection.
func adjust(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	scanned := read("/gc/heap/live:bytes") + read("/gc/scan/stack:bytes")
	debug.SetGCPercent(percent(scanned))
	runtime.AddCleanup(new([64]byte), adjust, ctx)
}

func percent(scanned uint64) int {
	live := max(int(scanned), smallestHeap)
	return max(minPercent, 100*min(max(headroom, live), roomy-live)/live)
}

func read(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
