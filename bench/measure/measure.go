// Package measure runs implementations side by side, and checks bide against targets.
package measure

import (
	"runtime"
	"slices"
	"time"
)

// Bide is the name of the implementation that targets apply to.
const Bide = "bide"

// A Result is one implementation's measurement. Lower is better, except in PerSecond.
type Result struct {
	Name   string
	Value  float64
	Unit   Unit
	Allocs float64 // per operation; negative where not counted
}

// A Loop is an implementation that can run its operation n times.
type Loop struct {
	Name string
	Run  func(n int)
}

const (
	roundCount     = 15
	sampleDuration = 15 * time.Millisecond
)

// Time returns the median time and allocations per operation of each loop.
// Short samples are interleaved, so that noise affects all loops equally.
func Time(loops ...Loop) []Result {
	iterationCounts := make([]int, len(loops))
	for i, l := range loops {
		iterationCounts[i] = calibrateIterations(l)
	}
	times, allocs := make([][]float64, len(loops)), make([][]float64, len(loops))
	for round := range roundCount {
		for offset := range loops {
			i := (round + offset) % len(loops)
			var before, after runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&before)
			elapsed := timeLoop(loops[i], iterationCounts[i])
			runtime.ReadMemStats(&after)
			times[i] = append(times[i], float64(elapsed)/float64(iterationCounts[i]))
			allocs[i] = append(allocs[i], float64(after.Mallocs-before.Mallocs)/float64(iterationCounts[i]))
		}
	}
	results := make([]Result, len(loops))
	for i, l := range loops {
		results[i] = Result{l.Name, Median(times[i]), Nanoseconds, Median(allocs[i])}
	}
	return results
}

func timeLoop(l Loop, n int) time.Duration {
	start := time.Now()
	l.Run(n)
	return time.Since(start)
}

// calibrateIterations returns the number of operations that take sampleDuration.
func calibrateIterations(l Loop) int {
	for n := 1; ; n *= 4 {
		if elapsed := timeLoop(l, n); elapsed >= sampleDuration/2 {
			return max(1, int(int64(n)*int64(sampleDuration)/int64(min(elapsed, timeLoop(l, n)))))
		}
	}
}

// A Trial is an implementation that returns one measurement for each call.
type Trial struct {
	Name string
	Run  func() float64
}

// Sample returns the median of n runs of each trial. Runs are interleaved.
func Sample(n int, unit Unit, trials ...Trial) []Result {
	values := make([][]float64, len(trials))
	for round := range n {
		for offset := range trials {
			i := (round + offset) % len(trials)
			values[i] = append(values[i], trials[i].Run())
		}
	}
	results := make([]Result, len(trials))
	for i, t := range trials {
		results[i] = Result{t.Name, Median(values[i]), unit, -1}
	}
	return results
}

// Median returns the median of values, which it sorts in place.
func Median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// Check panics if err is not nil, because a failed operation invalidates the measurement.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Must returns v, after [Check].
func Must[T any](v T, err error) T {
	Check(err)
	return v
}
