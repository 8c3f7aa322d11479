package bide

import (
	"context"
	"time"

	"github.com/bide/bide/backoff"
)

// Progress is all that a loop remembers between attempts; the zero Progress is
// the start. Its exported fields are what must be stored to resume elsewhere.
//
// It is for code that does its own waiting, such as a state machine, a job queue
// or a simulation. Such a loop checks [Policy.Err], makes each attempt with
// [RunAttempt] or [HoldAttempt], and passes a failure to [Progress.Next]. Then it
// calls OnRetry and pauses, or ends with [Policy.ReportOutcome].
type Progress struct {
	Attempts int              // attempts that have failed
	Position backoff.Position // the position in the schedule

	lastErr          error
	lastCompletedErr error // the latest that was not an interruption
	lastRetryAfter   time.Duration
	wasInterrupted   bool
}

// A Failure describes a failed attempt to [Progress.Next].
type Failure struct {
	Err     error         // what the attempt returned, with any marks
	Took    time.Duration // how long it ran, for absolute timing and ResetAfter
	Elapsed time.Duration // since the call began, for TotalTimeout and MaxRetryDuration
}

// Next counts a failed attempt and decides what follows it under p: a pause, to
// be counted from now, or giving up with an [*Error]. It takes its times from f,
// so it also works in simulated time. If f.Err says that [RunAttempt] could not
// start the attempt, Next gives up without counting one.
func (r *Progress) Next(p *Policy, f Failure) (Retry, error) {
	if notStarted, ok := f.Err.(*notStartedError); ok { //nolint:errorlint // a wrapped one is an inner loop's
		r.lastRetryAfter = 0
		return Retry{}, r.newError(notStarted.error, f.Elapsed, 0)
	}
	r.Attempts++
	pause, reason := r.decideRetry(p, f, p.getDeadline(noDeadline), nil)
	if reason != nil {
		return Retry{}, r.newError(reason, f.Elapsed, 0)
	}
	return r.newRetry(pause, f.Elapsed), nil
}

// CheckLimits returns nil if p lets the next attempt start once elapsed has
// passed, and otherwise the [*Error] with which to give up.
func (r *Progress) CheckLimits(p *Policy, elapsed time.Duration) error {
	if reason := r.checkStart(p, elapsed, p.getDeadline(noDeadline)); reason != nil {
		return r.newError(reason, elapsed, r.lastRetryAfter)
	}
	return nil
}

func (r *Progress) recordFailure(err error, hints retryHints) {
	r.lastErr, r.lastRetryAfter, r.wasInterrupted = err, hints.retryAfter, hints.hasFlag(isInterrupted)
	if !hints.hasFlag(isInterrupted) {
		r.lastCompletedErr = err
	} else if hints.hasFlag(resetsBackoff) {
		r.lastCompletedErr = nil
	}
}

func (r *Progress) newRetry(pause, elapsed time.Duration) Retry {
	return Retry{Attempt: r.Attempts, Err: stripMarks(r.lastErr), Pause: pause, Elapsed: elapsed}
}

// newError returns the error of a loop that gives up sinceFailure after its last failure.
func (r *Progress) newError(reason error, elapsed, sinceFailure time.Duration) *Error {
	e := &Error{Attempts: r.Attempts, Last: stripMarks(r.lastErr), Reason: reason, Elapsed: elapsed, markedLast: r.lastErr}
	if r.wasInterrupted {
		e.Previous, e.markedPrevious = stripMarks(r.lastCompletedErr), r.lastCompletedErr
	}
	if remaining := r.lastRetryAfter - sinceFailure; remaining > 0 {
		e.retryAt = time.Now().Add(remaining)
	}
	return e
}

// RunAttempt makes the attempt that follows r as [Do] would, once elapsed has
// passed since the call began: within p's limits, after BeforeAttempt and the
// Throttle, and under its timeouts. Pass any error to [Progress.Next].
func RunAttempt(ctx context.Context, p *Policy, r Progress, elapsed time.Duration, fn func(context.Context) error) error {
	op := operation[struct{}]{fn: errorFunc(fn)}
	return op.resumeAttempt(ctx, p, r, elapsed).err
}

// HoldAttempt is [RunAttempt] for a value that lives on its context, as in [Hold].
func HoldAttempt[T any](ctx context.Context, p *Policy, r Progress, elapsed time.Duration, fn func(context.Context) (T, error), opts ...Option[T]) (v T, release func(), err error) {
	op := newHeldOperation(fn, opts)
	return op.resumeAttempt(ctx, p, r, elapsed).unpackResult()
}

func (op *operation[T]) resumeAttempt(ctx context.Context, p *Policy, r Progress, elapsed time.Duration) attemptResult[T] {
	if err := p.validate(); err != nil {
		return attemptResult[T]{err: &notStartedError{err}}
	}
	e := execution{policy: *p, progress: r, elapsed: max(elapsed, 0)}
	e.startExecution(ctx)
	if reason := e.admitAttempt(ctx); reason != nil {
		return attemptResult[T]{err: &notStartedError{reason}}
	}
	return op.runAttempt(ctx, &e.attempt)
}

// A notStartedError carries the reason why RunAttempt made no attempt.
type notStartedError struct{ error }

func (e *notStartedError) Unwrap() error { return e.error }
