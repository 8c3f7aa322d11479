package bide

import (
	"context"
	"time"
)

// An attempt holds the parameters of one call of the user's function.
type attempt struct {
	number       int // zero outside a loop
	timeout      time.Duration
	timeoutCause error // nil if there is no timeout
	idleTimeout  time.Duration
	abandon      bool
	throttle     *Throttle
	permit       throttlePermit
}

// runAttempt calls the function once, under the attempt's timeouts. Every entry
// point makes its attempts here.
func (op *operation[T]) runAttempt(ctx context.Context, a *attempt) (result attemptResult[T]) {
	if a.number > 0 {
		ctx = withAttemptNumber(ctx, a.number)
	}
	parent := ctx
	ctx, cancel, timeouts := a.startTimeouts(ctx, op.holdsContext)
	if cancel == nil && op.holdsContext && !op.selfClosing {
		ctx, cancel = context.WithCancel(ctx)
	}
	defer func() {
		if result.cancel == nil && cancel != nil { // also after a panic
			_ = timeouts.stopTimer()
			cancel()
		}
	}()

	if a.abandon {
		result = op.callAsync(ctx)
	} else {
		result = op.callFunction(ctx)
	}

	if cause := timeouts.stopTimer(); cause != nil && op.holdsContext && result.err == nil {
		op.discardResult(result) // it came too late, and has lost its context
		result = attemptResult[T]{err: cause}
	}
	if result.err != nil {
		result.err = a.addTimeoutCause(ctx, parent, result.err)
	}
	if op.holdsContext && result.hasValue {
		result.cancel = cancel
	}
	a.reportToThrottle(ctx, result.err)
	return result
}

// startTimeouts derives the attempt's context; cancel is nil if it has no
// timeout. A deadline is real, and so visible to the function, unless it must
// be stoppable.
func (a *attempt) startTimeouts(ctx context.Context, isStoppable bool) (_ context.Context, cancel context.CancelFunc, _ *stoppableTimeoutContext) {
	stoppableCause := a.timeoutCause
	if a.timeoutCause != nil && !isStoppable {
		ctx, cancel = context.WithTimeoutCause(ctx, a.timeout, a.timeoutCause)
		stoppableCause = nil
	}
	if stoppableCause == nil && a.idleTimeout == 0 {
		return ctx, cancel, nil
	}
	ctx, cancelChild, timeouts := withStoppableTimeouts(ctx, a.timeout, stoppableCause, a.idleTimeout)
	return ctx, joinCancels(cancelChild, cancel), timeouts
}

// addTimeoutCause makes the error of an attempt that timed out match the timeout.
func (a *attempt) addTimeoutCause(ctx, parent context.Context, err error) error {
	var cause error
	if ctx.Err() != nil {
		cause = context.Cause(ctx)
	} else if a.timeoutCause != nil && hasPassedDeadline(ctx) && !hasPassedDeadline(parent) {
		cause = a.timeoutCause // a socket with the same deadline can notice it before ctx does
	}
	if timeout, ok := cause.(*timeoutError); ok { //nolint:errorlint // a cause of ours is never wrapped
		return wrapTimeoutCause(err, timeout)
	}
	return err
}

func hasPassedDeadline(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && time.Until(deadline) <= 0
}

func (a *attempt) reportToThrottle(ctx context.Context, err error) {
	if a.throttle == nil {
		return
	}
	switch hints := collectHints(err); {
	case hints.hasFlag(isThrottled):
		a.throttle.recordRejected(a.permit, hints.retryAfter)
	case err == nil || hints.hasFlag(isNotReady):
		a.throttle.recordAccepted(a.permit)
	case ctx.Err() != nil || hasPassedDeadline(ctx):
		a.throttle.recordInterrupted(a.permit)
	default:
		a.throttle.recordFailed(a.permit)
	}
}

type attemptNumberKey struct{}

// An attemptContext is half the size of a context.WithValue.
type attemptContext struct {
	context.Context
	number int
}

func (c *attemptContext) Value(key any) any {
	if key == (attemptNumberKey{}) {
		return c.number
	}
	return c.Context.Value(key)
}

func withAttemptNumber(ctx context.Context, number int) context.Context {
	if number == 1 && GetAttemptNumber(ctx) == 1 {
		return ctx
	}
	return &attemptContext{ctx, number}
}

// GetAttemptNumber returns the number, from 1, of the attempt to which ctx
// belongs: that of the innermost loop. Outside any loop it returns 1.
func GetAttemptNumber(ctx context.Context) int {
	number, _ := ctx.Value(attemptNumberKey{}).(int)
	return max(number, 1)
}
