package bide

import (
	"context"
	"errors"
)

// admitAttempt waits until the next attempt may start, and begins it, or returns
// the reason to give up.
func (e *execution) admitAttempt(ctx context.Context) error {
	if reason := e.checkStart(ctx); reason != nil {
		return reason
	}
	permit, ok := e.tryAdmission()
	if !ok {
		var reason error
		if permit, reason = e.waitForAdmission(ctx); reason != nil {
			return reason
		}
	}
	e.beginAttempt(permit)
	return nil
}

// tryAdmission reports whether the attempt has nothing to wait for.
func (e *execution) tryAdmission() (throttlePermit, bool) {
	if e.policy.BeforeAttempt != nil {
		return throttlePermit{}, false
	}
	return e.policy.Throttle.tryAcquire()
}

// waitForAdmission calls BeforeAttempt, and then queues at the Throttle, which
// comes last so that nothing disturbs its pacing.
func (e *execution) waitForAdmission(ctx context.Context) (permit throttlePermit, reason error) {
	waitCtx, cancel := e.newAdmissionContext(ctx)
	defer cancel()
	if e.policy.BeforeAttempt != nil {
		reason = e.policy.BeforeAttempt(withAttemptNumber(waitCtx, e.progress.Attempts+1))
	}
	if reason == nil {
		if permit, reason = e.policy.Throttle.acquire(waitCtx); errors.Is(reason, context.DeadlineExceeded) {
			reason = e.getAdmissionDeadline().reason // it need not have passed yet
		}
	}
	e.readClock()
	limit := e.checkStart(ctx)
	switch {
	case reason == nil && limit != nil:
		return permit, limit
	case reason == nil || waitCtx.Err() == nil || !errors.Is(reason, waitCtx.Err()):
		return permit, reason
	case limit != nil:
		return permit, limit
	}
	return permit, context.Cause(waitCtx)
}

// getAdmissionDeadline returns the time after which no attempt may start.
func (e *execution) getAdmissionDeadline() deadline {
	if limit := e.policy.MaxRetryDuration; limit > 0 && limit < e.deadline.at {
		return deadline{limit, ErrMaxRetryDuration}
	}
	return e.deadline
}

// newAdmissionContext returns a context that ends when the next attempt may no
// longer start.
func (e *execution) newAdmissionContext(ctx context.Context) (context.Context, context.CancelFunc) {
	cancelDeadline := context.CancelFunc(doNothing)
	if d := e.getAdmissionDeadline(); d.reason != context.DeadlineExceeded { //nolint:errorlint // ctx has that one already
		ctx, cancelDeadline = context.WithTimeoutCause(ctx, d.at-e.elapsed, d.reason)
	}
	stopRetries := e.policy.StopRetries
	if stopRetries == nil || e.progress.Attempts == 0 {
		return ctx, cancelDeadline
	}
	stoppableCtx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-stopRetries:
			cancel(ErrRetriesStopped)
		case <-stoppableCtx.Done():
		}
	}()
	return stoppableCtx, joinCancels(func() { cancel(nil) }, cancelDeadline)
}
