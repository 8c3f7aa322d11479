package statem

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/bide/bide"
)

// Background is a [Task] of any input and result.
type Background[D any] interface {
	validate() error

	// startAttempt starts an attempt, which passes itself to onEnd, from its own
	// goroutine, if it ends before it is cancelled.
	startAttempt(params attemptParams, data *D, onEnd func(backgroundAttempt[D])) backgroundAttempt[D]
}

// attemptParams are the arguments of [bide.HoldAttempt].
type attemptParams struct {
	ctx      context.Context
	policy   bide.Policy
	progress bide.Progress
	elapsed  time.Duration
}

// A backgroundAttempt is one attempt of a Task. The machine calls either
// applyResult or cancelAttempt.
type backgroundAttempt[D any] interface {
	// applyResult passes the result of an attempt that has ended to Finish. If
	// release is not nil, it ends the context that the result may still use.
	applyResult(data *D) (release func(), err error)
	cancelAttempt()
}

// A Task is a wait's callback for slow I/O. Each attempt copies an input I from
// the machine's data, runs on a goroutine of its own, and brings a result T
// back to the machine. Only Run is required.
type Task[D, I, T any] struct {
	// Copy runs on the machine, and returns what Run needs. That must not
	// point to anything that handlers go on using.
	Copy func(data *D) I

	// Run runs off the machine. Its context ends when it fails or times out, and
	// when the wait is cancelled. After a success that Finish accepts, it lasts
	// until the machine moves on from the Success state, so the result may be a
	// response body or a stream. A panic in Run stops the machine or, if the
	// attempt has been abandoned, ends the program.
	Run func(ctx context.Context, input I) (T, error)

	// Timeout bounds each Run as [bide.Within] does: the attempt fails with
	// [bide.ErrTimeout] even if Run ignores its context. Zero is no timeout.
	Timeout time.Duration

	// Finish runs on the machine with Run's result, which is zero beside an
	// error. The error that it returns directs the wait as that of
	// [Wait.Attempt] does. Without Finish, Run's own error does.
	Finish func(data *D, result T, err error) error

	// Cleanup gets each successful result that Finish will not, such as one
	// that came after the timeout or after the wait was cancelled. It may run on
	// any goroutine, and after the machine has stopped.
	Cleanup func(result T)
}

func (t Task[D, I, T]) validate() error {
	switch {
	case t.Run == nil:
		return errors.New("bad Task.Run: it is nil")
	case t.Timeout < 0:
		return newNegativeError("Task.Timeout", t.Timeout)
	}
	return nil
}

func (t Task[D, I, T]) startAttempt(params attemptParams, data *D, onEnd func(backgroundAttempt[D])) backgroundAttempt[D] {
	var input I
	if t.Copy != nil {
		input = t.Copy(data)
	}
	a := &taskAttempt[D, I, T]{task: t}
	params.ctx, a.cancel = context.WithCancel(params.ctx)
	params.policy.Timeout = t.Timeout
	params.policy.Abandon = t.Timeout > 0 || params.policy.TotalTimeout > 0
	go a.runAttempt(params, input, onEnd)
	return a
}

// A taskAttempt's end races with its cancellation, and whichever comes second
// discards the result.
type taskAttempt[D, I, T any] struct {
	task     Task[D, I, T]
	cancel   context.CancelFunc
	result   T
	release  func()
	err      error
	panicErr *bide.PanicError
	settled  atomic.Bool // it has ended, or was cancelled
}

func (a *taskAttempt[D, I, T]) runAttempt(params attemptParams, input I, onEnd func(backgroundAttempt[D])) {
	defer func() {
		if a.settled.Swap(true) {
			a.discardResult()
		} else {
			onEnd(a)
		}
	}()
	run := func(ctx context.Context) (T, error) { return a.task.Run(ctx, input) }
	bide.CapturePanic(func() {
		a.result, a.release, a.err = bide.HoldAttempt(params.ctx, &params.policy, params.progress, params.elapsed, run, bide.Cleanup(a.task.Cleanup))
	}, func(err *bide.PanicError) { a.panicErr = err })
}

func (a *taskAttempt[D, I, T]) cancelAttempt() {
	hasEnded := a.settled.Swap(true)
	a.cancel()
	if hasEnded {
		a.discardResult()
	}
}

func (a *taskAttempt[D, I, T]) applyResult(data *D) (release func(), err error) {
	if a.panicErr != nil {
		a.cancel()
		panic(a.panicErr)
	}
	if a.task.Finish == nil {
		a.discardResult()
		return nil, a.err
	}
	defer func() {
		if release == nil { // also after a panic in Finish
			a.release()
			a.cancel()
		}
	}()
	if err = a.task.Finish(data, a.result, a.err); err != nil || a.err != nil {
		return nil, err
	}
	releaseAttempt, cancel := a.release, a.cancel // the closure must not keep the result
	return func() { releaseAttempt(); cancel() }, nil
}

func (a *taskAttempt[D, I, T]) discardResult() {
	defer a.cancel()
	switch {
	case a.panicErr == nil:
		defer a.release()
		if a.err == nil && a.task.Cleanup != nil {
			a.task.Cleanup(a.result)
		}
	case !errors.Is(a.panicErr, bide.ErrGoexit):
		panic(a.panicErr)
	}
}
