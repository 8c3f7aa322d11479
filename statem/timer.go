package statem

import (
	"math"
	"time"
)

// An instant is a reading of the monotonic clock, relative to epoch. In a
// synctest bubble it is negative.
type instant int64

const (
	immediately instant = math.MinInt64 // the deadline of a zero-length timeout
	never       instant = math.MaxInt64
)

var epoch = time.Now()

func readClock() instant { return instant(time.Since(epoch)) }

// add saturates at never. d must not be negative.
func (i instant) add(d time.Duration) instant {
	if i > never-instant(d) {
		return never
	}
	return i + instant(d)
}

func (i instant) sub(earlier instant) time.Duration { return time.Duration(i - earlier) }

// getNextDeadline returns when the earliest timeout or pause ends.
func (m *Machine[S, D, E]) getNextDeadline() instant {
	return min(m.timeouts.getEarliestDeadline(), m.getPauseDeadline())
}

// getPauseDeadline returns when the pause before an attempt or a restart ends.
func (m *Machine[S, D, E]) getPauseDeadline() instant {
	switch {
	case m.wait != nil && m.wait.phase == waitPausing:
		return m.wait.pauseDeadline
	case m.supervisor != nil:
		return m.supervisor.pauseDeadline
	}
	return never
}

// handleDeadline acts on the earliest deadline, which has passed. A timeout
// comes before a pause with the same deadline.
func (m *Machine[S, D, E]) handleDeadline() {
	switch {
	case m.timeouts.getEarliestDeadline() <= m.getPauseDeadline():
		m.handleEarliestTimeout()
	case m.wait != nil:
		m.makeAttempt()
	default:
		m.beginSupervisedRun()
	}
}

func (m *Machine[S, D, E]) handleEarliestTimeout() {
	m.handleMessage(new(m.timeouts.takeEarliest()))
}

// startTimers starts the timeouts and the wait that a transition asked for.
func (m *Machine[S, D, E]) startTimers() {
	isWaitStarting := m.wait != nil && m.wait.phase == waitStarting
	if m.halted || !isWaitStarting && !m.timeouts.hasPending() {
		return
	}
	now := readClock()
	m.armTimer(m.timeouts.startPending(now), now)
	if isWaitStarting {
		m.scheduleFirstAttempt(now)
	}
}

// armTimer has the timer fire no later than deadline. It never delays or stops
// the timer: one needless firing costs less than doing so at every event.
func (m *Machine[S, D, E]) armTimer(deadline, now instant) {
	if deadline >= m.timerDeadline {
		return
	}
	m.timerDeadline = deadline
	if m.timer == nil {
		m.timer = time.AfterFunc(deadline.sub(now), m.handleTimer)
	} else {
		m.timer.Reset(deadline.sub(now))
	}
}

// rearmTimer sets the timer after it has fired.
func (m *Machine[S, D, E]) rearmTimer() {
	m.timerDeadline = never
	m.armTimer(m.getNextDeadline(), readClock())
}

// handleTimer runs on the timer's goroutine. Expired timeouts come after the
// events that are in the mailbox already, which can still cancel them.
func (m *Machine[S, D, E]) handleTimer() {
	if m.queue.markTimerFired() {
		m.serve()
	}
}
