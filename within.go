package bide

import (
	"context"
	"time"
)

// Within calls fn once, and returns when it does, when d has passed or when
// ctx ends, even if fn ignores its context. After d the error matches
// [ErrTimeout]; fn is left to finish, and a late result goes to [Cleanup].
// If d is not positive or ctx has ended, fn is not called.
//
// For retries with this kind of timeout, set [Policy.Abandon].
func Within[T any](ctx context.Context, d time.Duration, fn func(context.Context) (T, error), opts ...Option[T]) (T, error) {
	var zero T
	if err := getContextError(ctx); err != nil {
		return zero, err
	}
	if d <= 0 {
		return zero, ErrTimeout
	}
	op := newOperation(fn, opts)
	result := op.runAttempt(ctx, &attempt{timeout: d, timeoutCause: ErrTimeout, abandon: true})
	return result.value, result.err
}
