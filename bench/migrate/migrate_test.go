package migrate_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	retry "github.com/avast/retry-go/v5"
	cenkalti "github.com/cenkalti/backoff/v7"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

var errUnavailable = errors.New("unavailable")

func Example_cenkalti() {
	ctx, calls := context.Background(), 0
	fetch := func(context.Context) (string, error) { calls++; return "", errUnavailable }

	// Before
	b := cenkalti.NewExponentialBackOff()
	b.InitialInterval = 10 * time.Millisecond
	page, err := cenkalti.Retry(ctx, func() (string, error) { return fetch(ctx) },
		cenkalti.WithBackOff(b), cenkalti.WithMaxTries(4))
	fmt.Println(page == "", errors.Is(err, errUnavailable), calls)

	// After
	policy := bide.Policy{
		Backoff: backoff.Exponential(15*time.Millisecond, 1.5).Cap(time.Minute).Random(backoff.RandomEqual).MaxAttempts(4),
	}
	page, err = bide.Get(ctx, policy, fetch)
	fmt.Println(page == "", errors.Is(err, errUnavailable), calls)
	// Output:
	// true true 4
	// true true 8
}

func Example_retryGo() {
	ctx, calls := context.Background(), 0
	send := func(context.Context) error { calls++; return errUnavailable }

	// Before
	err := retry.New(retry.Context(ctx), retry.Attempts(3), retry.Delay(10*time.Millisecond)).
		Do(func() error { return send(ctx) })
	fmt.Println(errors.Is(err, errUnavailable), calls)

	// After
	policy := bide.Policy{Backoff: backoff.Exponential(10*time.Millisecond, 2).Jitter(100 * time.Millisecond).MaxAttempts(3)}
	err = bide.Do(ctx, policy, send)
	fmt.Println(errors.Is(err, errUnavailable), calls)
	// Output:
	// true 3
	// true 6
}
