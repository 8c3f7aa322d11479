// Package statem times state machines. Every contender runs the same one: each
// event toggles it between two states and increments a count.
package statem

import (
	"context"
	"time"

	"github.com/bide/bide/bench/measure"
)

// The contenders' names.
const (
	statelessMutex  = "stateless under a mutex"
	statelessQueued = "stateless with its default queue"
	looplab         = "looplab"
	protoactor      = "protoactor"
	sutureName      = "suture"
)

// A machine is one contender's running machine.
type machine interface {
	call(ctx context.Context) int // toggles it, and returns the count
	stop()
}

// An asyncMachine also takes events without blocking the sender.
type asyncMachine interface {
	machine
	cast()
}

// A workload says what a machine does besides toggling.
type workload struct {
	timeout time.Duration // if set, started at first and again at each event
	onEvent func()
}

// A counter is every contender's data.
type counter struct {
	workload
	count int
}

func (c *counter) countEvent() {
	if c.count++; c.onEvent != nil {
		c.onEvent()
	}
}

var startFuncs = map[string]func(workload) machine{
	measure.Bide:    startBide,
	statelessMutex:  startStatelessMutex,
	statelessQueued: startStatelessQueued,
	looplab:         startLooplab,
	protoactor:      startActor,
}

// Run adds the group's cases to t.
func Run(t *measure.Table) {
	cancellable, cancel := context.WithCancel(context.Background())
	defer cancel()

	inlineTargets := []measure.Target{measure.Better(2, statelessQueued), measure.Within(1, statelessMutex)}
	t.Case("Inline call", timeCalls(context.Background(), workload{}, statelessQueued, statelessMutex), inlineTargets...)
	t.Case("Inline call that re-arms a timeout",
		timeCalls(context.Background(), workload{timeout: time.Hour}, statelessQueued, statelessMutex), inlineTargets...)
	t.Case("Cancellable call", timeCalls(cancellable, workload{}, protoactor), measure.Better(2, protoactor))
	t.Case("Cast", timeCasts(protoactor), measure.Within(1, protoactor))

	_, idleBytes := compareGroups(groupConfig{Scenario: idleScenario, MachineCount: 50_000}, 1, protoactor)
	t.Case("Idle machine with a timer", idleBytes, measure.Better(2, protoactor))

	libraries := []string{statelessMutex, looplab, protoactor}
	retryCPU, _ := compareGroups(groupConfig{Scenario: retryScenario, MachineCount: 100_000, Pause: time.Second}, 3, libraries...)
	t.Case("100,000 machines, each retrying every second: CPU for each retry", retryCPU, measure.Better(2, libraries...))

	restartCPU, restartBytes := compareGroups(groupConfig{Scenario: restartScenario, MachineCount: 10_000}, 3, sutureName)
	t.Case("10,000 supervised machines panic and restart once: CPU for each", restartCPU, measure.Better(2, sutureName))
	t.Case("The same: live memory of each afterwards", restartBytes, measure.Better(2, sutureName))

	t.Case("1,000,000 machines whose timers expire together: memory of the process, worst of five runs", measureWorstMemory(5))
}
