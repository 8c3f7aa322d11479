package statem

import "errors"

// This file holds the transition rules of docs/statem-order.md. It reads no
// clock.

// beginRun makes a run's first transition.
func (m *Machine[S, D, E]) beginRun(state S, data D) {
	m.state, m.turn.Data = state, data
	m.publishStatus()
	var next Next[S]
	if m.spec.Init != nil {
		next = m.spec.Init(&m.turn)
	}
	if next.postpone {
		next = m.turn.Stop(errors.New("bad Spec.Init: it has no event to postpone"))
	}
	m.applyResult(&message[E]{kind: KindInit}, next)
}

// handleMessage runs a callback, or makes an event's transition.
func (m *Machine[S, D, E]) handleMessage(msg *message[E]) {
	switch {
	case msg.callback != nil:
		msg.callback()
	case !msg.isObsolete():
		m.timeouts.event.cancel()
		m.call, m.name, m.kind, m.postponed = msg.call, msg.name, msg.kind, msg.postponed
		m.applyResult(msg, m.spec.Handle(&m.turn, msg.event))
	}
}

// applyResult carries out what a handler returned for msg.
func (m *Machine[S, D, E]) applyResult(msg *message[E], next Next[S]) {
	backlogLength := 0
	switch {
	case next.postpone:
		backlogLength, m.hasPostponed = m.queue.postpone(msg), true
	case msg.call != nil && !msg.call.isClaimed():
		m.queue.addOpenCall(msg.call)
	}
	m.call = nil

	from, mustEnter := m.state, msg.kind == KindInit
	switch next.kind {
	case resultGoto:
		if next.state != m.state {
			m.changeState(next.state)
			m.publishStatus()
			mustEnter = true
		}
	case resultRepeat:
		mustEnter = true
	case resultWait:
		mustEnter = m.beginWait(next.operand.(*Wait[S, D])) || mustEnter
	case resultStop:
		reason, _ := next.operand.(error)
		m.halt(reason)
	}
	if len(m.inserted) > 0 {
		backlogLength, m.inserted = m.queue.insert(m.inserted), nil
	}
	if backlogLength > getLimit(m.spec.MaxBacklog) {
		m.halt(ErrBacklogFull)
	}
	m.endStep()
	if m.spec.Trace != nil {
		m.traceEvent(msg, from, next.postpone)
	}
	if mustEnter {
		m.callEnter(from)
	}
}

// changeState makes a state change, which may be into the same state.
func (m *Machine[S, D, E]) changeState(to S) {
	m.cancelWait()
	if m.scope != nil {
		m.scope.cancelTasks()
		if to != m.state {
			m.scope.releaseHeldContexts()
		}
	}
	m.state = to
	if m.timeouts.state.phase != timeoutPending {
		m.timeouts.state.cancel()
	}
	if m.hasPostponed {
		m.hasPostponed = false
		m.queue.releasePostponed()
	}
}

func (m *Machine[S, D, E]) callEnter(from S) {
	for repeat := m.spec.Enter != nil; repeat && !m.halted; {
		stay := m.spec.Enter(&m.turn.Entry, from)
		repeat = stay.kind == resultRepeat
		if stay.kind == resultStop {
			m.halt(stay.reason)
		}
		m.endStep()
		m.traceStep(KindEnter, from, nil)
	}
}

// endStep follows each handler call, once its result is applied.
func (m *Machine[S, D, E]) endStep() {
	if m.step != nil {
		m.step = nil
		m.setActiveStep(nil)
	}
	if m.scope != nil {
		m.scope.adoptNewTasks()
	}
}

// halt ends the run's transitions. Every reason given is kept.
func (m *Machine[S, D, E]) halt(reason error) {
	m.halted, m.stopReason = true, joinErrors(m.stopReason, reason)
}

func getOrDefault[T any](optional *T, defaultValue T) T {
	if optional != nil {
		return *optional
	}
	return defaultValue
}
