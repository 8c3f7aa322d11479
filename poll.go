package bide

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/bide/bide/backoff"
)

// ErrNotReady is the error of a check that told [PollUntil] "not yet". Any loop
// retries an error that wraps it without asking RetryIf or the Budget.
var ErrNotReady = errors.New("not ready")

// PollUntil calls check until it returns true and no error, and returns its
// value. False is no failure to a Budget. An error is retried as by [Get]. On
// giving up it returns the latest value beside the [*Error]; a zero value that
// came with an error does not count as one.
//
// The default of five attempts does not apply. Fields of p that are zero get
// values that suit polling:
//
//   - TotalTimeout is one minute, unless ctx has a deadline, there is a
//     MaxRetryDuration, or the schedule is [backoff.Schedule.Limited].
//   - LastChance is 100ms, or a tenth of the available time if that is less, so
//     that the last check comes just before the deadline.
func PollUntil[T any](ctx context.Context, p Policy, check func(context.Context) (T, bool, error)) (T, error) {
	var (
		mu          sync.Mutex // under Abandon a check may outlive its attempt
		latest      T
		latestIndex int
	)
	value, err := Get(ctx, applyPollDefaults(ctx, p), func(ctx context.Context) (T, error) {
		value, isReady, err := check(ctx)
		mu.Lock()
		defer mu.Unlock()
		if index := GetAttemptNumber(ctx); index > latestIndex && (err == nil || !reflect.ValueOf(&value).Elem().IsZero()) {
			latest, latestIndex = value, index
		}
		if err == nil && !isReady {
			err = ErrNotReady
		}
		return value, err
	})
	if err == nil {
		return value, nil
	}
	mu.Lock()
	defer mu.Unlock()
	return latest, err
}

func applyPollDefaults(ctx context.Context, p Policy) Policy {
	contextDeadline, hasDeadline := ctx.Deadline()
	if p.hasDefaultLimit() {
		if hasDeadline {
			p.Backoff = p.Backoff.MaxAttempts(backoff.Unlimited)
		} else {
			p.TotalTimeout = time.Minute
		}
	}
	available := min(cmp.Or(p.TotalTimeout, time.Second), time.Second)
	if hasDeadline {
		available = min(available, time.Until(contextDeadline))
	}
	p.LastChance = cmp.Or(p.LastChance, max(available, 0)/10)
	return p
}
