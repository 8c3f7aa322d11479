package bide

import (
	"context"
	"fmt"
	"time"

	"github.com/bide/bide/backoff"
)

// A Policy says how to retry. It is a plain value, safe to share between
// goroutines, and every field may be left zero.
//
// A Policy makes five attempts, unless its schedule is
// [backoff.Schedule.Limited] or it has a TotalTimeout or a MaxRetryDuration.
type Policy struct {
	// Backoff gives the pauses and their limits. The zero Schedule is
	// "exponential 100ms cap=10s random=always", and starts from seconds after
	// a failure marked by [MarkThrottled].
	Backoff backoff.Schedule

	// Timeout bounds each attempt through its context, whose cause is then
	// [ErrTimeout]. An attempt that timed out is retried. Zero is no timeout.
	Timeout time.Duration

	// IdleTimeout ends an attempt that has not called [RecordHeartbeat] for this
	// long, with the cause [ErrIdleTimeout]. It is retried. Zero is no timeout.
	IdleTimeout time.Duration

	// TotalTimeout bounds all attempts and pauses together, with the cause
	// [ErrTotalTimeout]. Zero is no timeout.
	TotalTimeout time.Duration

	// MaxRetryDuration is the time from the start of the call after which no
	// attempt starts. Unlike TotalTimeout it lets a running attempt finish. The
	// reason is [ErrMaxRetryDuration]. Zero is no limit.
	MaxRetryDuration time.Duration

	// LastChance shortens a pause so that one more attempt starts this long
	// before the deadline, be it TotalTimeout or the context's. With zero, the
	// loop gives up as soon as a pause would end past the deadline. A pause is
	// never shortened below what [RetryAfter] asked for.
	LastChance time.Duration

	// ResetAfter makes a failed attempt that ran at least this long count as
	// marked by [ResetBackoff]. Zero is never.
	ResetAfter time.Duration

	// StopRetries, once closed, ends a pause and allows no retry, with the reason
	// [ErrRetriesStopped]. A first attempt is still made, and a running attempt
	// finishes.
	StopRetries <-chan struct{}

	// RetryIf, if set, says whether an attempt's error may be retried. It is
	// asked about timeouts too, but not about errors marked [Permanent].
	RetryIf func(error) bool

	// BeforeAttempt, if set, is called before every attempt, the first too, and
	// outside Timeout: for example, the Wait of a rate limiter. Its context ends
	// when the attempt may no longer start. An error ends the loop, and becomes
	// [Error.Reason].
	BeforeAttempt func(context.Context) error

	// OnRetry, if set, is called before each pause, and so not after the last
	// attempt. The time that it takes is part of the pause. See [LogRetries].
	OnRetry func(context.Context, Retry)

	// OnDone, if set, is called exactly once for each call, however it ends.
	OnDone func(context.Context, Outcome)

	// Budget, if set, stops retries while many of the calls that share it fail.
	Budget *Budget

	// Throttle, if set, paces the attempts of the calls that share it, once one
	// returns [MarkThrottled]. Time in its queue is outside Timeout and inside
	// TotalTimeout.
	Throttle *Throttle

	// Timing says from when a pause counts.
	Timing Timing

	// Abandon makes timeouts hard, as in [Within]: each attempt runs on a
	// goroutine of its own, and is left to finish when its context ends. So
	// attempts may overlap. Where a late result must be closed, pass [Cleanup]
	// to [Hold] or [Go]; [Get] drops it.
	Abandon bool
}

// Timing says from when a pause counts.
type Timing uint8

// The timings.
const (
	Relative Timing = iota // from the end of the attempt
	Absolute               // from its start; an attempt that overran is followed at once
)

const defaultAttempts = 5

// Err returns the validation error of p, which names the field, or nil. Every
// loop returns this error before it makes an attempt.
func (p Policy) Err() error { return p.validate() }

func (p *Policy) validate() error {
	switch {
	case p.Timeout < 0:
		return newNegativeFieldError("Timeout", p.Timeout)
	case p.IdleTimeout < 0:
		return newNegativeFieldError("IdleTimeout", p.IdleTimeout)
	case p.TotalTimeout < 0:
		return newNegativeFieldError("TotalTimeout", p.TotalTimeout)
	case p.MaxRetryDuration < 0:
		return newNegativeFieldError("MaxRetryDuration", p.MaxRetryDuration)
	case p.LastChance < 0:
		return newNegativeFieldError("LastChance", p.LastChance)
	case p.ResetAfter < 0:
		return newNegativeFieldError("ResetAfter", p.ResetAfter)
	case p.Timing > Absolute:
		return fmt.Errorf("bad Policy.Timing: %d is neither Relative nor Absolute", p.Timing)
	}
	if err := p.Backoff.Err(); err != nil {
		return fmt.Errorf("bad Policy.Backoff: %w", err)
	}
	return nil
}

func newNegativeFieldError(field string, value time.Duration) error {
	return fmt.Errorf("bad Policy.%s: %v is negative", field, value)
}

// Attempts returns the most attempts that p allows, or [backoff.Unlimited].
// [ResetBackoff] starts that count again.
func (p Policy) Attempts() int {
	if p.hasDefaultLimit() {
		return defaultAttempts
	}
	return p.Backoff.Attempts()
}

func (p *Policy) hasDefaultLimit() bool {
	return p.TotalTimeout == 0 && p.MaxRetryDuration == 0 && !p.Backoff.Limited()
}

func (p *Policy) hasStoppedRetries() bool {
	if p.StopRetries == nil {
		return false
	}
	select {
	case <-p.StopRetries:
		return true
	default:
		return false
	}
}
