package bide_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/internal/soak"
)

func TestAttemptsAllowed(t *testing.T) {
	second := backoff.Constant(sec)
	for name, c := range map[string]struct {
		policy   bide.Policy
		attempts int
		reason   error
	}{
		"zero policy":       {bide.Policy{}, 5, backoff.ErrMaxAttempts},
		"cap is no limit":   {bide.Policy{Backoff: second.Cap(sec), Timeout: sec}, 5, backoff.ErrMaxAttempts},
		"function":          {bide.Policy{Backoff: backoff.Func(func(int) (time.Duration, bool) { return 0, true })}, 5, backoff.ErrMaxAttempts},
		"max-attempts=0":    {newConstantPolicy(sec, 0), 0, backoff.ErrMaxAttempts},
		"max-attempts=10":   {bide.Policy{Backoff: backoff.Exponential(ms, 2).Cap(4 * ms).MaxAttempts(10)}, 10, backoff.ErrMaxAttempts},
		"max-retries=0":     {bide.Policy{Backoff: second.MaxRetries(0)}, 1, backoff.ErrMaxRetries},
		"max-elapsed":       {bide.Policy{Backoff: second.MaxElapsed(7 * sec)}, 8, backoff.ErrMaxElapsed},
		"unreachable limit": {bide.Policy{Backoff: backoff.Immediate().MaxElapsed(sec)}, 5, backoff.ErrMaxAttempts},
		"list":              {bide.Policy{Backoff: backoff.Custom(1, 2, 3, 4, 5, 6)}, 7, backoff.ErrNoMorePauses},
		"total timeout":     {bide.Policy{Backoff: second, TotalTimeout: 9 * sec}, 9, bide.ErrTotalTimeout},
		"unlimited":         {newConstantPolicy(sec, backoff.Unlimited), 60, context.DeadlineExceeded},
		"RetryIf declines":  {bide.Policy{RetryIf: func(err error) bool { return !errors.Is(err, errBoom) }}, 1, bide.ErrPermanent},
	} {
		runInBubble(t, name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			s := failAfter(0)
			v, err := bide.Get(ctx, c.policy, s.getValue)
			expectMatches(t, err, c.reason)
			e, _ := errors.AsType[*bide.Error](err)
			if v != 0 || len(s.starts) != c.attempts || e.Attempts != c.attempts || errors.Is(err, errBoom) != (c.attempts > 0) {
				t.Errorf("got %d, %v after %d attempts; expected %d", v, err, len(s.starts), c.attempts)
			}
			if maximum := c.policy.Attempts(); maximum < c.attempts || errors.Is(err, backoff.ErrMaxAttempts) && maximum != c.attempts {
				t.Errorf("Policy.Attempts is %d", maximum)
			}
		})
	}
}

func TestBadPolicy(t *testing.T) {
	for expected, p := range map[string]bide.Policy{
		"Policy.Backoff: first is -1s": {Backoff: backoff.Constant(-sec)},
		"Policy.Timeout: -1s":          {Timeout: -sec},
		"Policy.TotalTimeout: -1s":     {TotalTimeout: -sec},
		"Policy.LastChance: -1s":       {LastChance: -sec},
		"Policy.IdleTimeout: -1s":      {IdleTimeout: -sec},
		"Policy.ResetAfter: -1s":       {ResetAfter: -sec},
		"Policy.MaxRetryDuration: -1s": {MaxRetryDuration: -sec},
		"Policy.Timing: 7":             {Timing: 7},
	} {
		s := failAfter(0)
		_, _, holdErr := bide.Hold(t.Context(), p, s.getValue)
		_, _, hedgeErr := bide.Hedge(t.Context(), p, s.getValue)
		_, goErr := bide.Go(t.Context(), p, s.getValue).Wait(t.Context())
		for _, err := range []error{p.Err(), bide.Do(t.Context(), p, s.runStep), holdErr, hedgeErr, goErr} {
			if err == nil || !strings.Contains(err.Error(), expected) || len(s.starts) > 0 {
				t.Errorf("got %v after %d attempts; expected %q", err, len(s.starts), expected)
			}
		}
	}
}

func TestPauses(t *testing.T) {
	runInBubble(t, "none after the last attempt", func(t *testing.T) {
		var retries []bide.Retry
		p := newConstantPolicy(10*sec, 3)
		p.OnRetry = func(_ context.Context, r bide.Retry) {
			retries = append(retries, r)
			time.Sleep(3 * sec) // is part of the pause
		}
		s := failAfter(sec)
		err := bide.Do(t.Context(), p, s.runStep)
		s.expectTimes(t, 23*sec, 0, 11*sec, 22*sec)
		if len(retries) != 2 || retries[1] != (bide.Retry{Attempt: 2, Err: errBoom, Pause: 10 * sec, Elapsed: 12 * sec}) {
			t.Errorf("the hook got %v", retries)
		}
		if expected := "gave up after 3 attempts in 23s (max-attempts reached): boom"; err.Error() != expected {
			t.Errorf("got %q, expected %q", err, expected)
		}
	})
	runInBubble(t, "Elapsed counts from the start under every Policy", func(t *testing.T) {
		err := bide.Do(t.Context(), newConstantPolicy(2*sec, 3), failAfter(7*sec).runStep)
		if expected := "gave up after 3 attempts in 25s (max-attempts reached): boom"; err.Error() != expected {
			t.Errorf("got %q, expected %q", err, expected)
		}
	})
	runInBubble(t, "absolute timing", func(t *testing.T) {
		p := newConstantPolicy(10*sec, 4)
		p.Timing = bide.Absolute
		s := recordAttempts(func(ctx context.Context, n int) error {
			return sleepOrCancel(ctx, []time.Duration{3, 15, 1, 0}[n-1]*sec, errBoom)
		})
		expectMatches(t, bide.Do(t.Context(), p, s.runStep), errBoom)
		s.expectTimes(t, 35*sec, 0, 10*sec, 25*sec, 35*sec)
	})
	runInBubble(t, "a microsecond", func(t *testing.T) {
		s := failAfter(0)
		expectMatches(t, bide.Do(t.Context(), newConstantPolicy(time.Microsecond, 3), s.runStep), errBoom)
		s.expectTimes(t, 2000, 0, 1000, 2000)
	})
	runInBubble(t, "one policy, many goroutines", func(t *testing.T) {
		p := bide.Policy{Backoff: backoff.Exponential(sec, 2).MaxAttempts(4)}
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				s := failAfter(0)
				expectMatches(t, bide.Do(t.Context(), p, s.runStep), errBoom)
				s.expectTimes(t, 7*sec, 0, sec, 3*sec, 7*sec)
			})
		}
		wg.Wait()
	})
}

func TestCancellation(t *testing.T) {
	errShutdown := errors.New("shutting down")
	runInBubble(t, "during a pause", func(t *testing.T) {
		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(sec, func() { cancel(errShutdown) })
		s := failAfter(0)
		expectMatches(t, bide.Do(ctx, newConstantPolicy(time.Hour, 3), s.runStep), errBoom, context.Canceled, errShutdown)
		s.expectTimes(t, sec, 0)
	})
	for _, where := range []string{"attempt", "RetryIf", "OnRetry"} {
		runInBubble(t, "in "+where+", with no pause", func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			p, s := newConstantPolicy(0, backoff.Unlimited), recordAttempts(func(context.Context, int) error { return errBoom })
			switch where {
			case "attempt":
				s.step = func(context.Context, int) error { cancel(); return errBoom }
			case "RetryIf":
				p.RetryIf = func(error) bool { cancel(); return true }
			case "OnRetry":
				p.OnRetry = func(context.Context, bide.Retry) { cancel() }
			}
			expectMatches(t, bide.Do(ctx, p, s.runStep), errBoom, context.Canceled)
			s.expectTimes(t, 0, 0)
		})
	}
	runInBubble(t, "already expired", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 0)
		defer cancel()
		s := failAfter(0)
		expectMatches(t, bide.Do(ctx, bide.Policy{}, s.runStep), context.DeadlineExceeded)
		s.expectTimes(t, 0)
	})
}

func TestFirstTryAllocatesAtMostOnce(t *testing.T) {
	ctx, succeed := t.Context(), failBeforeSuccess(0)
	for name, call := range map[string]func(){
		"Do":   func() { _ = bide.Do(ctx, bide.Policy{}, succeed) },
		"Get":  func() { _, _ = bide.Get(ctx, bide.Policy{}, returnValue) },
		"Hold": func() { _, _, _ = bide.Hold(ctx, bide.Policy{}, returnValue, bide.SelfClosing[int]()) },
	} {
		if n := testing.AllocsPerRun(100, call); n > 1 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func TestMemoryDoesNotGrowWithAttempts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const attempts = 50_000
		p := newConstantPolicy(sec, attempts)
		p.Timeout = sec
		before, n := soak.Measure().Heap, 0
		_ = bide.Do(t.Context(), p, func(context.Context) error {
			if n++; n == attempts {
				if grown := soak.Measure().Heap - before; grown > 8*attempts {
					t.Errorf("the heap grew by %d bytes", grown)
				}
			}
			return fmt.Errorf("attempt %d", n)
		})
	})
}

func closeAfter(d time.Duration) <-chan struct{} {
	stop := make(chan struct{})
	time.AfterFunc(d, func() { close(stop) })
	return stop
}

func TestStopRetries(t *testing.T) {
	for name, run := range loopEntryPoints {
		runInBubble(t, name+": it ends a pause", func(t *testing.T) {
			p, s := newConstantPolicy(time.Hour, 5), failAfter(0)
			p.StopRetries = closeAfter(sec)
			expectMatches(t, run(t.Context(), p, s.runStep), errBoom, bide.ErrRetriesStopped)
			s.expectTimes(t, sec, 0)
		})
		runInBubble(t, name+": a first attempt is made, and finishes", func(t *testing.T) {
			p, s := newConstantPolicy(sec, 5), failAfter(time.Minute)
			p.StopRetries = closeAfter(0)
			synctest.Wait()
			expectMatches(t, run(t.Context(), p, s.runStep), errBoom, bide.ErrRetriesStopped)
			s.expectTimes(t, time.Minute, 0)
		})
	}
}

func TestMaxRetryDuration(t *testing.T) {
	runInBubble(t, "it lifts the default limit, and a running attempt finishes", func(t *testing.T) {
		s := failAfter(9 * sec)
		expectMatches(t, bide.Do(t.Context(), bide.Policy{Backoff: backoff.Constant(sec), MaxRetryDuration: 55 * sec}, s.runStep), errBoom, bide.ErrMaxRetryDuration)
		s.expectTimes(t, 59*sec, 0, 10*sec, 20*sec, 30*sec, 40*sec, 50*sec)
	})
	for name, run := range loopEntryPoints {
		runInBubble(t, name+": a pause past it is not slept", func(t *testing.T) {
			s := failAfter(0)
			expectMatches(t, run(t.Context(), bide.Policy{Backoff: backoff.Constant(time.Minute), MaxRetryDuration: 90 * sec}, s.runStep), bide.ErrMaxRetryDuration)
			s.expectTimes(t, time.Minute, 0, time.Minute)
		})
	}
}

func TestGetAttemptNumber(t *testing.T) {
	numbers := []int{bide.GetAttemptNumber(t.Context())}
	_ = bide.Do(t.Context(), newConstantPolicy(0, 2), func(ctx context.Context) error {
		_, _ = bide.Within(ctx, time.Hour, func(ctx context.Context) (int, error) {
			numbers = append(numbers, 10*bide.GetAttemptNumber(ctx))
			return 0, nil
		})
		return bide.Do(ctx, newConstantPolicy(0, 2), func(ctx context.Context) error {
			numbers = append(numbers, bide.GetAttemptNumber(ctx))
			return errBoom
		})
	})
	if expected := []int{1, 10, 1, 2, 20, 1, 2}; !slices.Equal(numbers, expected) {
		t.Errorf("got %v, expected %v", numbers, expected)
	}
}
