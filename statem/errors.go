package statem

import (
	"context"
	"errors"
	"fmt"
)

var (
	// ErrStopped says that the machine has stopped, or is about to. If it
	// stopped with a reason, the error matches that too.
	ErrStopped = errors.New("machine stopped")

	// ErrRestarting is the error of a call that a supervised machine had taken
	// from its mailbox when its run failed. The error matches that failure too.
	// The machine accepts further calls.
	ErrRestarting = errors.New("machine restarting")

	// ErrMailboxFull says that an event was refused: see [Spec.MaxMailbox].
	ErrMailboxFull = errors.New("mailbox full")

	// ErrBacklogFull is the reason of a machine that passed [Spec.MaxBacklog].
	ErrBacklogFull = errors.New("too many postponed and inserted events")

	// ErrSelfCall says that a call would deadlock: a handler called its own
	// machine, or one that is waiting for it. See [Entry.Context].
	ErrSelfCall = errors.New("call would deadlock: a handler called its own machine, directly or through others")
)

// wrapReason returns an error that matches sentinel and, if not nil, reason.
func wrapReason(sentinel, reason error) error {
	if reason == nil {
		return sentinel
	}
	return &reasonError{sentinel, reason}
}

// A reasonError is formatted on demand, as its reason may hold a stack trace.
type reasonError struct{ sentinel, reason error }

func (e *reasonError) Error() string   { return fmt.Sprintf("%v: %v", e.sentinel, e.reason) }
func (e *reasonError) Unwrap() []error { return []error{e.sentinel, e.reason} }

// getContextError returns an error that matches both ctx.Err() and its cause.
func getContextError(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return wrapReason(err, cause)
}

func newNegativeError[N ~int | ~int64](field string, value N) error {
	return fmt.Errorf("bad %s: %v is negative", field, value)
}

// joinErrors is errors.Join, but returns a single error unwrapped.
func joinErrors(first, second error) error {
	switch {
	case first == nil:
		return second
	case second == nil:
		return first
	}
	return errors.Join(first, second)
}
