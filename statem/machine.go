package statem

import (
	"sync"
	"time"

	"github.com/bide/bide"
)

// A Machine is a running state machine, started by [Spec.Start] or
// [Spec.StartSupervised]. It is safe for concurrent use. While idle it has no
// goroutine, and one timer at most.
type Machine[S comparable, D, E any] struct {
	queue      eventQueue[E]
	spec       *Spec[S, D, E]
	supervisor *supervisor[S, D] // nil unless the machine is supervised

	// mu guards what other goroutines read. It is never held while one of the
	// user's functions runs, and is taken before queue.mu.
	mu      sync.Mutex
	status  statusSnapshot[S]
	context *runContext   // nil until it is needed
	done    chan struct{} // nil until it is needed
	phase   machinePhase

	// The remaining fields belong to the owner: see eventQueue.
	timer         *time.Timer
	timerDeadline instant
	turn          Turn[S, D, E]
	runState[S, D, E]
}

type machinePhase uint8

const (
	machineRunning  machinePhase = iota
	machineStopping              // StopNow was called
	machineStopped               // Terminate has returned, and stopReason is final
)

// runState is what a restart resets.
type runState[S comparable, D, E any] struct {
	state     S
	timeouts  timeoutSet[E]
	wait      *waitRun[S, D] // the latest, unless it was cancelled
	successes *waitSuccess[S]
	scope     *stateScope // nil until it is needed

	// Of the current step.
	call      *call
	name      *string
	inserted  []E
	step      *activeStep // nil unless the step has called Entry.Context
	kind      Kind
	postponed bool

	hasPostponed bool // an event was postponed since the last state change
	halted       bool
	stopReason   error
}

func newMachine[S comparable, D, E any](spec *Spec[S, D, E]) *Machine[S, D, E] {
	m := &Machine[S, D, E]{spec: spec, timerDeadline: never}
	m.turn.machine, m.queue.maxEvents = m, getLimit(spec.MaxMailbox)
	return m
}

// Cast sends the machine an event. It never blocks, and never runs the handler
// on the caller's goroutine. The error is [ErrMailboxFull] or [ErrStopped].
func (m *Machine[S, D, E]) Cast(event E) error {
	return m.post(&message[E]{event: event, kind: KindCast})
}

func (m *Machine[S, D, E]) post(msg *message[E]) error {
	acquired, err := m.queue.post(msg)
	if acquired {
		go m.serve()
	}
	return err
}

// postCallback queues callback to run on the machine, unless the run ends first.
func (m *Machine[S, D, E]) postCallback(callback func()) {
	_ = m.post(&message[E]{callback: callback})
}

// serve runs the machine on its owner's goroutine until it is idle or its run
// has ended.
func (m *Machine[S, D, E]) serve() {
	halted := true
	defer func() {
		if halted { // also after a panic or runtime.Goexit
			m.endRun()
		}
	}()
	bide.CapturePanic(func() { halted = m.processQueue() }, m.haltOnPanic)
}

func (m *Machine[S, D, E]) haltOnPanic(err *bide.PanicError) { m.halt(err) }

// processQueue takes steps until the machine halts or is released.
func (m *Machine[S, D, E]) processQueue() (halted bool) {
	for !m.halted {
		switch action, msg := m.queue.takeNext(m.getNextDeadline()); action {
		case actionHandleMessage:
			m.handleMessage(msg)
		case actionHandleBatchedCast:
			m.handleBatchedCast()
		case actionHandleDeadline:
			m.handleDeadline()
		case actionArmTimer:
			m.rearmTimer()
		case actionHalt:
			m.halt(nil)
		case actionReturn:
			return false
		}
		m.startTimers()
	}
	return true
}

func (m *Machine[S, D, E]) handleBatchedCast() {
	m.handleMessage(&message[E]{event: m.queue.takeBatchedCast(), kind: KindCast})
}

// runInline makes one transition on the owner's goroutine, and leaves any
// further work to a new one. It reports whether the run continues.
func (m *Machine[S, D, E]) runInline(transition func()) (running bool) {
	defer func() {
		switch {
		case !running:
			m.endRun()
		case m.getNextDeadline() == immediately || !m.queue.tryRelease():
			go m.serve()
		}
	}()
	bide.CapturePanic(func() {
		transition()
		m.startTimers()
		running = !m.halted
	}, m.haltOnPanic)
	return running
}

// canRunInline reports whether a caller may run the machine's functions, during
// which it could not return when done is closed.
func (m *Machine[S, D, E]) canRunInline(done <-chan struct{}) bool {
	return m.spec.NonBlocking || done == nil
}
