// Package soak detects resource leaks, and runs the tests named TestSoak.
package soak

import (
	"cmp"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/bide/bide/backoff"
)

// Usage holds the goroutine count, open file count and heap bytes of the process.
type Usage struct{ Goroutines, Files, Heap int }

// Measure runs the garbage collector, and returns the remaining usage.
func Measure() Usage {
	var memStats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second cycle empties each sync.Pool
	runtime.ReadMemStats(&memStats)
	var files []os.DirEntry
	if runtime.GOOS == "linux" { // Wine shows its host's /proc, with descriptors for each thread
		files, _ = os.ReadDir("/proc/self/fd")
	}
	return Usage{runtime.NumGoroutine(), len(files), int(memStats.HeapAlloc)}
}

// Length returns the duration of a soak test: a second, or the duration in BIDE_SOAK.
func Length(t *testing.T) time.Duration {
	t.Helper()
	duration, err := backoff.ParseDuration(cmp.Or(os.Getenv("BIDE_SOAK"), "1s"))
	if err != nil {
		t.Fatal("BIDE_SOAK: ", err)
	}
	return duration
}

// Run repeats round for [Length], and fails the test if goroutines, open files
// or the heap have grown since the first round. Before it measures it calls
// closeIdle, which closes resources that may stay open between rounds.
func Run(t *testing.T, round, closeIdle func()) {
	t.Helper()
	duration := Length(t)
	round()
	closeIdle()
	time.Sleep(100 * time.Millisecond)
	before, roundCount := Measure(), 0
	for start := time.Now(); time.Since(start) < duration; roundCount++ {
		round()
	}
	// Poll, because goroutines and files are released asynchronously.
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		closeIdle()
		after := Measure()
		isStable := after.Goroutines <= before.Goroutines && after.Files <= before.Files && after.Heap <= before.Heap+1<<20
		if isStable || time.Since(start) > 10*time.Second {
			t.Logf("%d rounds: from %+v to %+v", roundCount, before, after)
			if !isStable {
				t.Error("usage grew, expected no more goroutines or files, and at most 1 MiB more heap")
			}
			return
		}
	}
}
