package bide_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

// delayAdmission returns a BeforeAttempt that delays the second attempt by d.
func delayAdmission(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		if bide.GetAttemptNumber(ctx) != 2 {
			return nil
		}
		return sleepOrCancel(ctx, d, nil)
	}
}

// failFirstWith records attempts of which the first returns err after d, and the others fail at once.
func failFirstWith(d time.Duration, err error) *attemptRecorder {
	return recordAttempts(func(ctx context.Context, n int) error {
		if n == 1 {
			return sleepOrCancel(ctx, d, err)
		}
		return errBoom
	})
}

func TestHedgeAppliesMarksDuringAnAdmission(t *testing.T) {
	runHedge := loopEntryPoints["Hedge"]
	for expected, p := range map[error]bide.Policy{
		bide.ErrTotalTimeout:     {Backoff: backoff.Constant(sec), TotalTimeout: time.Minute},
		bide.ErrMaxRetryDuration: {Backoff: backoff.Constant(sec), MaxRetryDuration: time.Minute},
		backoff.ErrMaxElapsed:    {Backoff: backoff.Constant(sec).MaxElapsed(time.Minute)},
	} {
		runInBubble(t, "RetryAfter: "+expected.Error(), func(t *testing.T) {
			p.BeforeAttempt = delayAdmission(5 * sec)
			s := failFirstWith(2*sec, bide.RetryAfter(errBoom, time.Hour))
			expectMatches(t, runHedge(t.Context(), p, s.runStep), errBoom, expected)
			s.expectTimes(t, 2*sec, 0)
		})
	}
	runInBubble(t, "OnRetry is called once for a postponed attempt", func(t *testing.T) {
		p, retryCount := newConstantPolicy(sec, 2), 0
		p.BeforeAttempt = delayAdmission(5 * sec)
		p.OnRetry = func(context.Context, bide.Retry) { retryCount++ }
		s := failFirstWith(2*sec, bide.RetryAfter(errBoom, 10*sec))
		expectMatches(t, runHedge(t.Context(), p, s.runStep), backoff.ErrMaxAttempts)
		s.expectTimes(t, 17*sec, 0, 17*sec)
		if retryCount != 1 {
			t.Errorf("got %d calls of OnRetry, expected 1", retryCount)
		}
	})
	runInBubble(t, "ResetBackoff", func(t *testing.T) {
		p := newConstantPolicy(sec, 3)
		p.BeforeAttempt = func(ctx context.Context) error { return sleepOrCancel(ctx, 2*sec, nil) }
		s := failFirstWith(5*sec, bide.ResetBackoff(errBoom))
		expectMatches(t, runHedge(t.Context(), p, s.runStep), backoff.ErrMaxAttempts)
		s.expectTimes(t, 11*sec, 2*sec, 5*sec, 8*sec, 11*sec)
	})
	runInBubble(t, "no attempt starts after a limit that passed during RetryIf", func(t *testing.T) {
		p := bide.Policy{Backoff: backoff.Constant(sec), MaxRetryDuration: 4 * sec, BeforeAttempt: delayAdmission(2 * sec)}
		p.RetryIf = func(error) bool { return sleepOrCancel(t.Context(), 3*sec, nil) == nil }
		s := failFirstWith(2*sec, errBoom)
		expectMatches(t, runHedge(t.Context(), p, s.runStep), bide.ErrMaxRetryDuration)
		s.expectTimes(t, 5*sec, 0)
	})
}

func TestHedgeAppliesMarks(t *testing.T) {
	runHedge := loopEntryPoints["Hedge"]
	runInBubble(t, "ResetBackoff shortens a pause that would pass the deadline", func(t *testing.T) {
		s := failFirstWith(2*sec, bide.ResetBackoff(errBoom))
		p := bide.Policy{Backoff: backoff.Exponential(sec, 100), TotalTimeout: time.Minute}
		expectMatches(t, runHedge(t.Context(), p, s.runStep), bide.ErrTotalTimeout)
		s.expectTimes(t, 2*sec, 0, sec, 2*sec)
	})
	runInBubble(t, "ResetBackoff does not lift the error of BeforeAttempt", func(t *testing.T) {
		errDenied := errors.New("denied")
		p, callCount := newConstantPolicy(sec, 5), 0
		p.BeforeAttempt = func(context.Context) error {
			if callCount++; callCount == 2 {
				return errDenied
			}
			return nil
		}
		s := failFirstWith(2*sec, bide.ResetBackoff(errBoom))
		expectMatches(t, runHedge(t.Context(), p, s.runStep), errDenied)
		s.expectTimes(t, 2*sec, 0)
	})
	runInBubble(t, "ErrNotReady is retried under a spent Budget", func(t *testing.T) {
		p := newConstantPolicy(sec, 3)
		p.Budget, _ = bide.NewBudget(1, 0.1)
		expectMatches(t, bide.Do(t.Context(), p, failAfter(0).runStep), bide.ErrBudget)
		s := recordAttempts(func(context.Context, int) error { return bide.ErrNotReady })
		expectMatches(t, runHedge(t.Context(), p, s.runStep), backoff.ErrMaxAttempts)
		s.expectTimes(t, 2*sec, 0, sec, 2*sec)
	})
	runInBubble(t, "an outer loop waits for the RetryAfter of an earlier attempt", func(t *testing.T) {
		s := recordAttempts(func(ctx context.Context, n int) error {
			if n == 1 {
				return sleepOrCancel(ctx, 2*sec, bide.RetryAfter(errBoom, time.Minute))
			}
			return sleepOrCancel(ctx, 2*sec, errBoom)
		})
		expectMatches(t, bide.Do(t.Context(), newConstantPolicy(0, 2), func(ctx context.Context) error {
			return runHedge(ctx, newConstantPolicy(sec, 2), s.runStep)
		}), errBoom)
		s.expectTimes(t, 65*sec, 0, sec, 62*sec, 63*sec)
	})
}
