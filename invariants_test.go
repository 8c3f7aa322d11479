package bide_test

import (
	"context"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

// A scriptedAttempt is the behaviour of one attempt.
type scriptedAttempt struct {
	admissionDelay, duration, retryAfter time.Duration
	err                                  error
}

func drawScript(t *rapid.T) []scriptedAttempt {
	durations := rapid.SampledFrom([]time.Duration{0, 301 * ms, 1707 * ms, 9011 * ms})
	errs := rapid.SampledFrom([]error{nil, errBoom, errBoom, bide.ErrNotReady, bide.ResetBackoff(errBoom), bide.MarkThrottled(errBoom), bide.Permanent(errBoom)})
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) scriptedAttempt {
		return scriptedAttempt{durations.Draw(t, "admissionDelay"), durations.Draw(t, "duration"), durations.Draw(t, "retryAfter"), errs.Draw(t, "err")}
	}), 1, 8).Draw(t, "script")
}

func drawPolicy(t *rapid.T) bide.Policy {
	limits := rapid.SampledFrom([]time.Duration{0, 0, sec, 5 * sec, 20 * sec, math.MaxInt64})
	p := bide.Policy{
		Backoff: rapid.SampledFrom([]backoff.Schedule{{}, backoff.Immediate(), backoff.Exponential(sec, 3), backoff.Constant(sec).MaxElapsed(5 * sec)}).Draw(t, "Backoff"),
		Timeout: limits.Draw(t, "Timeout"), IdleTimeout: limits.Draw(t, "IdleTimeout"), TotalTimeout: limits.Draw(t, "TotalTimeout"),
		MaxRetryDuration: limits.Draw(t, "MaxRetryDuration"), LastChance: limits.Draw(t, "LastChance"), ResetAfter: limits.Draw(t, "ResetAfter"),
		Abandon: rapid.Bool().Draw(t, "Abandon"), Timing: bide.Timing(rapid.IntRange(0, 1).Draw(t, "Timing")),
	}
	if rapid.Bool().Draw(t, "Throttle") {
		p.Throttle = new(bide.Throttle)
	}
	if rapid.Bool().Draw(t, "Budget") {
		p.Budget, _ = bide.NewBudget(4, 0.1)
	}
	return p
}

func TestInvariantsHoldForAnyCombinationOfFields(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, checkInvariants)
	})
}

func checkInvariants(t *rapid.T) {
	p, script, start := drawPolicy(t), drawScript(t), time.Now()
	getStep := func(ctx context.Context) scriptedAttempt { // attempts after the script succeed
		if index := bide.GetAttemptNumber(ctx) - 1; index < len(script) {
			return script[index]
		}
		return scriptedAttempt{}
	}
	if rapid.Bool().Draw(t, "BeforeAttempt") {
		p.BeforeAttempt = func(ctx context.Context) error { return sleepOrCancel(ctx, getStep(ctx).admissionDelay, nil) }
	}
	stopTime, stopRetries := rapid.SampledFrom([]time.Duration{3 * sec, time.Hour}).Draw(t, "stopTime"), make(chan struct{})
	p.StopRetries = stopRetries
	time.AfterFunc(stopTime, func() { close(stopRetries) })
	var outcomes []bide.Outcome
	p.OnDone = func(_ context.Context, outcome bide.Outcome) { outcomes = append(outcomes, outcome) }

	var (
		mu                 sync.Mutex
		contexts           []context.Context
		created, disposed  []int
		holdStart, holdEnd time.Duration // of the longest RetryAfter
		run, isHedge       = bide.Hold[int], rapid.Bool().Draw(t, "Hedge")
	)
	if isHedge {
		run = bide.Hedge[int]
	}
	recordDisposal := func(number int) {
		mu.Lock()
		defer mu.Unlock()
		disposed = append(disposed, number)
	}
	value, release, err := run(context.Background(), p, func(ctx context.Context) (int, error) {
		step, number, elapsed := getStep(ctx), bide.GetAttemptNumber(ctx), time.Since(start)
		mu.Lock()
		contexts = append(contexts, ctx)
		if p.TotalTimeout > 0 && elapsed >= p.TotalTimeout || p.MaxRetryDuration > 0 && elapsed > p.MaxRetryDuration ||
			number > 1 && elapsed > stopTime || holdStart < elapsed && elapsed < holdEnd {
			t.Errorf("attempt %d started at %v", number, elapsed)
		}
		mu.Unlock()
		if err := sleepOrCancel(ctx, step.duration, nil); err != nil {
			return 0, err
		}
		mu.Lock()
		defer mu.Unlock()
		if now := time.Since(start); step.err == nil {
			created = append(created, number)
		} else if now+step.retryAfter > holdEnd {
			holdStart, holdEnd = now, now+step.retryAfter
		}
		return number, bide.RetryAfter(step.err, step.retryAfter)
	}, bide.Cleanup(recordDisposal))
	elapsed := time.Since(start)
	if release(); err == nil {
		recordDisposal(value)
	}
	time.Sleep(2 * time.Hour)

	mu.Lock()
	defer mu.Unlock()
	if p.TotalTimeout > 0 && elapsed > p.TotalTimeout {
		t.Errorf("returned after %v", elapsed)
	}
	if expected := []bide.Outcome{{Attempts: len(contexts), Elapsed: elapsed, Err: err}}; !slices.Equal(outcomes, expected) {
		t.Errorf("OnDone got %v, expected %v", outcomes, expected)
	}
	if !slices.Equal(slices.Sorted(slices.Values(created)), slices.Sorted(slices.Values(disposed))) {
		t.Errorf("created %v, but returned or cleaned up %v", created, disposed)
	}
	if slices.ContainsFunc(contexts, func(ctx context.Context) bool { return ctx.Err() == nil }) {
		t.Error("an attempt's context is still live")
	}
}
