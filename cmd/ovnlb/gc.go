package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	minHeadroom        = 16 << 20
	minHeadroomPercent = 33
)

// paceCollector sets the heap's room for garbage after each collection, unless GOGC does. Go's
// default of 100% collects a small heap needlessly often, and doubles a large cache.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	const smallestHeap = 4 << 20 // that the runtime reckons with
	debug.SetGCPercent(max(minHeadroomPercent, int(100*minHeadroom/max(live[0].Value.Uint64(), smallestHeap))))
	runtime.AddCleanup(new([32]byte), func(struct{}) { paceCollector() }, struct{}{})
}
