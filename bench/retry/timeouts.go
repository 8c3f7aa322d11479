package retry

import (
	"context"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/hedgepolicy"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"github.com/failsafe-go/failsafe-go/timeout"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/bench/measure"
)

func measureAttemptTimeout(ctx context.Context) []measure.Result {
	fn := new(flakyFunction).call
	policy := bide.Policy{Timeout: time.Second}
	executor := failsafe.With(retrypolicy.NewWithDefaults[struct{}](), timeout.New[struct{}](time.Second)).WithContext(ctx)
	withContext := func(e failsafe.Execution[struct{}]) error { return fn(e.Context()) }

	return measure.Time(
		newLoop(measure.Bide, func() error { return bide.Do(ctx, policy, fn) }),
		newLoop("context.WithTimeout", func() error {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			return fn(ctx)
		}),
		newLoop("failsafe", func() error { return executor.RunWithExecution(withContext) }),
	)
}

//go:noinline
func returnValue(context.Context) (int, error) { return 42, nil }

func measureWithin(ctx context.Context) []measure.Result {
	return measure.Time(
		newLoop(measure.Bide, func() error {
			_, err := bide.Within(ctx, time.Second, returnValue)
			return err
		}),
		newLoop(handWritten, func() error {
			type result struct {
				v   int
				err error
			}
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			done := make(chan result, 1)
			go func() {
				v, err := returnValue(ctx)
				done <- result{v, err}
			}()
			select {
			case r := <-done:
				return r.err
			case <-ctx.Done():
				return ctx.Err()
			}
		}),
	)
}

func measureHedge(ctx context.Context) []measure.Result {
	policy := bide.Policy{Backoff: backoff.Constant(time.Second).MaxAttempts(2)}
	executor := failsafe.With(hedgepolicy.NewWithDelay[int](time.Second)).WithContext(ctx)
	withContext := func(e failsafe.Execution[int]) (int, error) { return returnValue(e.Context()) }

	return measure.Time(
		newLoop(measure.Bide, func() error {
			_, release, err := bide.Hedge(ctx, policy, returnValue)
			release()
			return err
		}),
		newLoop("failsafe", func() error {
			_, err := executor.GetWithExecution(withContext)
			return err
		}),
		// A context to cancel, a goroutine and a timer: what any hedge needs.
		newLoop(handWritten, func() error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			done := make(chan error, 1)
			timer := time.NewTimer(time.Second)
			defer timer.Stop()
			go func() {
				_, err := returnValue(ctx)
				done <- err
			}()
			select {
			case err := <-done:
				return err
			case <-timer.C:
				return <-done
			}
		}),
	)
}
