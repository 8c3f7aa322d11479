package statem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/bide/bide"
)

// StartSupervised starts a machine that restarts, behind the same handle, when
// it panics or stops with an error. Each run is an attempt of p, and begins with
// the state and data that newState returns.
//
// When a run fails, Terminate gets its postponed and inserted events, and the
// calls that it had taken fail with [ErrRestarting]. The event that it was
// handling is not replayed. The mailbox, which goes on accepting events during
// the pause, is kept for the next run.
//
// A normal stop, an error that p does not retry, p's limits, [Machine.Stop],
// [Machine.StopNow] and the end of ctx are final. If that leaves events in the
// mailbox during a pause, Terminate gets them, with new data from newState.
//
// A run that lasted p.ResetAfter, which defaults to a minute, resets the schedule
// and its limits. Unless p has an OnRetry, restarts are logged to [slog.Default].
// A run has no time limit and is no request to a server, so Timeout,
// TotalTimeout, IdleTimeout, LastChance, Abandon and Throttle are refused.
//
// The first run begins on the caller's goroutine. If it fails there and p allows
// no restart, StartSupervised returns the error.
func (s *Spec[S, D, E]) StartSupervised(ctx context.Context, p bide.Policy, newState func() (S, D)) (*Machine[S, D, E], error) {
	if err := cmp.Or(s.validate(), p.Err(), validateRestartPolicy(&p)); err != nil {
		return nil, err
	}
	if newState == nil {
		return nil, errors.New("bad StartSupervised argument: newState is nil")
	}
	p.ResetAfter = cmp.Or(p.ResetAfter, time.Minute)
	m := newMachine(s)
	m.supervisor = &supervisor[S, D]{ctx: ctx, policy: p, newState: newState, start: readClock(), pauseDeadline: never}
	m.queue.suspended = true
	m.supervisor.stopWatchingContext = context.AfterFunc(ctx, m.stopAtContextEnd)
	return m.start(m.beginSupervisedRun)
}

func validateRestartPolicy(p *bide.Policy) error {
	var field, advice string
	switch {
	case p.Timeout != 0:
		field, advice = "Timeout", "use a state timeout"
	case p.IdleTimeout != 0:
		field, advice = "IdleTimeout", "use an event timeout"
	case p.TotalTimeout != 0:
		field, advice = "TotalTimeout", "use MaxRetryDuration, or a context with a deadline"
	case p.LastChance != 0:
		field, advice = "LastChance", "restarts have no deadline"
	case p.Abandon:
		field, advice = "Abandon", "runs must not overlap"
	case p.Throttle != nil:
		field, advice = "Throttle", "use BeforeAttempt to pace restarts"
	default:
		return nil
	}
	return fmt.Errorf("bad Policy.%s: StartSupervised does not support it: %s", field, advice)
}

// A supervisor is the retry loop around a machine's runs. It has no goroutine:
// the machine's owner drives it, and its pause uses the machine's timer.
type supervisor[S comparable, D any] struct {
	ctx                 context.Context
	stopWatchingContext func() bool
	policy              bide.Policy
	newState            func() (S, D)

	progress        bide.Progress
	runCount        int
	isRunning       bool
	hasData         bool // newState has returned for the current run
	start, runStart instant
	pauseDeadline   instant       // never, unless it is pausing
	pauseEnded      chan struct{} // set during a pause if the policy has StopRetries
}

func (s *supervisor[S, D]) getElapsed() time.Duration { return readClock().sub(s.start) }

// stopAtContextEnd stops the machine with the context's error, joined with that
// of any attempt or run that it was retrying.
func (m *Machine[S, D, E]) stopAtContextEnd() {
	reason := getContextError(m.supervisor.ctx)
	if status := m.GetStatus(); status.Waiting {
		reason = joinErrors(reason, status.LastErr)
	}
	m.StopNow(reason)
}

// beginSupervisedRun starts the next run, unless the policy or a stop forbids it.
func (m *Machine[S, D, E]) beginSupervisedRun() {
	s := m.supervisor
	s.endPause()
	ctx := s.ctx
	if s.policy.BeforeAttempt != nil {
		ctx = m.getRunContext().ctx // so that StopNow interrupts it
	}
	err := bide.RunAttempt(ctx, &s.policy, s.progress, s.getElapsed(), func(context.Context) error {
		s.isRunning = s.ctx.Err() == nil && m.queue.resume()
		return nil
	})
	switch {
	case s.isRunning:
		s.runStart = readClock()
		s.progress = bide.Progress{Attempts: s.progress.Attempts, Position: s.progress.Position} // frees the last panic's stack
		m.mu.Lock()
		m.status.restartCount = s.runCount
		m.mu.Unlock()
		s.runCount++
		state, data := s.newState()
		s.hasData = true
		m.beginRun(state, data)
	case s.ctx.Err() != nil:
		m.stopAtContextEnd()
		m.halt(nil)
	case err != nil && ctx.Err() == nil:
		_, err = s.progress.Next(&s.policy, bide.Failure{Err: err, Elapsed: s.getElapsed()})
		m.halt(err)
	default:
		m.halt(nil) // the reason is that of Stop or StopNow
	}
}

// planRestart returns the pause that follows the run that has halted, or nil if
// the stop is final.
func (m *Machine[S, D, E]) planRestart() *bide.Retry {
	s, now := m.supervisor, readClock()
	if m.stopReason == nil {
		return nil
	}
	if s.ctx.Err() != nil {
		m.halt(getContextError(s.ctx))
		return nil
	}
	retry, err := s.progress.Next(&s.policy, bide.Failure{Err: m.stopReason, Took: now.sub(s.runStart), Elapsed: now.sub(s.start)})
	if err != nil {
		m.stopReason = err
		return nil
	}
	m.stopReason = retry.Err // without the marks that Next has applied
	return &retry
}

// pauseBeforeRestart resets the machine, fails the calls of the run that has
// ended, and releases the machine until the pause is over.
func (m *Machine[S, D, E]) pauseBeforeRestart(retry bide.Retry, calls []*call) {
	s, now, state := m.supervisor, readClock(), m.state
	retry.Err = m.stopReason // with any panic of Terminate
	var zero D
	m.runState, m.turn.Data = runState[S, D, E]{state: state}, zero
	s.isRunning, s.hasData, s.pauseDeadline = false, false, immediately
	if retry.Pause > 0 {
		s.pauseDeadline = now.add(retry.Pause)
		m.armTimer(s.pauseDeadline, now)
	}

	m.mu.Lock()
	m.status = statusSnapshot[S]{state, true, retry.Attempt, retry.Err, now.add(retry.Pause), m.status.restartCount}
	m.mu.Unlock()
	failCalls(calls, wrapReason(ErrRestarting, retry.Err))
	if s.policy.StopRetries != nil {
		s.pauseEnded = make(chan struct{})
		go m.watchStopRetries(s.progress, s.pauseEnded)
	}
	m.runInline(func() {
		if s.policy.OnRetry != nil {
			s.policy.OnRetry(s.ctx, retry)
		} else {
			slog.WarnContext(s.ctx, "restarting state machine", "state", state, "attempt", retry.Attempt, "error", retry.Err, "pause", retry.Pause)
		}
	})
}

// watchStopRetries stops the machine if StopRetries is closed during a pause.
func (m *Machine[S, D, E]) watchStopRetries(progress bide.Progress, pauseEnded <-chan struct{}) {
	s := m.supervisor
	select {
	case <-s.policy.StopRetries:
	case <-pauseEnded:
	}
	select {
	case <-pauseEnded: // a run that has begun must be left to finish
	default:
		m.StopNow(progress.CheckLimits(&s.policy, s.getElapsed()))
	}
}

func (s *supervisor[S, D]) endPause() {
	s.pauseDeadline = never
	if s.pauseEnded != nil {
		close(s.pauseEnded)
		s.pauseEnded = nil
	}
}

// reportOutcome ends the supervision of a machine that stops with reason.
func (s *supervisor[S, D]) reportOutcome(reason error) {
	s.endPause()
	s.stopWatchingContext()
	if _, gaveUp := errors.AsType[*bide.Error](reason); gaveUp && s.policy.OnRetry == nil && s.policy.OnDone == nil {
		slog.ErrorContext(s.ctx, "state machine will not restart", "error", reason)
	}
	s.policy.ReportOutcome(s.ctx, bide.Outcome{Attempts: s.runCount, Elapsed: s.getElapsed(), Err: reason})
}
