package bide_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/internal/soak"
)

// TestSoak races timeouts, cancellations and results on the real clock. Every
// result must end with exactly one owner.
func TestSoak(t *testing.T) {
	drawDuration := func() time.Duration { return rand.N(2 * ms) }
	var open atomic.Int64
	fn := func(ctx context.Context) (*atomic.Bool, error) {
		switch rand.N(6) {
		case 0:
			return nil, sleepOrCancel(ctx, drawDuration(), errBoom)
		case 1:
			return nil, bide.RetryAfter(errBoom, drawDuration())
		case 2:
			return nil, bide.Permanent(errBoom)
		}
		time.Sleep(drawDuration())
		open.Add(1)
		return new(atomic.Bool), nil
	}
	closeResult := func(closed *atomic.Bool) {
		if open.Add(-1); closed.Swap(true) {
			t.Error("a result had two owners")
		}
	}
	budget := new(bide.Budget)
	call := func() {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		defer time.AfterFunc(4*drawDuration(), cancel).Stop()
		p := bide.Policy{Backoff: backoff.Constant(drawDuration()), Timeout: drawDuration(), TotalTimeout: 5 * drawDuration(), Abandon: rand.N(2) == 0, Budget: budget}
		v, release := (*atomic.Bool)(nil), func() {}
		switch rand.N(4) {
		case 0:
			v, _ = bide.Within(ctx, drawDuration(), fn, bide.Cleanup(closeResult))
		case 1:
			v, _ = bide.Go(ctx, p, fn, bide.Cleanup(closeResult)).Wait(t.Context())
		case 2:
			v, release, _ = bide.Hold(ctx, p, fn, bide.Cleanup(closeResult))
		case 3:
			v, release, _ = bide.Hedge(ctx, p, fn, bide.Cleanup(closeResult))
		}
		if release(); v != nil {
			closeResult(v)
		}
	}
	soak.Run(t, func() {
		var wg sync.WaitGroup
		for range 64 {
			wg.Go(call)
		}
		wg.Wait()
	}, func() {})
	if goleak.VerifyNone(t); open.Load() != 0 {
		t.Errorf("%d results were lost", open.Load())
	}
}
