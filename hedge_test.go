package bide_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

func TestHedge(t *testing.T) {
	runInBubble(t, "the first success wins", func(t *testing.T) {
		var late cleanupRecorder
		var contexts [4]context.Context
		s := recordAttempts(func(ctx context.Context, n int) error {
			contexts[n] = ctx
			time.Sleep([]time.Duration{time.Minute, 1500 * ms, time.Minute}[n-1])
			return nil
		})
		var retries []bide.Retry
		p := newConstantPolicy(sec, 5)
		p.Timeout = 10 * sec
		p.OnRetry = func(_ context.Context, r bide.Retry) { retries = append(retries, r) }
		v, release, err := bide.Hedge(t.Context(), p, s.getValue, late.newOption())
		s.expectTimes(t, 2500*ms, 0, sec, 2*sec)
		late.expectValues(t, 1, 3)
		if v != 2 || err != nil || contexts[1].Err() == nil || contexts[2].Err() != nil || contexts[3].Err() == nil {
			t.Errorf("got %v, %v; contexts %v", v, err, contexts)
		}
		if len(retries) != 2 || retries[1] != (bide.Retry{Attempt: 2, Pause: sec, Elapsed: 2 * sec}) {
			t.Errorf("the hook got %v", retries)
		}
		release()
		expectMatches(t, contexts[2].Err(), context.Canceled)
	})

	runHedge := func(ctx context.Context, p bide.Policy, s *attemptRecorder) error {
		_, release, err := bide.Hedge(ctx, p, s.getValue)
		release()
		return err
	}
	runInBubble(t, "all fail", func(t *testing.T) {
		s := failAfter(1500 * ms)
		expectMatches(t, runHedge(t.Context(), bide.Policy{Backoff: backoff.Constant(sec)}, s), errBoom, backoff.ErrMaxAttempts)
		s.expectTimes(t, 5500*ms, 0, sec, 2*sec, 3*sec, 4*sec)
	})
	runInBubble(t, "a quick failure does not hurry the next attempt", func(t *testing.T) {
		s := failAfter(ms)
		expectMatches(t, runHedge(t.Context(), newConstantPolicy(sec, 2), s), errBoom)
		s.expectTimes(t, 1001*ms, 0, sec)
	})
	runInBubble(t, "Permanent ends them all", func(t *testing.T) {
		s := recordAttempts(func(ctx context.Context, _ int) error { return sleepOrCancel(ctx, 1500*ms, bide.Permanent(errBoom)) })
		expectMatches(t, runHedge(t.Context(), newConstantPolicy(sec, 5), s), errBoom, bide.ErrPermanent)
		s.expectTimes(t, 1500*ms, 0, sec)
	})
	runInBubble(t, "RetryAfter", func(t *testing.T) {
		s := recordAttempts(func(ctx context.Context, _ int) error {
			return sleepOrCancel(ctx, 500*ms, bide.RetryAfter(errBoom, 10*sec))
		})
		p := bide.Policy{Backoff: backoff.Constant(sec).MaxElapsed(15 * sec)}
		expectMatches(t, runHedge(t.Context(), p, s), errBoom, backoff.ErrMaxElapsed)
		s.expectTimes(t, 11*sec, 0, 10500*ms)
	})
	runInBubble(t, "a slow RetryIf does not lengthen a pause that is planned again", func(t *testing.T) {
		s := recordAttempts(func(ctx context.Context, _ int) error {
			return sleepOrCancel(ctx, 500*ms, bide.RetryAfter(errBoom, sec))
		})
		p := newConstantPolicy(10*sec, 2)
		p.RetryIf = func(error) bool {
			time.Sleep(2 * sec)
			return true
		}
		expectMatches(t, runHedge(t.Context(), p, s), errBoom, backoff.ErrMaxAttempts)
		s.expectTimes(t, 12500*ms, 0, 10*sec)
	})
	runInBubble(t, "timeouts", func(t *testing.T) {
		s := failAfter(time.Hour)
		p := bide.Policy{Backoff: backoff.Constant(2 * sec), Timeout: 3 * sec, TotalTimeout: 5500 * ms}
		expectMatches(t, runHedge(t.Context(), p, s), bide.ErrTotalTimeout)
		s.expectTimes(t, 5500*ms, 0, 2*sec, 4*sec)
	})
	runInBubble(t, "the total timeout is the reason, whatever RetryIf says of it", func(t *testing.T) {
		s := failAfter(time.Hour)
		p := bide.Policy{Backoff: backoff.Constant(2 * sec), TotalTimeout: 3 * sec, RetryIf: func(error) bool { return false }}
		if e, ok := errors.AsType[*bide.Error](runHedge(t.Context(), p, s)); !ok || !errors.Is(e.Reason, bide.ErrTotalTimeout) {
			t.Errorf("got %v", e)
		}
		s.expectTimes(t, 3*sec, 0, 2*sec)
	})
	runInBubble(t, "Abandon", func(t *testing.T) {
		var late cleanupRecorder
		s, p := ignoreContext(time.Minute), newConstantPolicy(sec, 2)
		p.Timeout, p.Abandon = 3*sec, true
		_, _, err := bide.Hedge(t.Context(), p, s.getValue, late.newOption())
		expectMatches(t, err, bide.ErrTimeout)
		s.expectTimes(t, 4*sec, 0, sec)
		late.expectValues(t, 1, 2)
	})
	runInBubble(t, "cancelled", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(1500*ms, cancel)
		s := failAfter(time.Hour)
		expectMatches(t, runHedge(ctx, newConstantPolicy(sec, 5), s), context.Canceled)
		s.expectTimes(t, 1500*ms, 0, sec)
	})
	runInBubble(t, "the budget stops further attempts, never the first", func(t *testing.T) {
		p := newConstantPolicy(sec, 9)
		p.Budget = new(bide.Budget)
		s := failAfter(ms)
		expectMatches(t, runHedge(t.Context(), p, s), errBoom, bide.ErrBudget)
		s.expectTimes(t, 4001*ms, 0, sec, 2*sec, 3*sec, 4*sec)
		s = ignoreContext(time.Minute)
		if err := runHedge(t.Context(), p, s); err != nil {
			t.Error(err)
		}
		s.expectTimes(t, time.Minute, 0)
	})
	runInBubble(t, "an endless schedule is bounded", func(t *testing.T) {
		s := ignoreContext(sec)
		if err := runHedge(t.Context(), newConstantPolicy(0, backoff.Unlimited), s); err != nil {
			t.Error(err)
		}
		s.expectTimes(t, sec, make([]time.Duration, 100)...)
	})
	runInBubble(t, "in a tie each result has exactly one owner", func(t *testing.T) {
		for range 300 {
			var late cleanupRecorder
			v, release, _ := bide.Hedge(t.Context(), newConstantPolicy(0, 4), ignoreContext(sec).getValue, late.newOption())
			release()
			late.expectValues(t, slices.Delete([]int{1, 2, 3, 4}, v-1, v)...)
		}
	})
}

func TestHedgeCutsTheTail(t *testing.T) {
	const calls = 10_000
	measureLatency := func(t *testing.T, attempts int) (p99 time.Duration, load float64) {
		var made atomic.Uint64
		fn := func(ctx context.Context) (int, error) {
			took := 10 * ms
			if rand.New(rand.NewPCG(1, made.Add(1))).Float64() < 0.02 {
				took *= 100
			}
			return 0, sleepOrCancel(ctx, took, nil)
		}
		var times []time.Duration
		for range calls {
			start := time.Now()
			_, release, _ := bide.Hedge(t.Context(), newConstantPolicy(20*ms, attempts), fn)
			release()
			times = append(times, time.Since(start))
		}
		slices.Sort(times)
		return times[calls*99/100], float64(made.Load()) / calls
	}
	synctest.Test(t, func(t *testing.T) {
		plain, _ := measureLatency(t, 1)
		hedged, load := measureLatency(t, 3)
		t.Logf("the 99th percentile falls from %v to %v, at %v× the attempts", plain, hedged, load)
		if plain < 10*hedged || load > 1.05 {
			t.Fail()
		}
	})
}

func TestHedgeReturnsAtTheTotalTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var late cleanupRecorder
		s := recordAttempts(func(ctx context.Context, _ int) error {
			time.Sleep(2 * sec)
			expectMatches(t, errors.Join(ctx.Err(), context.Cause(ctx)), context.DeadlineExceeded, bide.ErrTotalTimeout)
			return nil
		})
		_, _, err := bide.Hedge(t.Context(), bide.Policy{Backoff: backoff.Constant(60 * ms), TotalTimeout: 100 * ms}, s.getValue, late.newOption())
		expectMatches(t, err, bide.ErrTotalTimeout)
		s.expectTimes(t, 100*ms, 0, 60*ms)
		late.expectValues(t, 1, 2)
	})
}

func TestBudgetLimitsHedgesOfAHangingServer(t *testing.T) {
	for name, interval := range map[string]time.Duration{"concurrent": 0, "sequential": 2 * sec} {
		runInBubble(t, name, func(t *testing.T) {
			p, s := newConstantPolicy(100*ms, 5), failAfter(time.Hour)
			p.Budget = new(bide.Budget)
			var wg sync.WaitGroup
			for range 1000 {
				wg.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), sec)
					defer cancel()
					_, _, err := bide.Hedge(ctx, p, s.getValue)
					expectMatches(t, err, context.DeadlineExceeded)
				})
				time.Sleep(interval)
			}
			if wg.Wait(); len(s.starts) > 1010 {
				t.Errorf("%d attempts for 1000 calls", len(s.starts))
			}
		})
	}
}
