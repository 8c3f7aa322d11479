package bide

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/bide/bide/backoff"
)

// maxConcurrentAttempts bounds one Hedge, which a schedule with no pauses and no
// limit would not.
const maxConcurrentAttempts = 100

// Hedge shortens the wait for a slow attempt by starting another beside it. The
// pauses of p are the delays from the start of one attempt to the start of the
// next, whether the first has failed by then or is still running. So fn must
// be safe to repeat, and to call concurrently. At most 100 attempts run at once.
//
// The first success wins, and is returned as by [Hold]: its context lasts
// until release is called. The other attempts are cancelled but not waited
// for, and those that succeed all the same go to [Cleanup]. A [Permanent]
// error, the total timeout or the end of ctx ends them all in the same way.
//
// OnRetry is called as each further attempt starts, with the latest error,
// which is nil if none has failed. An attempt that is still running when the
// next is due counts as a failure to a [Budget].
func Hedge[T any](ctx context.Context, p Policy, fn func(context.Context) (T, error), opts ...Option[T]) (v T, release func(), err error) {
	h := hedge[T]{execution: execution{policy: p}, op: newHeldOperation(fn, opts), events: make(chan *hedgedAttempt[T])}
	h.op.selfClosing = true // startAttempt makes each attempt's context
	h.startExecution(ctx)
	result := attemptResult[T]{err: errPanicked}
	defer h.op.finishCall(ctx, &h.execution, &result)
	if err := p.validate(); err != nil {
		result.err = err
	} else {
		result = h.runAttempts(ctx)
	}
	return result.unpackResult()
}

// A hedge is one call of Hedge.
type hedge[T any] struct {
	execution
	op      operation[T]
	running []*hedgedAttempt[T]
	events  chan *hedgedAttempt[T]

	admission     *hedgedAttempt[T] // of the attempt that is due; nil if none is pending
	nextStart     time.Duration
	earliestStart time.Duration // by RetryAfter
	stopReason    error         // why no further attempt starts
	isRefused     bool          // stopReason is an admission's error, which ResetBackoff does not lift
	isReported    bool          // OnRetry has been called for the next attempt

	// The position from which nextStart was computed, so that a failure's marks
	// can have it computed again.
	lastPosition backoff.Position
}

// A hedgedAttempt is a goroutine that makes an attempt, or that waits for the
// admission of one.
type hedgedAttempt[T any] struct {
	asyncAttempt[T]
	cancel      context.CancelFunc
	start       time.Duration
	isCharged   bool // to the Budget, for being slow
	isAdmission bool
	parameters  attempt
}

func (h *hedge[T]) runAttempts(ctx context.Context) (result attemptResult[T]) {
	defer func() { h.cancelAttempts(result) }()
	h.requestAttempt(ctx)
	for h.stopReason == nil || len(h.running) > 0 {
		wakeTime, stopRetries := cmp.Or(h.policy.TotalTimeout, noDeadline), h.policy.StopRetries
		if h.stopReason != nil || h.admission != nil {
			stopRetries = nil
		} else if len(h.running) < maxConcurrentAttempts {
			wakeTime = min(wakeTime, h.nextStart)
		}
		var reason error
		select {
		case a := <-h.events:
			h.running = slices.DeleteFunc(h.running, func(other *hedgedAttempt[T]) bool { return other == a })
			switch last := a.getResultOrPanic(); {
			case a.isAdmission:
				h.handleAdmission(ctx, a)
			case last.err == nil:
				return last
			default:
				reason = h.handleFailure(ctx, a)
			}
		case <-h.startTimer(wakeTime - h.elapsed):
			reason = h.handleTimer(ctx)
		case <-stopRetries:
			h.stopReason = ErrRetriesStopped
		case <-ctx.Done():
			reason = getContextError(ctx)
		}
		if reason != nil {
			return attemptResult[T]{err: h.newError(reason)}
		}
		h.readClock()
	}
	return attemptResult[T]{err: h.newError(h.stopReason)}
}

// handleTimer starts the attempt that is due, or returns the reason to give up at once.
func (h *hedge[T]) handleTimer(ctx context.Context) error {
	if h.readClock() >= h.deadline.at {
		if err := getContextError(ctx); err != nil {
			return err
		}
		return h.deadline.reason
	}
	for _, a := range h.running {
		if !a.isCharged {
			a.isCharged = true
			h.policy.Budget.recordFailure()
		}
	}
	if h.stopReason = h.checkStart(ctx); h.stopReason == nil && h.isBudgetSpent() {
		h.stopReason = ErrBudget
	}
	if h.stopReason != nil {
		return nil
	}
	if h.policy.OnRetry != nil && !h.isReported {
		h.isReported = true
		h.policy.OnRetry(ctx, h.progress.newRetry(h.elapsed-h.attemptStart, h.elapsed))
		h.readClock()
	}
	h.requestAttempt(ctx)
	return nil
}

// isBudgetSpent reports whether the Budget forbids the next attempt. It does not
// apply to a retry after ErrNotReady.
func (h *hedge[T]) isBudgetSpent() bool {
	return !h.policy.Budget.allowsRetry() && (len(h.running) > 0 || !collectHints(h.progress.lastErr).hasFlag(isNotReady))
}

// requestAttempt starts an attempt or, if that has to wait, its admission. The
// next pause counts only from the attempt's start, so that a Throttle's queue
// does not fill with hedges.
func (h *hedge[T]) requestAttempt(ctx context.Context) {
	if h.stopReason = h.checkStart(ctx); h.stopReason != nil {
		return
	}
	if permit, ok := h.tryAdmission(); ok {
		h.startAttempt(ctx, permit)
		return
	}
	ctx, a := h.addAttempt(ctx)
	a.isAdmission, h.admission = true, a
	e, events := h.execution, h.events
	go a.runAttempt(func() (result attemptResult[T]) {
		defer a.cancel()
		a.parameters.permit, result.err = e.waitForAdmission(ctx)
		return result
	}, func() { events <- a })
}

func (h *hedge[T]) addAttempt(parent context.Context) (context.Context, *hedgedAttempt[T]) {
	ctx, cancel := context.WithCancel(parent)
	a := &hedgedAttempt[T]{asyncAttempt: asyncAttempt[T]{op: h.op}, cancel: cancel, start: h.elapsed}
	h.running = append(h.running, a)
	return ctx, a
}

func (h *hedge[T]) startAttempt(parent context.Context, permit throttlePermit) {
	h.beginAttempt(permit)
	h.lastPosition, h.isReported = h.progress.Position, false
	h.scheduleAttempt(retryHints{})
	ctx, a := h.addAttempt(parent)
	a.parameters = h.attempt
	// Without a timeout, abandoning would only add a goroutine.
	a.parameters.abandon = h.policy.Abandon && (h.attempt.timeoutCause != nil || h.attempt.idleTimeout > 0)
	events := h.events
	go func() {
		a.runAttempt(func() (result attemptResult[T]) {
			defer func() {
				if !result.hasValue {
					a.cancel()
				}
			}()
			result = a.op.runAttempt(ctx, &a.parameters)
			result.cancel = joinCancels(result.cancel, a.cancel)
			return result
		}, func() { events <- a })
	}()
}

// scheduleAttempt computes the pause that counts from the latest attempt's start.
func (h *hedge[T]) scheduleAttempt(hints retryHints) {
	h.progress.Position = h.lastPosition
	hints.retryAfter = max(h.earliestStart-h.elapsed, 0)
	var pause time.Duration
	pause, h.stopReason = h.progress.computePause(&h.policy, hints, h.elapsed, h.elapsed-h.attemptStart, h.deadline)
	h.nextStart = h.elapsed + min(pause, noDeadline-h.elapsed)
	if h.admission != nil && (pause > 0 || h.stopReason != nil) { // its attempt is no longer due
		h.admission.cancel()
		h.admission = nil
	}
}

// handleAdmission starts the attempt that a has admitted, unless scheduleAttempt
// has cancelled a.
func (h *hedge[T]) handleAdmission(ctx context.Context, a *hedgedAttempt[T]) {
	if a != h.admission {
		return
	}
	h.readClock()
	h.admission, h.isRefused = nil, a.result.err != nil
	if h.stopReason = cmp.Or(a.result.err, h.checkStart(ctx)); h.stopReason == nil {
		h.startAttempt(ctx, a.parameters.permit)
	}
}

// handleFailure applies the marks of a's error, and returns the reason to give
// up at once, if there is one.
func (h *hedge[T]) handleFailure(ctx context.Context, a *hedgedAttempt[T]) error {
	h.op.discardResult(a.result)
	budget := h.policy.Budget
	if a.isCharged {
		budget = nil
	}
	hints, reason := h.progress.classifyError(&h.policy, h.newFailure(a.result.err, a.start), h.deadline, getContextError(ctx), budget)
	h.earliestStart = max(h.earliestStart, h.elapsed+min(hints.retryAfter, noDeadline-h.elapsed))
	h.progress.lastRetryAfter = h.earliestStart - h.elapsed // an outer loop waits for that of any attempt
	switch {
	case reason != nil:
		return reason
	case hints.hasFlag(resetsBackoff) && !h.isRefused:
		h.lastPosition = backoff.Position{}
		h.scheduleAttempt(hints)
	case h.stopReason == nil && (hints.retryAfter > 0 || hints.hasFlag(isThrottled)):
		h.scheduleAttempt(hints)
	}
	if h.stopReason == nil && len(h.running) == 0 && h.isBudgetSpent() {
		return ErrBudget
	}
	return nil
}

// cancelAttempts ends the attempts that are still running. Those that had
// already claimed their result are about to send it, so it is discarded here.
func (h *hedge[T]) cancelAttempts(winner attemptResult[T]) {
	// At the total timeout their own timers end them, with the right cause.
	isTimedOut := h.policy.TotalTimeout > 0 && h.elapsed >= h.policy.TotalTimeout
	pendingCount := 0
	for _, a := range h.running {
		if !a.claimResult() {
			pendingCount++
		}
		if !isTimedOut {
			a.cancel()
		}
	}
	var panicked *hedgedAttempt[T]
	for range pendingCount {
		if a := <-h.events; a.panicErr != nil {
			panicked = a
		} else {
			h.op.discardResult(a.result)
		}
	}
	if panicked != nil {
		h.op.discardResult(winner)
		panicked.getResultOrPanic()
	}
}
