package retry

import (
	"context"
	"time"

	avast "github.com/avast/retry-go/v5"
	cenkalti "github.com/cenkalti/backoff/v7"
	"github.com/eapache/go-resiliency/retrier"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	sethvargo "github.com/sethvargo/go-retry"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/bench/measure"
)

const (
	handWritten = "hand-written"
	attempts    = 5
)

var peers = []string{"cenkalti", "avast", "sethvargo", "failsafe", "k8s", "eapache"}

// measureRetries times a call that fails some times and then succeeds. Whatever a
// library lets its user build once, closures included, is built once.
func measureRetries(ctx context.Context, policy bide.Policy, failures int, pause time.Duration) []measure.Result {
	fn := (&flakyFunction{failures: failures}).call
	plain := func() error { return fn(ctx) }

	policy.Backoff = backoff.Constant(pause).MaxAttempts(attempts)

	cenkaltiFn := func() (struct{}, error) { return struct{}{}, fn(ctx) }
	cenkaltiOpts := []cenkalti.RetryOption{
		cenkalti.WithBackOff(cenkalti.NewConstantBackOff(pause)),
		cenkalti.WithMaxTries(attempts),
		cenkalti.WithMaxElapsedTime(0),
	}

	avastRetrier := avast.New(avast.Context(ctx), avast.Attempts(attempts),
		avast.Delay(pause), avast.DelayType(avast.FixedDelay), avast.LastErrorOnly(true))

	// Its limit keeps a count, so it cannot be shared between calls.
	constant := sethvargo.BackoffFunc(func() (time.Duration, bool) { return pause, false })
	retryable := sethvargo.RetryableError(errFlaky)
	sethvargoFn := func(ctx context.Context) error {
		if fn(ctx) != nil {
			return retryable
		}
		return nil
	}

	executor := failsafe.With(retrypolicy.NewBuilder[struct{}]().
		WithMaxAttempts(attempts).WithDelay(pause).Build()).WithContext(ctx)

	steps := wait.Backoff{Duration: pause, Steps: attempts}
	condition := func(ctx context.Context) (bool, error) { return fn(ctx) == nil, nil }

	eapache := retrier.New(retrier.ConstantBackoff(attempts-1, pause), nil)

	return measure.Time(
		newLoop(measure.Bide, func() error { return bide.Do(ctx, policy, fn) }),
		newLoop(handWritten, func() error { return retryByHand(ctx, pause, fn) }),
		newLoop("cenkalti", func() error {
			_, err := cenkalti.Retry(ctx, cenkaltiFn, cenkaltiOpts...)
			return err
		}),
		newLoop("avast", func() error { return avastRetrier.Do(plain) }),
		newLoop("sethvargo", func() error {
			return sethvargo.Do(ctx, sethvargo.WithMaxRetries(attempts-1, constant), sethvargoFn)
		}),
		newLoop("failsafe", func() error { return executor.Run(plain) }),
		newLoop("k8s", func() error { return wait.ExponentialBackoffWithContext(ctx, steps, condition) }),
		newLoop("eapache", func() error { return eapache.RunCtx(ctx, fn) }),
	)
}

// retryByHand is the least that a correct loop does.
func retryByHand(ctx context.Context, pause time.Duration, fn func(context.Context) error) error {
	var timer *time.Timer
	for attempt := 1; ctx.Err() == nil; attempt++ {
		if err := fn(ctx); err == nil || attempt == attempts {
			return err
		}
		switch {
		case pause == 0:
			continue
		case timer == nil:
			timer = time.NewTimer(pause)
		default:
			timer.Reset(pause)
		}
		select {
		case <-timer.C:
		case <-ctx.Done():
			timer.Stop()
		}
	}
	return ctx.Err()
}
