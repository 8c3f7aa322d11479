package bide

import "context"

// An operation is the user's function, with what becomes of its results.
type operation[T any] struct {
	fn callable[T]
	Option[T]
	holdsContext bool // a result may use its attempt's context after the attempt
}

// callable lets Do share the loop of Get without allocating a closure.
type callable[T any] interface {
	call(context.Context) (T, error)
}

type (
	valueFunc[T any] func(context.Context) (T, error)
	errorFunc        func(context.Context) error
)

func (f valueFunc[T]) call(ctx context.Context) (T, error)     { return f(ctx) }
func (f errorFunc) call(ctx context.Context) (struct{}, error) { return struct{}{}, f(ctx) }

func newOperation[T any](fn func(context.Context) (T, error), opts []Option[T]) operation[T] {
	op := operation[T]{fn: valueFunc[T](fn)}
	for _, option := range opts {
		op.keepLast = op.keepLast || option.keepLast
		op.selfClosing = op.selfClosing || option.selfClosing
		if option.cleanup != nil {
			op.cleanup = option.cleanup
		}
	}
	return op
}

func newHeldOperation[T any](fn func(context.Context) (T, error), opts []Option[T]) operation[T] {
	op := newOperation(fn, opts)
	op.holdsContext = true
	return op
}

// An attemptResult is how an attempt ended.
type attemptResult[T any] struct {
	value    T
	err      error
	hasValue bool               // value must reach either the caller or Cleanup
	cancel   context.CancelFunc // ends the context that value holds, if any
}

func (op *operation[T]) callFunction(ctx context.Context) attemptResult[T] {
	value, err := op.fn.call(ctx)
	if err != nil && !op.keepLast {
		return attemptResult[T]{err: err}
	}
	return attemptResult[T]{value: value, err: err, hasValue: true}
}

// discardResult disposes of a result that the caller will not get.
func (op *operation[T]) discardResult(result attemptResult[T]) {
	if result.cancel != nil {
		defer result.cancel()
	}
	if result.hasValue && op.cleanup != nil {
		op.cleanup(result.value)
	}
}

func (r attemptResult[T]) unpackResult() (value T, release func(), err error) {
	if r.cancel == nil {
		return r.value, doNothing, r.err
	}
	return r.value, r.cancel, r.err
}

func doNothing() {}

// joinCancels returns a function that calls both, of which either may be nil.
func joinCancels(first, second context.CancelFunc) context.CancelFunc {
	switch {
	case first == nil:
		return second
	case second == nil:
		return first
	}
	return func() {
		first()
		second()
	}
}
