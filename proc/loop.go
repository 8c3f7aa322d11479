package proc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"syscall"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/proc/internal/stream"
)

// A retryLoop is a run under [bide.Do].
type retryLoop struct {
	*run
	ctx      context.Context
	cancel   context.CancelCauseFunc // ends a pause
	deadline time.Time               // of TotalTimeout, or zero

	attemptCount, maxAttempts int
	lastErr                   error
	lastComplete              *ExitError // the latest attempt that exited by itself
	isLastChance              bool       // Policy.LastChance shortened the latest pause
	stopWatching              func()
}

// runLoop makes the attempts, and returns the result of finishRun.
func (r *run) runLoop(ctx context.Context, p bide.Policy) (err error) {
	l := &retryLoop{run: r, maxAttempts: p.Attempts(), stopWatching: func() {}}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	defer l.cancel(nil)
	if p.ResetAfter > 0 && l.maxAttempts > 1 {
		l.maxAttempts = backoff.Unlimited // any attempt may restart the count
	}
	if p.TotalTimeout > 0 {
		l.deadline = time.Now().Add(p.TotalTimeout)
	}
	if p.BeforeAttempt != nil {
		l.startWatching()
	}

	onRetry, onDone := p.OnRetry, p.OnDone
	p = p.AddHooks(bide.Hooks{BeforeAttempt: l.prepareAttempt})
	p.OnRetry = func(ctx context.Context, retry bide.Retry) {
		l.isLastChance = p.LastChance > 0 && retry.Elapsed+retry.Pause == p.TotalTimeout-p.LastChance
		if l.prepareRetry(ctx) && onRetry != nil {
			onRetry(ctx, retry)
		}
	}
	// Delivering the output can fail, and the caller's OnDone must see that.
	p.OnDone = func(_ context.Context, outcome bide.Outcome) {
		l.stopWatching()
		if exit, ok := errors.AsType[signalExit](context.Cause(l.ctx)); ok && !errors.Is(outcome.Err, exit) {
			outcome.Err = prependError(exit, outcome.Err) // it came as the loop gave up
		}
		if err = r.finishRun(ctx, outcome.Err); onDone != nil {
			outcome.Err = err
			onDone(ctx, outcome)
		}
	}
	_ = bide.Do(l.ctx, p, l.runAttempt) // OnDone has taken the error
	return err
}

// startWatching lets a signal end the loop. During an attempt it is the program's.
func (l *retryLoop) startWatching() {
	l.stopWatching = l.watchSignals(func(sig syscall.Signal, _ <-chan struct{}) {
		l.cancel(cancelCause{signalExit{errInterrupted, sig}})
	})
}

// runAttempt runs the program, and marks a failure that may not be retried.
func (l *retryLoop) runAttempt(ctx context.Context) error {
	l.attemptCount++
	if l.OnAttempt != nil {
		l.OnAttempt(l.attemptCount)
	}
	attempt := stream.Attempt{IsLast: l.attemptCount >= l.maxAttempts}
	if _, attempt.HasDeadline = ctx.Deadline(); !attempt.IsLast || l.isPolling() {
		attempt.Taps = l.rules.newTaps()
	}
	number := strconv.Itoa(l.attemptCount)
	if l.lastErr = l.evaluateExit(l.runProgram(ctx, attempt, number, "BIDE_ATTEMPT="+number)); l.lastErr == nil {
		return nil
	}
	l.startWatching()
	if l.stopReason == nil {
		l.setStopReason(l.classifyFailure(attempt))
	}
	if l.stopReason != nil {
		return bide.MarkFinal(l.lastErr, l.stopReason)
	}
	return l.lastErr
}

// evaluateExit applies Restart and the polling patterns to the program's result.
func (l *retryLoop) evaluateExit(err error) error {
	exit, _ := errors.AsType[*ExitError](err)
	switch {
	case err == nil && (l.Restart || !l.rules.isReady()):
		exit = &ExitError{NotReady: !l.Restart}
	case exit == nil:
		return err
	}
	exit.Held = l.streams.GetHeldSize()
	switch {
	case !exit.wasInterrupted():
		l.lastComplete = exit
	case l.isPolling() && exit.timedOut && l.hasExpired():
		exit.lastComplete = l.lastComplete
	case l.isLastChance && errors.Is(exit, bide.ErrTotalTimeout):
		// An extra attempt that had too little time must not hide the program's status.
		exit.lastComplete, _ = errors.AsType[*ExitError](l.lastErr)
	}
	return exit
}

func (l *retryLoop) hasExpired() bool {
	return l.ctx.Err() != nil || !l.deadline.IsZero() && !time.Now().Before(l.deadline)
}

// classifyFailure returns why the latest attempt may not be retried, or nil.
func (l *retryLoop) classifyFailure(attempt stream.Attempt) error {
	exit, ok := errors.AsType[*ExitError](l.lastErr)
	switch {
	case !ok:
		return bide.ErrPermanent
	case attempt.IsLast || errors.Is(exit, bide.ErrTotalTimeout) || l.hasExpired():
		return nil // the loop has a better reason
	case l.streams.IsReaderClosed():
		return errNoReader
	case attempt.Taps != nil && !l.isPolling():
		if err := l.streams.CopyHeld(expiringWriter{attempt.Taps[0], l.hasExpired}); l.hasExpired() {
			return nil
		} else if err != nil {
			return &Error{statusFailed, err}
		}
	}
	return l.rules.getStopReason(exit)
}

// An expiringWriter fails once the run's time is up, so that a long search does
// not delay the run past that.
type expiringWriter struct {
	writer     io.Writer
	hasExpired func() bool
}

func (w expiringWriter) Write(p []byte) (int, error) {
	if w.hasExpired() {
		return 0, io.ErrShortWrite
	}
	return w.writer.Write(p)
}

// prepareRetry cleans up after a failed attempt, before the pause. It reports
// whether the retry may still follow.
func (l *retryLoop) prepareRetry(ctx context.Context) bool {
	if !l.deadline.IsZero() { // OnRetry's context lacks the total timeout
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, l.deadline)
		defer cancel()
	}
	if l.endDescendants(ctx); l.FailedOutput != nil && l.stopReason == nil {
		l.stopWatching()
		l.copyFailedOutput()
		l.startWatching()
	}
	if l.stopReason != nil {
		l.cancel(cancelCause{l.stopReason})
	}
	return l.ctx.Err() == nil
}

// prepareAttempt runs after the pause, and returns any reason to give up.
func (l *retryLoop) prepareAttempt(ctx context.Context) error {
	if l.stopWatching(); l.attemptCount == 0 || l.ctx.Err() != nil {
		return nil // the loop checks its context next
	}
	if sig, ok := l.relay.Pending(); ok {
		l.setStopReason(signalExit{errInterrupted, sig.(syscall.Signal)})
	} else if l.streams.IsReaderClosed() {
		l.setStopReason(errNoReader)
	} else if l.BeforeRetry != nil {
		l.setStopReason(l.runBeforeRetry(ctx))
	}
	return l.stopReason
}

// runBeforeRetry runs Cmd.BeforeRetry as a run of its own, under this one's relay.
func (l *retryLoop) runBeforeRetry(ctx context.Context) error {
	hook := &run{isHook: true, endSignal: l.endSignal, relay: l.relay, isReaper: l.isReaper, markName: l.markName, Cmd: &Cmd{
		Args: l.BeforeRetry, Dir: l.Dir, Env: l.Env, Stdout: l.Stderr, Stderr: l.Stderr, Stream: true,
		KillAfter: l.KillAfter, ProgramOnly: l.ProgramOnly, Wrapper: l.Wrapper,
		OnSignal: l.OnSignal, OnWarning: l.OnWarning, OnStderr: l.OnStderr,
	}}
	hook.streams = hook.newStreams()
	number := strconv.Itoa(l.attemptCount)
	err := hook.finishRun(ctx, hook.runProgram(ctx, stream.Attempt{IsLast: true}, "after-"+number,
		"BIDE_ATTEMPT="+number, "BIDE_STATUS="+strconv.Itoa(Status(l.lastErr))))
	switch {
	case hook.receivedSignal != 0:
		return signalExit{errInterrupted, hook.receivedSignal}
	case err == nil || hook.stopReason != nil || ctx.Err() != nil:
		return cmp.Or(hook.stopReason, ctx.Err())
	}
	// Not wrapped: the run's status is that of its last attempt.
	return stopError(fmt.Sprint("the before-retry command failed: ", err))
}
