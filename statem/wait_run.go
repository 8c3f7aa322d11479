package statem

import (
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

// A waitRun is one execution of a Wait.
type waitRun[S comparable, D any] struct {
	config                     *Wait[S, D]
	schedule                   *backoff.Schedule
	successState, failureState S

	phase         waitPhase
	progress      bide.Progress
	start         instant
	attemptStart  instant
	pauseDeadline instant
	background    backgroundAttempt[D] // nil unless one is running
	lastErr       error                // of the last attempt
	giveUpErr     error                // set once no further attempt is allowed
}

type waitPhase uint8

const (
	waitStarting waitPhase = iota // its first pause is not known yet
	waitPausing
	waitQueued // a callback in the mailbox makes the next attempt, or gives up
	waitAttempting
	waitSucceeded
	waitFailed
)

// buildPolicy returns the Policy that the wait's fields describe.
func (w *waitRun[S, D]) buildPolicy() bide.Policy {
	return bide.Policy{Backoff: *w.schedule, Timing: w.config.Timing, TotalTimeout: w.config.TotalTimeout, Budget: w.config.Budget}
}

// recordFailure counts a failed attempt, and returns the pause that follows it,
// or sets giveUpErr.
func (w *waitRun[S, D]) recordFailure(err error, took time.Duration, now instant) time.Duration {
	retry, giveUpErr := w.progress.Next(new(w.buildPolicy()), bide.Failure{Err: err, Took: took, Elapsed: now.sub(w.start)})
	w.lastErr, w.giveUpErr = err, giveUpErr
	return retry.Pause
}

func (m *Machine[S, D, E]) isWaiting() bool { return m.wait != nil && m.wait.phase < waitSucceeded }

// beginWait starts or joins a wait, and reports whether an enter call is due.
func (m *Machine[S, D, E]) beginWait(config *Wait[S, D]) (mustEnter bool) {
	if err := config.Validate(); err != nil {
		m.halt(err)
		return false
	}
	during := getOrDefault(config.During, m.state)
	if m.isWaiting() && during == m.state {
		return false
	}
	w := &waitRun[S, D]{config: config, schedule: m.buildSchedule(config)}
	w.successState, w.failureState = config.getEndStates(m.state)
	m.changeState(during)
	m.wait = w
	m.publishStatus()
	return config.During != nil
}

// scheduleFirstAttempt begins a new wait's first pause. A wait that may make no
// attempt is queued too, so that starting it repeatedly cannot starve the mailbox.
func (m *Machine[S, D, E]) scheduleFirstAttempt(now instant) {
	w := m.wait
	w.start = now
	var pause time.Duration
	if w.config.ResumeWithin > 0 && m.resumeProgress(now) {
		pause = w.recordFailure(errShortLivedSuccess, 0, now)
	} else {
		pause, w.giveUpErr = m.computeFirstPause()
	}
	if limit := w.config.TotalTimeout; limit > 0 {
		pause = min(pause, limit) // makeAttempt then gives up
	}
	m.beginPause(pause, now)
}

func (m *Machine[S, D, E]) beginPause(pause time.Duration, now instant) {
	if pause == 0 {
		m.queueAttempt()
		return
	}
	m.wait.phase, m.wait.pauseDeadline = waitPausing, now.add(pause)
	m.armTimer(m.wait.pauseDeadline, now)
	m.publishStatus()
}

// queueAttempt puts the next attempt at the end of the mailbox.
func (m *Machine[S, D, E]) queueAttempt() {
	w := m.wait
	w.phase = waitQueued
	m.publishStatus()
	m.postCallback(func() {
		if m.wait == w {
			m.makeAttempt()
		}
	})
}

func (m *Machine[S, D, E]) skipPause() bool {
	isPausing := m.wait != nil && m.wait.phase == waitPausing
	if isPausing {
		m.queueAttempt()
	}
	return isPausing
}

// makeAttempt starts the wait's next attempt, or ends the wait if none is allowed.
func (m *Machine[S, D, E]) makeAttempt() {
	w := m.wait
	w.attemptStart = readClock()
	if w.giveUpErr == nil && w.config.TotalTimeout > 0 { // the only limit that a pause can pass
		w.giveUpErr = w.progress.CheckLimits(new(w.buildPolicy()), w.attemptStart.sub(w.start))
	}
	if w.giveUpErr != nil {
		m.endWait(nil)
		return
	}
	w.phase = waitAttempting
	m.publishStatus()
	if w.config.Background != nil {
		m.startBackgroundAttempt()
	} else {
		m.handleAttemptResult(nil, w.config.Attempt(m.state, &m.turn.Data))
	}
}

func (m *Machine[S, D, E]) startBackgroundAttempt() {
	w := m.wait
	params := attemptParams{m.getBaseContext(), w.buildPolicy(), w.progress, w.attemptStart.sub(w.start)}
	w.background = w.config.Background.startAttempt(params, &m.turn.Data, func(attempt backgroundAttempt[D]) {
		m.postCallback(func() {
			if m.wait == w {
				w.background = nil
				m.handleAttemptResult(attempt.applyResult(&m.turn.Data))
			}
		})
	})
}

// handleAttemptResult follows an attempt that has just returned err. release,
// if not nil, ends the context of its result.
func (m *Machine[S, D, E]) handleAttemptResult(release func(), err error) {
	w, now := m.wait, readClock()
	if err == nil {
		if w.config.ResumeWithin > 0 {
			m.recordSuccess(now)
		}
		m.endWait(release)
		return
	}
	pause := w.recordFailure(err, now.sub(w.attemptStart), now)
	switch {
	case m.halted:
	case w.giveUpErr != nil:
		m.endWait(nil)
	default:
		m.beginPause(pause, now)
		if m.spec.Trace != nil {
			m.traceRetry(err, pause)
		}
	}
}

// endWait makes the transition to the wait's success or failure state.
func (m *Machine[S, D, E]) endWait(release func()) {
	w, from := m.wait, m.state
	to := w.failureState
	if w.phase = waitFailed; w.giveUpErr == nil {
		w.phase, to = waitSucceeded, w.successState
		w.config.Budget.Succeeded()
		w.progress, w.lastErr = bide.Progress{}, nil
	}
	w.config, w.schedule = nil, nil // so that what their functions hold can be collected
	m.timeouts.event.cancel()
	m.changeState(to)
	if release != nil {
		m.getScope().addHeldContext(release)
	}
	m.publishStatus()
	m.traceStep(KindWaitEnd, from, w.giveUpErr)
	m.callEnter(from)
}

func (m *Machine[S, D, E]) cancelWait() {
	if !m.isWaiting() {
		return
	}
	attempt := m.wait.background
	if m.wait = nil; attempt != nil {
		attempt.cancelAttempt()
	}
}
