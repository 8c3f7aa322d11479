package bide_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

func TestMarks(t *testing.T) {
	if bide.Permanent(nil) != nil || bide.RetryAfter(nil, sec) != nil {
		t.Error("a marked nil is not nil")
	}
	for name, err := range map[string]error{
		"bare":             bide.Permanent(errBoom),
		"wrapped":          fmt.Errorf("fetch: %w", bide.Permanent(errBoom)),
		"joined":           errors.Join(&bide.Error{Reason: bide.ErrBudget}, bide.Permanent(errBoom)),
		"under RetryAfter": bide.RetryAfter(bide.Permanent(errBoom), sec),
	} {
		runInBubble(t, "Permanent "+name, func(t *testing.T) {
			s := recordAttempts(func(context.Context, int) error { return err })
			expectMatches(t, bide.Do(t.Context(), bide.Policy{}, s.runStep), errBoom, bide.ErrPermanent)
			s.expectTimes(t, 0, 0)
		})
	}
	runInBubble(t, "RetryAfter", func(t *testing.T) {
		// It counts from the attempt's end, passes the cap, and spends max-elapsed.
		p := bide.Policy{Backoff: backoff.Constant(sec).Cap(sec).MaxElapsed(25 * sec), Timing: bide.Absolute}
		s := recordAttempts(func(ctx context.Context, _ int) error {
			return sleepOrCancel(ctx, 2*sec, bide.RetryAfter(errBoom, 10*sec))
		})
		expectMatches(t, bide.Do(t.Context(), p, s.runStep), errBoom, backoff.ErrMaxElapsed)
		s.expectTimes(t, 26*sec, 0, 12*sec, 24*sec)
	})
	runInBubble(t, "RetryAfter never shortens", func(t *testing.T) {
		s := recordAttempts(func(context.Context, int) error { return bide.RetryAfter(errBoom, -sec) })
		expectMatches(t, bide.Do(t.Context(), newConstantPolicy(sec, 2), s.runStep), errBoom)
		s.expectTimes(t, sec, 0, sec)
	})
	runInBubble(t, "Permanent applies to one loop", func(t *testing.T) {
		s := recordAttempts(func(context.Context, int) error {
			return fmt.Errorf("fetch: %w", bide.Permanent(errBoom))
		})
		err := bide.Do(t.Context(), newConstantPolicy(sec, 2), func(ctx context.Context) error { return bide.Do(ctx, bide.Policy{}, s.runStep) })
		expectMatches(t, err, errBoom, backoff.ErrMaxAttempts)
		s.expectTimes(t, sec, 0, sec)
	})
	runInBubble(t, "an outer loop can decline to multiply", func(t *testing.T) {
		outer := bide.Policy{RetryIf: func(err error) bool {
			_, gaveUp := errors.AsType[*bide.Error](err)
			return !gaveUp
		}}
		s := failAfter(0)
		expectMatches(t, bide.Do(t.Context(), outer, func(ctx context.Context) error { return bide.Do(ctx, newConstantPolicy(sec, 2), s.runStep) }), errBoom)
		s.expectTimes(t, sec, 0, sec)
	})
}

func TestMarkedSentinel(t *testing.T) {
	for name, run := range loopEntryPoints {
		for _, sentinel := range []error{bide.Permanent(errBoom), bide.RetryAfter(errBoom, sec), bide.MarkThrottled(errBoom), bide.ResetBackoff(errBoom), bide.MarkFinal(errBoom, io.EOF)} {
			runInBubble(t, name, func(t *testing.T) {
				expectMatches(t, run(t.Context(), bide.Policy{TotalTimeout: time.Minute}, func(context.Context) error { return sentinel }), sentinel, errBoom)
			})
		}
	}
}

func TestMarkFinal(t *testing.T) {
	for name, run := range loopEntryPoints {
		err := run(t.Context(), bide.Policy{}, func(context.Context) error { return bide.MarkFinal(errBoom, io.EOF) })
		if e, ok := errors.AsType[*bide.Error](err); !ok || e.Attempts != 1 || !errors.Is(e.Reason, io.EOF) || !errors.Is(e.Last, errBoom) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestRetryAfterIsSpread(t *testing.T) {
	for name, c := range map[string]struct {
		policy bide.Policy
		latest time.Duration
	}{
		"zero Policy":      {bide.Policy{}, 37500 * ms},
		"added jitter":     {bide.Policy{Backoff: backoff.Constant(sec).Jitter(ms)}, 37500 * ms},
		"no jitter":        {newConstantPolicy(sec, 2), 30 * sec},
		"TotalTimeout":     {bide.Policy{TotalTimeout: 32 * sec}, 31 * sec},
		"MaxRetryDuration": {bide.Policy{MaxRetryDuration: 32 * sec}, 31 * sec},
		"max-elapsed":      {bide.Policy{Backoff: backoff.Schedule{}.MaxElapsed(32 * sec)}, 32 * sec},
	} {
		for entryPoint, run := range loopEntryPoints {
			runInBubble(t, entryPoint+", "+name, func(t *testing.T) {
				var pauses []time.Duration
				for range 300 {
					s := recordAttempts(func(_ context.Context, n int) error { return []error{bide.RetryAfter(errBoom, 30*sec), nil}[n-1] })
					if err := run(t.Context(), c.policy, s.runStep); err != nil {
						t.Fatal(err)
					}
					pauses = append(pauses, s.starts[1])
				}
				shortest, longest := slices.Min(pauses), slices.Max(pauses)
				if shortest < 30*sec || longest > c.latest || longest-shortest < (c.latest-30*sec)/2 {
					t.Errorf("pauses from %v to %v, expected 30s to %v", shortest, longest, c.latest)
				}
			})
		}
	}
}

func TestOuterLoopHonoursRetryAfter(t *testing.T) {
	for name, run := range loopEntryPoints {
		runInBubble(t, name, func(t *testing.T) {
			s := recordAttempts(func(_ context.Context, n int) error {
				return []error{bide.RetryAfter(errBoom, 10*time.Minute), nil}[n-1]
			})
			err := bide.Do(t.Context(), newConstantPolicy(sec, 2), func(ctx context.Context) error {
				err := run(ctx, bide.Policy{TotalTimeout: time.Minute}, s.runStep)
				time.Sleep(3 * time.Minute)
				return err
			})
			if s.expectTimes(t, 13*time.Minute, 0, 10*time.Minute); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestResetBackoff(t *testing.T) {
	p := bide.Policy{Backoff: backoff.Exponential(sec, 2).MaxAttempts(3)}
	for name, run := range loopEntryPoints {
		runInBubble(t, name, func(t *testing.T) {
			s := recordAttempts(func(ctx context.Context, n int) error {
				if bide.GetAttemptNumber(ctx) != n {
					t.Errorf("attempt %d has the number %d", n, bide.GetAttemptNumber(ctx))
				}
				if n == 3 {
					return bide.ResetBackoff(errBoom)
				}
				return errBoom
			})
			e, _ := errors.AsType[*bide.Error](run(t.Context(), p, s.runStep))
			if s.expectTimes(t, 6*sec, 0, sec, 3*sec, 4*sec, 6*sec); e.Attempts != 5 {
				t.Errorf("got %v", e)
			}
		})
	}
	runInBubble(t, "ResetAfter keeps a consumer reconnecting for years", func(t *testing.T) {
		p := bide.Policy{ResetAfter: time.Minute}
		s := recordAttempts(func(_ context.Context, n int) error {
			if n <= 1000 {
				time.Sleep(24 * time.Hour)
			}
			return errBoom
		})
		if expectMatches(t, bide.Do(t.Context(), p, s.runStep), backoff.ErrMaxAttempts); len(s.starts) != 1004 {
			t.Errorf("%d attempts", len(s.starts))
		}
	})
	runInBubble(t, "the time limits continue", func(t *testing.T) {
		s := recordAttempts(func(context.Context, int) error { return bide.ResetBackoff(errBoom) })
		p := p
		p.MaxRetryDuration = 3 * sec
		expectMatches(t, bide.Do(t.Context(), p, s.runStep), bide.ErrMaxRetryDuration)
		s.expectTimes(t, 3*sec, 0, sec, 2*sec, 3*sec)
	})
}

func TestPreviousErrorSurvivesTimeouts(t *testing.T) {
	errMarked := bide.RetryAfter(errBoom, ms)
	for name, hang := range map[string]func(context.Context) error{
		"directly":         failAfter(time.Hour).runStep,
		"in an inner loop": func(ctx context.Context) error { return bide.Do(ctx, bide.Policy{}, failAfter(time.Hour).runStep) },
	} {
		runInBubble(t, name, func(t *testing.T) {
			p := newConstantPolicy(sec, 3)
			p.Timeout = sec
			err := bide.Do(t.Context(), p, func(ctx context.Context) error {
				if bide.GetAttemptNumber(ctx) == 1 {
					return errMarked
				}
				return hang(ctx)
			})
			expectMatches(t, err, bide.ErrTimeout, errBoom, errMarked)
		})
	}
}

func TestThrottledPauseFitsTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 100 {
			s := recordAttempts(func(_ context.Context, n int) error { return []error{bide.MarkThrottled(errBoom), nil}[n-1] })
			if err := bide.Do(t.Context(), bide.Policy{TotalTimeout: 2 * sec}, s.runStep); err != nil || s.starts[1] < sec {
				t.Fatalf("got %v after attempts at %v", err, s.starts)
			}
		}
	})
}
