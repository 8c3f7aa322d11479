package statem

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bide/bide/bench/measure"
)

// A groupConfig describes many machines of one contender. Each group runs in a
// process of its own, because the runtime keeps the goroutines and the memory of
// earlier ones.
type groupConfig struct {
	Contender    string
	Scenario     scenario
	MachineCount int
	Pause        time.Duration // between retries
}

type scenario int

const (
	idleScenario scenario = iota
	retryScenario
	restartScenario
	simultaneousScenario
)

// A groupUsage is what a group used.
type groupUsage struct {
	CPUNanoseconds float64 // for each retry or restart
	LiveBytes      float64 // of heap and stack, for each machine
	ProcessBytes   float64 // all that the process obtained from the system
}

const groupVariable = "BIDE_BENCH_MACHINE_GROUP"

func init() {
	if text := os.Getenv(groupVariable); text != "" {
		var config groupConfig
		measure.Check(json.Unmarshal([]byte(text), &config))
		run := map[scenario]func() groupUsage{
			idleScenario:         config.runIdle,
			retryScenario:        config.runRetries,
			restartScenario:      config.runRestarts,
			simultaneousScenario: config.runSimultaneousTimeouts,
		}
		measure.Check(json.NewEncoder(os.Stdout).Encode(run[config.Scenario]()))
		os.Exit(0)
	}
}

func (c groupConfig) runInChildProcess() (usage groupUsage) {
	cmd := exec.Command(measure.Must(os.Executable()))
	cmd.Env = append(os.Environ(), groupVariable+"="+string(measure.Must(json.Marshal(c))))
	measure.Check(json.Unmarshal(measure.Must(cmd.Output()), &usage))
	return usage
}

// compareGroups returns the medians of runCount runs of bide and of each peer.
func compareGroups(config groupConfig, runCount int, peers ...string) (cpu, liveBytes []measure.Result) {
	var trials []measure.Trial
	liveSamples := make(map[string][]float64)
	for _, name := range append([]string{measure.Bide}, peers...) {
		trials = append(trials, measure.Trial{Name: name, Run: func() float64 {
			config.Contender = name
			usage := config.runInChildProcess()
			liveSamples[name] = append(liveSamples[name], usage.LiveBytes)
			return usage.CPUNanoseconds
		}})
	}
	cpu = measure.Sample(runCount, measure.Nanoseconds, trials...)
	for _, trial := range trials {
		liveBytes = append(liveBytes, newBytesResult(trial.Name, measure.Median(liveSamples[trial.Name])))
	}
	return cpu, liveBytes
}

// measureWorstMemory shows the cost of the goroutine that the runtime starts for
// each expired timer.
func measureWorstMemory(runCount int) []measure.Result {
	config, worst := groupConfig{Contender: measure.Bide, Scenario: simultaneousScenario, MachineCount: 1_000_000}, 0.0
	for range runCount {
		worst = max(worst, config.runInChildProcess().ProcessBytes)
	}
	return []measure.Result{newBytesResult(measure.Bide, worst)}
}

func newBytesResult(name string, bytes float64) measure.Result {
	return measure.Result{Name: name, Value: bytes, Unit: measure.Bytes, Allocs: -1}
}

func measureLiveBytes() float64 {
	var stats runtime.MemStats
	time.Sleep(50 * time.Millisecond)
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse)
}

func (c groupConfig) runIdle() groupUsage {
	machines := make([]machine, c.MachineCount)
	defer runtime.KeepAlive(machines)
	before := measureLiveBytes()
	for i := range machines {
		machines[i] = startFuncs[c.Contender](workload{timeout: time.Hour})
	}
	return groupUsage{LiveBytes: (measureLiveBytes() - before) / float64(c.MachineCount)}
}

func (c groupConfig) runRetries() groupUsage {
	var attempts atomic.Int64
	w := workload{timeout: c.Pause, onEvent: func() { attempts.Add(1) }}
	startRetrying := func() { // a peer retries with the timeout that each event starts again
		m := startFuncs[c.Contender](w)
		if async, ok := m.(asyncMachine); ok {
			async.cast()
		} else {
			m.call(context.Background())
		}
	}
	if c.Contender == measure.Bide {
		startRetrying = newBideRetrier(w)
	}
	for range c.MachineCount {
		startRetrying()
	}
	time.Sleep(300 * time.Millisecond)
	cpuBefore, attemptsBefore := measure.CPUTime(), attempts.Load()
	time.Sleep(c.Pause)
	cpu := float64(measure.CPUTime()-cpuBefore) / float64(attempts.Load()-attemptsBefore)
	return groupUsage{CPUNanoseconds: cpu}
}

// runSimultaneousTimeouts has every machine's timeout expire at the same instant.
func (c groupConfig) runSimultaneousTimeouts() groupUsage {
	var (
		deadline time.Time
		timeouts sync.WaitGroup
	)
	timeouts.Add(c.MachineCount)
	spec, machines, start := newDeadlineSpec(&deadline, timeouts.Done), make([]bideMachine, c.MachineCount), time.Now()
	for i := range machines {
		machines[i].Machine = measure.Must(spec.Start(false, counter{workload: workload{timeout: time.Hour}}))
	}
	deadline = time.Now().Add(3 * time.Since(start))
	for _, m := range machines {
		m.call(context.Background())
	}
	if time.Now().After(deadline) {
		panic("the deadline passed before every timeout was set")
	}
	timeouts.Wait()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return groupUsage{ProcessBytes: float64(stats.Sys)}
}

// runRestarts times the panics and restarts, until every machine has answered a call.
func (c groupConfig) runRestarts() groupUsage {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	startSupervised := newBideSupervisor(ctx)
	if c.Contender == sutureName {
		startSupervised = newSutureSupervisor(ctx)
	}
	machines := make([]supervisedMachine, c.MachineCount)
	defer runtime.KeepAlive(machines)
	liveBefore := measureLiveBytes()
	for i := range machines {
		machines[i] = startSupervised()
		machines[i].call(ctx)
	}
	cpuBefore := measure.CPUTime()
	for _, m := range machines {
		m.castPanic()
	}
	for _, m := range machines {
		if m.call(ctx) != 1 {
			panic(c.Contender + " did not restart a machine")
		}
	}
	cpu, count := measure.CPUTime()-cpuBefore, float64(c.MachineCount)
	return groupUsage{CPUNanoseconds: float64(cpu) / count, LiveBytes: (measureLiveBytes() - liveBefore) / count}
}

type supervisedMachine interface {
	call(ctx context.Context) int
	castPanic() // sends an event whose handler panics
}
