package bide

import (
	"context"
	"time"
)

// runLoop is one call: an execution, the loop, and the exit.
func runLoop[T any](ctx context.Context, p Policy, op operation[T]) (result attemptResult[T]) {
	var e execution
	e.policy = p
	e.startExecution(ctx)
	result.err = errPanicked // what OnDone gets if the loop does not return
	defer op.finishCall(ctx, &e, &result)
	if err := e.policy.validate(); err != nil {
		return attemptResult[T]{err: err}
	}
	for {
		if reason := e.admitAttempt(ctx); reason != nil {
			return attemptResult[T]{err: e.newError(reason)}
		}
		last := op.runAttempt(ctx, &e.attempt)
		if last.err == nil {
			return last
		}
		pause, reason := op.prepareRetry(ctx, &e, last)
		if reason != nil {
			last.err = e.newError(reason)
			return last
		}
		e.waitForRetry(ctx, pause)
	}
}

// prepareRetry decides what follows a failure, and calls OnRetry while the value
// that KeepLast kept is still usable. It then discards that value, also if a hook
// panics, unless the loop gives up and returns it.
func (op *operation[T]) prepareRetry(ctx context.Context, e *execution, last attemptResult[T]) (pause time.Duration, reason error) {
	defer func() {
		if reason == nil {
			op.discardResult(last)
		}
	}()
	pause, reason = e.decideRetry(ctx, last.err)
	if reason == nil && e.policy.OnRetry != nil {
		e.policy.OnRetry(ctx, e.progress.newRetry(pause, e.elapsed))
	}
	return pause, reason
}

// finishCall is the exit. If OnDone panics the caller gets no result, so it is discarded.
func (op *operation[T]) finishCall(ctx context.Context, e *execution, result *attemptResult[T]) {
	if e.timer != nil {
		e.timer.Stop()
	}
	isReported := false
	if e.policy.OnDone != nil {
		e.readClock()
		defer func() {
			if !isReported {
				op.discardResult(*result)
			}
		}()
	}
	e.policy.ReportOutcome(ctx, Outcome{Attempts: e.progress.Attempts, Elapsed: e.elapsed, Err: result.err})
	isReported = true
}
