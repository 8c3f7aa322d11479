package bide

import (
	"cmp"
	"context"
	"time"
)

// Permanent marks err as not retryable: the loop gives up with the reason
// [ErrPermanent]. The mark may be wrapped. It applies only to the loop that
// receives it, not to one around that. Permanent(nil) is nil.
func Permanent(err error) error { return markError(err, retryHints{flags: isPermanent}) }

// MarkFinal is [Permanent] with a reason of the caller's own, which becomes
// [Error.Reason] whatever else has ended the loop.
func MarkFinal(err, reason error) error {
	return markError(err, retryHints{flags: isPermanent, reason: reason})
}

// RetryAfter marks err so that the next pause lasts at least d from the end of
// the attempt, whatever the cap and the timing. A schedule with jitter adds up
// to a quarter of d, so that callers do not all return at once. The pause counts
// towards max-elapsed, and the loop gives up if it would end past the deadline.
// A loop around one that gave up waits for what is left of d. The mark may be
// wrapped. RetryAfter(nil, d) is nil.
func RetryAfter(err error, d time.Duration) error { return markError(err, retryHints{retryAfter: d}) }

// ResetBackoff marks err as a failure that made progress, such as the loss of a
// connection that had been serving. It counts as the first failure of a new run
// of the schedule and its limits. The attempt number, [Policy.TotalTimeout] and
// [Policy.MaxRetryDuration] continue. ResetBackoff(nil) is nil.
func ResetBackoff(err error) error { return markError(err, retryHints{flags: resetsBackoff}) }

// MarkThrottled marks err as a rejection by the server's rate limit, which slows
// down [Policy.Throttle]. Add [RetryAfter] where the server says how long to
// wait. MarkThrottled(nil) is nil.
func MarkThrottled(err error) error { return markError(err, retryHints{flags: isThrottled}) }

// retryHints is what an error's tree tells the loop.
type retryHints struct {
	reason     error
	retryAfter time.Duration
	flags      hintFlags
}

type hintFlags uint8

const (
	isPermanent hintFlags = 1 << iota
	isThrottled
	resetsBackoff
	isNotReady    // it wraps ErrNotReady
	isInterrupted // it wraps a timeout or a cancellation
)

func (h retryHints) hasFlag(flags hintFlags) bool { return h.flags&flags != 0 }

func (h retryHints) mergeHints(other retryHints) retryHints {
	return retryHints{cmp.Or(h.reason, other.reason), max(h.retryAfter, other.retryAfter), h.flags | other.flags}
}

type markedError struct {
	error
	hints retryHints
}

func (m *markedError) Unwrap() error { return m.error }

func markError(err error, hints retryHints) error {
	if err == nil {
		return nil
	}
	return &markedError{err, hints}
}

// collectHints merges the marks in err's tree. Unlike errors.As it finds them
// all, and it stops at an Error, whose marks an inner loop has consumed.
//
//nolint:errorlint // this is the traversal itself
func collectHints(err error) (hints retryHints) {
	switch e := err.(type) {
	case *Error:
		if !e.retryAt.IsZero() {
			hints.retryAfter = max(time.Until(e.retryAt), 0)
		}
		if e.Previous == nil { // otherwise it contains a completed attempt's error
			hints.flags = collectHints(cmp.Or(e.Last, e.Reason)).flags & isInterrupted
		}
	case *markedError:
		hints = collectHints(e.error).mergeHints(e.hints)
	case *timeoutError:
		hints = collectHints(e.err)
		hints.flags |= isInterrupted
	case interface{ Unwrap() error }:
		hints = collectHints(e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, branch := range e.Unwrap() {
			hints = hints.mergeHints(collectHints(branch))
		}
	default:
		switch err {
		case ErrNotReady:
			hints.flags = isNotReady
		case context.Canceled, context.DeadlineExceeded:
			hints.flags = isInterrupted
		}
	}
	return hints
}

// stripMarks removes outer Permanent and RetryAfter marks, so that == and type
// assertions work in hooks. The other marks stay, so that errors.Is finds a
// sentinel that carries one.
func stripMarks(err error) error {
	for {
		marked, ok := err.(*markedError) //nolint:errorlint // deeper marks cannot be removed
		if !ok || marked.hints.hasFlag(isThrottled|resetsBackoff) {
			return err
		}
		err = marked.error
	}
}
