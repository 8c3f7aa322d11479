package bide_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

// TestNextAgreesWithDo holds the exported step to the loop's own decisions.
func TestNextAgreesWithDo(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		d := func(name string, maximum int) time.Duration {
			return time.Duration(rapid.IntRange(0, maximum).Draw(r, name)) * sec
		}
		p := bide.Policy{
			Backoff:      backoff.Exponential(sec+d("first", 3), 2).Random(backoff.Random(rapid.IntRange(0, 5).Draw(r, "random"))).Seed(1),
			TotalTimeout: d("total", 100),
			LastChance:   d("last chance", 3),
			Timing:       bide.Timing(rapid.IntRange(0, 1).Draw(r, "timing")),
		}
		f := bide.Failure{Err: bide.RetryAfter(errBoom, d("after", 5)), Took: d("took", 5)}

		var progress bide.Progress
		var starts []time.Duration
		var expected error
		for expected == nil {
			var retry bide.Retry
			starts = append(starts, f.Elapsed)
			f.Elapsed += f.Took
			retry, expected = progress.Next(&p, f)
			f.Elapsed += retry.Pause
		}
		synctest.Test(t, func(t *testing.T) {
			s := recordAttempts(func(context.Context, int) error { time.Sleep(f.Took); return f.Err })
			e, _ := errors.AsType[*bide.Error](expected)
			expectMatches(t, bide.Do(t.Context(), p, s.runStep), errBoom, e.Reason)
			s.expectTimes(t, f.Elapsed, starts...)
		})
	})
}

func TestRunAttempt(t *testing.T) {
	runInBubble(t, "it continues the call", func(t *testing.T) {
		p, progress := bide.Policy{TotalTimeout: time.Minute}, bide.Progress{Attempts: 3}
		s := recordAttempts(func(ctx context.Context, _ int) error {
			if number := bide.GetAttemptNumber(ctx); number != 4 {
				t.Errorf("the attempt's number is %d", number)
			}
			return sleepOrCancel(ctx, time.Hour, nil)
		})
		expectMatches(t, bide.RunAttempt(t.Context(), &p, progress, 50*sec, s.runStep), bide.ErrTotalTimeout)
		s.expectTimes(t, 10*sec, 0)
	})
	runInBubble(t, "an attempt that cannot start is not counted", func(t *testing.T) {
		p, s := bide.Policy{MaxRetryDuration: time.Minute}, failAfter(0)
		var progress bide.Progress
		if _, err := progress.Next(&p, bide.Failure{Err: errBoom}); err != nil || progress.CheckLimits(&p, time.Minute) != nil {
			t.Fatal("gave up early:", err)
		}
		expectMatches(t, progress.CheckLimits(&p, time.Hour), errBoom, bide.ErrMaxRetryDuration)
		_, _, err := bide.HoldAttempt(t.Context(), &p, progress, time.Hour, s.getValue)
		_, err = progress.Next(&p, bide.Failure{Err: err, Elapsed: time.Hour})
		if expectMatches(t, err, errBoom, bide.ErrMaxRetryDuration); progress.Attempts != 1 || len(s.starts) != 0 {
			t.Errorf("%d attempts counted, %d made", progress.Attempts, len(s.starts))
		}
	})
}
