package bide

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bide/bide/backoff"
)

// The reasons for giving up, beside a [backoff.LimitError], the context's own
// error and that of [Policy.BeforeAttempt].
var (
	// ErrPermanent says that the last error was marked [Permanent], or that
	// [Policy.RetryIf] declined it.
	ErrPermanent = errors.New("not retryable")

	// ErrBudget says that [Policy.Budget] allowed no retry.
	ErrBudget = errors.New("retry budget spent")

	// ErrMaxRetryDuration says that the next attempt would have started after
	// [Policy.MaxRetryDuration].
	ErrMaxRetryDuration = errors.New("max retry duration reached")

	// ErrRetriesStopped says that [Policy.StopRetries] was closed.
	ErrRetriesStopped = errors.New("retries stopped")

	// ErrTotalTimeout says that [Policy.TotalTimeout] expired, or would have
	// during the next pause. It matches [context.DeadlineExceeded].
	ErrTotalTimeout error = &timeoutError{message: "total timeout reached"}
)

// The causes with which an attempt's context ends. The error of that attempt
// matches the cause, and each matches [context.DeadlineExceeded].
var (
	// ErrTimeout is the cause for [Policy.Timeout] and [Within].
	ErrTimeout error = &timeoutError{message: "attempt timed out"}

	// ErrIdleTimeout is the cause for [Policy.IdleTimeout].
	ErrIdleTimeout error = &timeoutError{message: "idle timeout"}
)

// A timeoutError is one of the three timeouts, alone or around the error of the
// attempt that it ended.
type timeoutError struct {
	message string
	err     error
}

func (e *timeoutError) Error() string {
	if e.err == nil {
		return e.message
	}
	return e.message + ": " + e.err.Error()
}

func (e *timeoutError) Unwrap() error { return e.err }
func (e *timeoutError) Timeout() bool { return true }

func (e *timeoutError) Is(target error) bool {
	sentinel, ok := target.(*timeoutError)
	return ok && *sentinel == timeoutError{message: e.message} || target == context.DeadlineExceeded
}

// wrapTimeoutCause returns an error that matches both err and cause.
func wrapTimeoutCause(err error, cause *timeoutError) error {
	switch {
	case errors.Is(err, cause):
		return err
	case errors.Is(cause, err):
		return cause
	}
	return &timeoutError{cause.message, err}
}

// getContextError returns nil while ctx is live, and then an error that matches
// both its error and its cause.
func getContextError(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		return nil
	}
	cause := context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", cause, err)
}

// An Error is what a loop returns when it gives up. It matches Reason, Last and
// Previous by [errors.Is] and [errors.As].
type Error struct {
	Attempts int           // how many were made
	Last     error         // the last attempt's error; nil if none failed
	Reason   error         // why no further attempt was made
	Elapsed  time.Duration // since the call began

	// Previous is set when a timeout or a cancellation interrupted the last
	// attempt. It is the latest error of an attempt that was not interrupted,
	// which is more likely to show the cause of the failure.
	Previous error

	markedLast, markedPrevious error     // with their marks, as which they may be the caller's sentinels
	retryAt                    time.Time // the end of the last attempt's RetryAfter, for an outer loop
}

// Error tells how long the loop tried, why it stopped, and the last error.
func (e *Error) Error() string {
	if e.Attempts == 0 {
		return fmt.Sprintf("no attempt made: %v", e.Reason)
	}
	elapsed := e.Elapsed.Round(time.Millisecond)
	if elapsed == 0 {
		elapsed = e.Elapsed.Round(time.Microsecond)
	}
	attempts := fmt.Sprintf("%d attempts", e.Attempts)
	if e.Attempts == 1 {
		attempts = "1 attempt"
	}
	if e.Attempts > 1 || !errors.Is(e.Reason, ErrPermanent) { // else no time went on retrying
		attempts += " in " + backoff.FormatDuration(elapsed)
	}
	text := fmt.Sprintf("gave up after %s (%v)", attempts, e.Reason)
	if e.Last != nil && e.Last.Error() != fmt.Sprint(e.Reason) {
		text += ": " + e.Last.Error()
	}
	if e.Previous != nil {
		text += "; previous error: " + e.Previous.Error()
	}
	return text
}

// Unwrap returns Reason, Last and Previous. Reason comes first, so that
// [errors.As] finds this loop's limit, not that of a loop inside it.
func (e *Error) Unwrap() []error {
	return slices.DeleteFunc([]error{e.Reason, e.Last, e.Previous}, func(err error) bool { return err == nil })
}

// Is matches a sentinel that is itself marked, such as a variable initialized
// by [Permanent].
func (e *Error) Is(target error) bool {
	_, isMarked := target.(*markedError)
	return isMarked && (errors.Is(e.markedLast, target) || errors.Is(e.markedPrevious, target))
}

// Timeout reports whether Reason or Last is a timeout, for [os.IsTimeout] and
// [net/url.Error], which do not unwrap.
func (e *Error) Timeout() bool { return isTimeout(e.Reason) || isTimeout(e.Last) }

func isTimeout(err error) bool {
	timeout, ok := errors.AsType[interface {
		error
		Timeout() bool
	}](err)
	return ok && timeout.Timeout()
}
