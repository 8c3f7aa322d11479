package bide

import (
	"context"
	"math"
	"time"

	"github.com/bide/bide/backoff"
)

// This file is the decision step. Times are durations since the call began.

const noDeadline = time.Duration(math.MaxInt64)

// A deadline is the earlier of the total timeout and the context's deadline.
type deadline struct {
	at     time.Duration
	reason error
}

func (p *Policy) getDeadline(contextDeadline time.Duration) deadline {
	if p.TotalTimeout > 0 && p.TotalTimeout <= contextDeadline {
		return deadline{p.TotalTimeout, ErrTotalTimeout}
	}
	return deadline{contextDeadline, context.DeadlineExceeded}
}

// checkStart returns the reason why the next attempt may not start, or nil.
func (r *Progress) checkStart(p *Policy, elapsed time.Duration, d deadline) error {
	switch {
	case r.Position.Remaining(&p.Backoff) <= 0 || r.Position.Pauses >= defaultAttempts && p.hasDefaultLimit():
		return backoff.ErrMaxAttempts
	case elapsed >= d.at:
		return d.reason
	case p.MaxRetryDuration > 0 && elapsed > p.MaxRetryDuration:
		return ErrMaxRetryDuration
	case r.Attempts > 0 && p.hasStoppedRetries():
		return ErrRetriesStopped
	}
	return nil
}

// decideRetry returns the pause that follows a failure, or the reason to give
// up. contextErr is the error of the caller's context, if that has ended.
func (r *Progress) decideRetry(p *Policy, f Failure, d deadline, contextErr error) (time.Duration, error) {
	hints, reason := r.classifyError(p, f, d, contextErr, p.Budget)
	if reason != nil {
		return 0, reason
	}
	if hints.hasFlag(resetsBackoff) {
		r.Position = backoff.Position{}
	}
	var overlap time.Duration
	if p.Timing == Absolute {
		overlap = f.Took
	}
	pause, reason := r.computePause(p, hints, f.Elapsed, overlap, d)
	if reason == nil && !hints.hasFlag(isNotReady) && !p.Budget.allowsRetry() {
		return 0, ErrBudget
	}
	return pause, reason
}

// classifyError records a failure, charges a retryable one to budget, and
// returns the reason to give up if no pause would help.
func (r *Progress) classifyError(p *Policy, f Failure, d deadline, contextErr error, budget *Budget) (retryHints, error) {
	hints := collectHints(f.Err)
	if p.ResetAfter > 0 && f.Took >= p.ResetAfter {
		hints.flags |= resetsBackoff
	}
	if contextErr != nil || f.Elapsed >= d.at {
		hints.flags |= isInterrupted
	}
	r.recordFailure(f.Err, hints)
	if hints.reason != nil {
		return hints, hints.reason
	}
	if contextErr != nil {
		return hints, contextErr
	}
	isRetryable := !hints.hasFlag(isPermanent) && (hints.hasFlag(isNotReady) || p.RetryIf == nil || p.RetryIf(stripMarks(f.Err)))
	if isRetryable && !hints.hasFlag(isNotReady) {
		budget.recordFailure()
	}
	switch {
	case f.Elapsed >= d.at: // also the likelier cause of an error that is not retryable
		return hints, d.reason
	case !isRetryable:
		return hints, ErrPermanent
	}
	return hints, nil
}

// computePause advances the schedule, and returns the time from elapsed to the
// next attempt. overlap is the part of the schedule's pause that has passed.
func (r *Progress) computePause(p *Policy, hints retryHints, elapsed, overlap time.Duration, d deadline) (time.Duration, error) {
	if r.Position.Pauses+1 >= defaultAttempts && p.hasDefaultLimit() {
		return 0, backoff.ErrMaxAttempts
	}
	untilDeadline := d.at - max(elapsed, 0)
	untilLastChance := untilDeadline - p.LastChance
	untilLastStart := noDeadline
	if p.MaxRetryDuration > 0 {
		untilLastStart = p.MaxRetryDuration - elapsed
	}

	available := min(untilLastChance, untilLastStart)
	var requested time.Duration
	if hints.retryAfter > 0 {
		requested = r.addJitter(p, hints.retryAfter, getMaxRetryAfterJitter(r.Position, hints), available)
	}
	minimum := requested
	if pause := computeThrottledPause(p, r.Position, hints); pause > 0 {
		minimum = max(minimum, r.addJitter(p, pause, 2*pause, available))
	}
	pause, err := r.Position.Advance(&p.Backoff, minimum)
	if err != nil {
		return 0, err
	}
	pause = max(pause-max(overlap, 0), requested)
	// Once the last chance has begun no pause is shortened, or the loop would spin.
	if p.LastChance > 0 && untilLastChance > 0 && d.at != noDeadline {
		pause = max(min(pause, untilLastChance), hints.retryAfter)
	}

	switch {
	case pause > untilLastStart && untilLastStart < untilDeadline:
		return 0, ErrMaxRetryDuration
	case pause >= untilDeadline && d.at != noDeadline:
		return 0, d.reason
	case p.hasStoppedRetries():
		return 0, ErrRetriesStopped
	}
	return pause, nil
}

// addJitter lengthens pause by up to maxJitter, but by no more than half of the
// time that is left of available, which leaves the rest for the attempt.
func (r *Progress) addJitter(p *Policy, pause, maxJitter, available time.Duration) time.Duration {
	return r.Position.AddJitter(&p.Backoff, pause, min(maxJitter, (max(available, pause)-pause)/2))
}
