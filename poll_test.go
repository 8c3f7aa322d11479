package bide_test

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

func TestPollUntil(t *testing.T) {
	runInBubble(t, "not ready is no failure", func(t *testing.T) {
		p := bide.Policy{Backoff: backoff.Constant(sec), Budget: new(bide.Budget), RetryIf: func(error) bool { return false }}
		value, err := bide.PollUntil(t.Context(), p, func(ctx context.Context) (int, bool, error) {
			return bide.GetAttemptNumber(ctx), bide.GetAttemptNumber(ctx) == 30, nil
		})
		if value != 30 || err != nil || p.Budget.GetTokens() != 10 {
			t.Errorf("got %v, %v with %v tokens", value, err, p.Budget.GetTokens())
		}
	})
	for name, c := range map[string]struct {
		contextTimeout time.Duration
		policy         bide.Policy
		lastCheck      time.Duration
		reason         error
	}{
		"a minute":         {0, bide.Policy{}, 59900 * ms, bide.ErrTotalTimeout},
		"context":          {time.Hour, bide.Policy{}, time.Hour - 100*ms, context.DeadlineExceeded},
		"short timeout":    {0, bide.Policy{TotalTimeout: 100 * ms}, 90 * ms, bide.ErrTotalTimeout},
		"limited schedule": {0, newConstantPolicy(time.Hour, 3), 2 * time.Hour, backoff.ErrMaxAttempts},
		"MaxRetryDuration": {0, bide.Policy{Backoff: backoff.Constant(time.Minute), MaxRetryDuration: time.Hour}, time.Hour, bide.ErrMaxRetryDuration},
	} {
		runInBubble(t, name, func(t *testing.T) {
			ctx, start := t.Context(), time.Now()
			if c.contextTimeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, c.contextTimeout)
				defer cancel()
			}
			// Seeded, since jitter can make a pause short enough to fit after the last chance.
			c.policy.Backoff = c.policy.Backoff.Seed(1)
			value, err := bide.PollUntil(ctx, c.policy, func(context.Context) (time.Duration, bool, error) { return time.Since(start), false, nil })
			if expectMatches(t, err, bide.ErrNotReady, c.reason); value != c.lastCheck {
				t.Errorf("the last check was at %v, expected %v", value, c.lastCheck)
			}
		})
	}
	for failedValue, expected := range map[string]string{"": "pending", "failed": "failed"} {
		runInBubble(t, "the value beside an error is "+expected, func(t *testing.T) {
			value, err := bide.PollUntil(t.Context(), bide.Policy{}, func(ctx context.Context) (string, bool, error) {
				switch bide.GetAttemptNumber(ctx) {
				case 1:
					return "pending", false, nil
				case 2:
					return "", true, io.EOF
				}
				return failedValue, true, bide.Permanent(errBoom)
			})
			if expectMatches(t, err, errBoom, bide.ErrPermanent); value != expected {
				t.Errorf("got %q", value)
			}
		})
	}
}
