package bide

import "context"

// A Future is the result of work that [Go] started. Any number of goroutines
// may read it, any number of times.
type Future[T any] struct {
	done   chan struct{}
	cancel context.CancelFunc
	value  T
	err    error
}

// Go starts [Get] on a new goroutine. The work stops when ctx ends or the
// future is cancelled. A panic in fn ends the program, as it would after a go
// statement: there may never be anyone to wait for it.
func Go[T any](ctx context.Context, p Policy, fn func(context.Context) (T, error), opts ...Option[T]) *Future[T] {
	ctx, cancel := context.WithCancel(ctx)
	f := &Future[T]{done: make(chan struct{}), cancel: cancel, err: ErrGoexit}
	op := newOperation(fn, opts)
	go func() {
		defer close(f.done)
		defer cancel()
		result := runLoop(ctx, p, op)
		f.value, f.err = result.value, result.err
	}()
	return f
}

// Wait returns the result once there is one. If ctx ends first it returns the
// context's error, and the work continues.
func (f *Future[T]) Wait(ctx context.Context) (T, error) {
	select {
	case <-f.done:
	case <-ctx.Done():
	}
	select {
	case <-f.done:
		return f.value, f.err
	default:
		var zero T
		return zero, getContextError(ctx)
	}
}

// Done returns a channel that is closed once there is a result.
func (f *Future[T]) Done() <-chan struct{} { return f.done }

// Cancel ends the context of the work, and does not wait for it to stop. An
// attempt that succeeds all the same is still the result.
func (f *Future[T]) Cancel() { f.cancel() }
