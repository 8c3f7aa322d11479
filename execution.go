package bide

import (
	"context"
	"errors"
	"time"
)

var errPanicked = errors.New("the function panicked or called runtime.Goexit")

var clockEpoch = time.Now()

// readMonotonicClock costs half of time.Now, which reads the wall clock too.
func readMonotonicClock() time.Duration { return time.Since(clockEpoch) }

// An execution is one call under a Policy, on the real clock. Its durations
// count from start.
type execution struct {
	policy   Policy
	progress Progress
	start    time.Duration // by readMonotonicClock
	deadline deadline
	attempt  attempt // the latest

	elapsed      time.Duration // the latest reading of the clock
	attemptStart time.Duration
	failureTime  time.Duration
	timer        *time.Timer // not pooled: a timer cannot leave its synctest bubble
}

// startExecution starts the clock at e.elapsed, which is zero for a new call.
func (e *execution) startExecution(ctx context.Context) {
	e.start = readMonotonicClock() - e.elapsed
	contextDeadline := noDeadline
	if at, ok := ctx.Deadline(); ok {
		contextDeadline = e.elapsed + min(time.Until(at), noDeadline-e.elapsed)
	}
	e.deadline = e.policy.getDeadline(contextDeadline)
}

func (e *execution) readClock() time.Duration {
	e.elapsed = readMonotonicClock() - e.start
	return e.elapsed
}

// checkStart returns the reason why no attempt may start now, or nil.
func (e *execution) checkStart(ctx context.Context) error {
	if err := getContextError(ctx); err != nil {
		return err
	}
	return e.progress.checkStart(&e.policy, e.elapsed, e.deadline)
}

// beginAttempt counts an attempt that starts now, and chooses its timeout.
func (e *execution) beginAttempt(permit throttlePermit) {
	p, a := &e.policy, &e.attempt
	e.progress.Attempts++
	e.attemptStart = e.elapsed
	a.number, a.idleTimeout, a.abandon = e.progress.Attempts, p.IdleTimeout, p.Abandon
	a.throttle, a.permit = p.Throttle, permit
	switch {
	case p.TotalTimeout > 0 && (p.Timeout == 0 || p.TotalTimeout-e.elapsed <= p.Timeout):
		a.timeout, a.timeoutCause = p.TotalTimeout-e.elapsed, ErrTotalTimeout
	case p.Timeout > 0:
		a.timeout, a.timeoutCause = p.Timeout, ErrTimeout
	}
}

// newFailure describes an attempt that began at attemptStart and has just failed.
func (e *execution) newFailure(err error, attemptStart time.Duration) Failure {
	e.failureTime = e.readClock()
	return Failure{Err: err, Took: e.elapsed - attemptStart, Elapsed: e.elapsed}
}

func (e *execution) decideRetry(ctx context.Context, err error) (pause time.Duration, reason error) {
	return e.progress.decideRetry(&e.policy, e.newFailure(err, e.attemptStart), e.deadline, getContextError(ctx))
}

// waitForRetry sleeps until pause has passed since the failure, so that hooks
// take their time out of it. If it returns early, checkStart gives the reason.
func (e *execution) waitForRetry(ctx context.Context, pause time.Duration) {
	remaining := pause - (e.readClock() - e.failureTime)
	if remaining <= 0 {
		return
	}
	select {
	case <-e.startTimer(remaining):
	case <-ctx.Done():
	case <-e.policy.StopRetries:
	}
	e.readClock()
}

func (e *execution) startTimer(d time.Duration) <-chan time.Time {
	if e.timer == nil {
		e.timer = time.NewTimer(d)
	} else {
		e.timer.Reset(d)
	}
	return e.timer.C
}

func (e *execution) newError(reason error) error {
	elapsed := e.readClock()
	return e.progress.newError(reason, elapsed, elapsed-e.failureTime)
}
