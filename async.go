package bide

import (
	"context"
	"runtime"
	"sync/atomic"
)

// An asyncAttempt is an attempt on a goroutine of its own. The side that claims
// it first decides who owns the result: if the goroutine does, the caller must
// receive it; if the caller does, the goroutine discards it.
type asyncAttempt[T any] struct {
	op        operation[T]
	result    attemptResult[T]
	panicErr  *PanicError
	isClaimed atomic.Bool
}

func (a *asyncAttempt[T]) claimResult() bool { return a.isClaimed.CompareAndSwap(false, true) }

// runAttempt calls run, and then deliver unless the caller has claimed the result.
func (a *asyncAttempt[T]) runAttempt(run func() attemptResult[T], deliver func()) {
	finishAttempt := func(panicErr *PanicError) {
		switch a.panicErr = panicErr; {
		case a.claimResult():
			deliver()
		case panicErr == nil:
			a.op.discardResult(a.result)
		case panicErr.Value != ErrGoexit: //nolint:errorlint // CapturePanic sets it unwrapped
			panic(panicErr) // no caller is left, so it ends the program
		}
	}
	if CapturePanic(func() { a.result = run() }, finishAttempt); a.panicErr == nil {
		finishAttempt(nil)
	}
}

// getResultOrPanic returns the result, or repeats the attempt's panic or Goexit.
func (a *asyncAttempt[T]) getResultOrPanic() attemptResult[T] {
	if a.panicErr != nil {
		if a.panicErr.Value == ErrGoexit { //nolint:errorlint // CapturePanic sets it unwrapped
			runtime.Goexit()
		}
		panic(a.panicErr)
	}
	return a.result
}

// callAsync calls the function on a new goroutine, and waits while ctx is live.
func (op *operation[T]) callAsync(ctx context.Context) attemptResult[T] {
	a, delivered := &asyncAttempt[T]{op: *op}, make(chan struct{})
	go func() {
		a.runAttempt(func() attemptResult[T] { return a.op.callFunction(ctx) }, func() { close(delivered) })
	}()
	select {
	case <-delivered:
	case <-ctx.Done():
		if a.claimResult() {
			return attemptResult[T]{err: getContextError(ctx)}
		}
		<-delivered
	}
	return a.getResultOrPanic()
}
