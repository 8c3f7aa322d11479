package bide

import "context"

// Do calls fn until it succeeds or p gives up, and then returns nil or an
// [*Error].
//
// It calls fn on the caller's goroutine, and times it out through its context;
// a context made for that ends when fn returns. A success that comes late is
// still a success. No attempt starts on a finished context, no pause follows
// the last attempt, and a pause that would end past the deadline is not slept.
func Do(ctx context.Context, p Policy, fn func(context.Context) error) error {
	return runLoop(ctx, p, operation[struct{}]{fn: errorFunc(fn)}).err
}

// Get is [Do] for a function that returns a value. On failure it returns the
// zero T.
func Get[T any](ctx context.Context, p Policy, fn func(context.Context) (T, error)) (T, error) {
	result := runLoop(ctx, p, operation[T]{fn: valueFunc[T](fn)})
	return result.value, result.err
}

// Hold is [Get] for a value that lives on its context, such as rows, a stream
// or a response body. The timeouts stop when fn succeeds, and its context
// lasts until release is called or ctx ends. Release is never nil, and may be
// called more than once.
//
// Because the timeouts may be stopped, they do not show in the Deadline of
// fn's context. A success that comes after one of them fired has lost its
// context, so it goes to [Cleanup] and the attempt counts as timed out.
func Hold[T any](ctx context.Context, p Policy, fn func(context.Context) (T, error), opts ...Option[T]) (v T, release func(), err error) {
	return runLoop(ctx, p, newHeldOperation(fn, opts)).unpackResult()
}
