package retry

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/bench/measure"
)

// Each contender is measured in a process of its own, because the runtime
// reuses dead goroutines and sizes new stacks by those that it has seen.
const contenderVariable = "BIDE_BENCH_PAUSING"

func init() {
	if name := os.Getenv(contenderVariable); name != "" {
		fmt.Print(measureLoopMemory(name))
		os.Exit(0)
	}
}

func measurePausingLoops() []measure.Result {
	trial := func(name string) measure.Trial {
		return measure.Trial{Name: name, Run: func() float64 {
			cmd := exec.Command(measure.Must(os.Executable()))
			cmd.Env = append(os.Environ(), contenderVariable+"="+name)
			return measure.Must(strconv.ParseFloat(string(measure.Must(cmd.Output())), 64))
		}}
	}
	return measure.Sample(3, measure.Bytes, trial(measure.Bide), trial(handWritten))
}

// measureLoopMemory returns the heap and stack that each pausing loop holds.
func measureLoopMemory(name string) float64 {
	const loops = 100_000
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var failed sync.WaitGroup
	failed.Add(loops)
	fn := func(context.Context) error {
		failed.Done()
		return errFlaky
	}
	policy := bide.Policy{Backoff: backoff.Exponential(time.Hour, 2).Random(backoff.RandomEqual)}
	loop := func() { _ = bide.Do(ctx, policy, fn) }
	if name == handWritten {
		loop = func() { _ = retryByHand(ctx, time.Hour, fn) }
	}

	before := getBytesInUse()
	for range loops {
		go loop()
	}
	failed.Wait()
	return (getBytesInUse() - before) / loops
}

func getBytesInUse() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc + m.StackInuse)
}
