package bide_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bide/bide"
)

func ExampleThrottle() {
	ctx := context.Background()
	errRateLimited := errors.New("rate limit exceeded")
	sendMessage := func(ctx context.Context) (retryAfter time.Duration, err error) {
		if bide.GetAttemptNumber(ctx) == 1 {
			return 10 * time.Millisecond, errRateLimited
		}
		return 0, nil
	}

	policy := bide.Policy{Throttle: new(bide.Throttle)} // shared by all callers
	err := bide.Do(ctx, policy, func(ctx context.Context) error {
		retryAfter, err := sendMessage(ctx)
		if errors.Is(err, errRateLimited) {
			return bide.RetryAfter(bide.MarkThrottled(err), retryAfter)
		}
		return err
	})
	fmt.Printf("%v, now at %.1f attempts a second\n", err, policy.Throttle.GetRate())
	// Output: <nil>, now at 1.5 attempts a second
}
