package statem

import "time"

// A Status is a snapshot of a machine, for health checks and metrics.
//
// Waiting, Attempts, LastErr and NextAttempt describe the running wait, or the
// pause before a restart, in which each run counts as an attempt. After a wait
// has failed, Attempts and LastErr describe it until the next one starts.
type Status[S comparable] struct {
	State       S
	Waiting     bool
	Attempts    int       // how many have failed
	LastErr     error     // the last attempt's error, or the reason of a stopped machine
	NextAttempt time.Time // when the pause ends; zero if none is running

	MailboxLength int // casts and calls that are queued
	BacklogLength int // postponed and inserted events
	RestartCount  int // restarts so far: see [Spec.StartSupervised]
}

// statusSnapshot is the part of a Status that the machine's owner publishes.
type statusSnapshot[S comparable] struct {
	state         S
	waiting       bool
	attempts      int
	lastErr       error
	pauseDeadline instant
	restartCount  int
}

// GetStatus returns the machine's status. It never waits for a handler, and so
// does not show the result of one that has replied and not yet returned.
func (m *Machine[S, D, E]) GetStatus() Status[S] {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &m.status
	status := Status[S]{State: s.state, Waiting: s.waiting, Attempts: s.attempts, LastErr: s.lastErr, RestartCount: s.restartCount}
	if s.waiting && s.pauseDeadline != never {
		status.NextAttempt = time.Now().Add(s.pauseDeadline.sub(readClock()))
	}
	status.MailboxLength, status.BacklogLength = m.queue.getLengths()
	return status
}

// publishStatus makes the state and the wait's progress visible to GetStatus.
func (m *Machine[S, D, E]) publishStatus() {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &m.status
	s.state, s.waiting, s.attempts, s.lastErr = m.state, m.isWaiting(), 0, nil
	if w := m.wait; w != nil && w.phase != waitSucceeded {
		s.attempts, s.lastErr, s.pauseDeadline = w.progress.Attempts, w.lastErr, m.getPauseDeadline()
	}
}
