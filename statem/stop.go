package statem

import (
	"context"

	"github.com/bide/bide"
)

// Stop stops the machine once it has worked through its mailbox, and waits
// until Terminate has returned. It returns [Machine.Err], or the context's
// error if that ends first; the machine stops either way. A supervised machine
// does not restart after it. Stop may be called more than once. A handler
// returns [Turn.Stop] instead.
func (m *Machine[S, D, E]) Stop(ctx context.Context) error {
	if acquired := m.queue.postFinal(func() { m.halt(nil) }); acquired {
		if m.canRunInline(ctx.Done()) || m.spec.Terminate == nil && m.spec.Trace == nil && m.supervisor == nil {
			m.serve()
			return m.Err()
		}
		go m.serve()
	}
	if caller := getActiveStep(ctx); caller != nil {
		stopCall := new(call)
		defer caller.removeDependency(stopCall)
		if isCycle := caller.addDependency(stopCall, m); isCycle {
			return nil
		}
	}
	select {
	case <-m.Done():
	case <-ctx.Done():
		if !m.isStopped() {
			return getContextError(ctx)
		}
	}
	return m.Err()
}

// StopNow stops the machine after its current step, with reason, which is nil
// for a normal stop. It cancels [Entry.Context] at once. The events that are
// left go to Terminate as unhandled, and a supervised machine does not restart.
//
// StopNow does not wait: use [Machine.Done]. Only its first call has an effect.
func (m *Machine[S, D, E]) StopNow(reason error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.phase != machineRunning {
		return
	}
	m.phase = machineStopping
	if acquired := m.queue.requestHalt(reason, true); acquired {
		go m.serve()
	}
	if m.context != nil {
		m.context.cancel(wrapReason(ErrStopped, reason))
	}
}

// Done returns a channel that is closed once the machine has stopped and
// Terminate has returned. A restart does not close it.
func (m *Machine[S, D, E]) Done() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.done == nil {
		if m.done = make(chan struct{}); m.phase == machineStopped {
			close(m.done)
		}
	}
	return m.done
}

// Err returns the reason for which the machine stopped. It is nil until Done
// is closed, and after a normal stop.
func (m *Machine[S, D, E]) Err() error {
	if !m.isStopped() {
		return nil
	}
	return m.stopReason
}

func (m *Machine[S, D, E]) isStopped() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.phase == machineStopped
}

// endRun follows a halt. It calls Terminate and fails the run's calls, and then
// stops the machine or begins the pause before a restart.
func (m *Machine[S, D, E]) endRun() {
	isClosed := m.suspendRun()
	hasData := m.supervisor == nil || m.supervisor.hasData
	var (
		restart   *bide.Retry // nil if the stop is final
		unhandled []E
		calls     []*call
	)
	defer func() {
		if restart == nil {
			m.markStopped(calls)
		} else {
			m.pauseBeforeRestart(*restart, calls)
		}
	}()
	m.runStages(
		func() {
			if m.supervisor != nil && m.supervisor.isRunning && !isClosed {
				restart = m.planRestart()
			}
		},
		func() {
			if restart == nil {
				m.queue.close(wrapReason(ErrStopped, m.stopReason))
			}
			m.queue.insert(m.inserted) // of a step that panicked
			if unhandled, calls = m.queue.drain(restart != nil); m.call != nil {
				calls = append(calls, m.call)
			}
			m.cancelWait()
		},
		func() {
			if !hasData && len(unhandled) > 0 {
				m.state, m.turn.Data = m.supervisor.newState() // the last run's data is terminated already
			}
		},
		func() {
			if m.spec.Terminate != nil && (hasData || len(unhandled) > 0) {
				m.spec.Terminate(Exit[S, D, E]{m.state, &m.turn.Data, m.stopReason, unhandled})
			}
		},
		func() {
			if m.scope != nil {
				m.scope.releaseHeldContexts()
			}
			if hasData {
				m.traceStep(KindStop, m.state, m.stopReason)
			}
		},
		func() {
			if m.supervisor != nil && restart == nil {
				m.supervisor.reportOutcome(m.stopReason)
			}
		},
	)
}

// runStages calls each stage, even if an earlier one panics or calls
// runtime.Goexit, which is added to the stop reason.
func (m *Machine[S, D, E]) runStages(stages ...func()) {
	defer func() {
		if len(stages) > 0 {
			m.runStages(stages[1:]...)
		}
	}()
	for ; len(stages) > 0; stages = stages[1:] {
		bide.CapturePanic(stages[0], m.haltOnPanic)
	}
}

// suspendRun stops the reading of the mailbox, and cancels the run's context and
// with it the state tasks. It reports whether the mailbox is closed.
func (m *Machine[S, D, E]) suspendRun() (isClosed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	isClosed, haltReason := m.queue.suspend()
	m.stopReason = joinErrors(haltReason, m.stopReason)
	if m.context != nil {
		m.context.cancel(wrapReason(ErrStopped, m.stopReason))
		m.context = nil
	}
	return isClosed
}

// markStopped publishes the final stop, and fails the calls that have no outcome.
func (m *Machine[S, D, E]) markStopped(calls []*call) {
	if m.timer != nil {
		m.timer.Stop()
	}
	m.runState = runState[S, D, E]{state: m.state, halted: true, stopReason: m.stopReason}
	err := wrapReason(ErrStopped, m.stopReason)

	m.mu.Lock()
	m.queue.close(err)
	m.phase = machineStopped
	m.status = statusSnapshot[S]{state: m.status.state, lastErr: m.stopReason, restartCount: m.status.restartCount}
	if m.done != nil {
		close(m.done)
	}
	m.mu.Unlock()
	failCalls(calls, err)
}

func failCalls(calls []*call, err error) {
	for _, c := range calls {
		c.fail(err)
	}
}
