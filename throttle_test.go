package bide_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

// rejectOnce makes one attempt through throttle, which the server rejects.
func rejectOnce(t *testing.T, throttle *bide.Throttle, retryAfter time.Duration) {
	t.Helper()
	policy := bide.Policy{Throttle: throttle, Backoff: backoff.Constant(time.Second).MaxAttempts(1)}
	err := bide.Do(t.Context(), policy, func(context.Context) error {
		return bide.RetryAfter(bide.MarkThrottled(errTooManyRequests), retryAfter)
	})
	if !errors.Is(err, errTooManyRequests) {
		t.Errorf("got %v, expected the rejection", err)
	}
}

// A queuedCall is a call that succeeds as soon as its Throttle admits it.
type queuedCall struct {
	attemptedAt time.Time
	returnedAt  time.Time
	err         error
}

func startQueuedCall(ctx context.Context, calls *sync.WaitGroup, policy bide.Policy) *queuedCall {
	call := new(queuedCall)
	calls.Go(func() {
		call.err = bide.Do(ctx, policy, func(ctx context.Context) error {
			call.attemptedAt = time.Now()
			return ctx.Err()
		})
		call.returnedAt = time.Now()
	})
	synctest.Wait()
	return call
}

func TestIdleThrottleDelaysNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, throttle := range []*bide.Throttle{nil, {}} {
			start := time.Now()
			for range 1000 {
				_ = bide.Do(t.Context(), bide.Policy{Throttle: throttle}, func(context.Context) error {
					return bide.Permanent(errors.ErrUnsupported)
				})
			}
			if time.Since(start) != 0 || !math.IsInf(throttle.GetRate(), 1) || throttle.GetQueueLength() != 0 {
				t.Errorf("took %v, with a rate of %v and %d queued", time.Since(start), throttle.GetRate(), throttle.GetQueueLength())
			}
		}
	})
}

func TestThrottleHoldsAllCallersThenAdmitsThemInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var throttle bide.Throttle
		var calls sync.WaitGroup
		start := time.Now()
		rejectOnce(t, &throttle, 30*time.Second)
		var queued []*queuedCall
		for range 20 {
			// Time in the queue is outside Timeout.
			queued = append(queued, startQueuedCall(t.Context(), &calls, bide.Policy{Throttle: &throttle, Timeout: time.Second}))
		}
		if length := throttle.GetQueueLength(); length != 20 {
			t.Errorf("GetQueueLength() = %d, expected 20", length)
		}
		calls.Wait()
		if delay := queued[0].attemptedAt.Sub(start); delay != 30*time.Second {
			t.Errorf("the first attempt started after %v, expected 30s", delay)
		}
		for index, call := range queued {
			if call.err != nil || index > 0 && !call.attemptedAt.After(queued[index-1].attemptedAt) {
				t.Errorf("call %d started after %v and returned %v; expected success, later than its predecessor", index, call.attemptedAt.Sub(start), call.err)
			}
		}
	})
}

func TestCancellationLeavesThrottleQueueWithoutUsingPermit(t *testing.T) {
	for cancelledIndex := range 3 {
		synctest.Test(t, func(t *testing.T) {
			var throttle bide.Throttle
			var calls sync.WaitGroup
			start := time.Now()
			rejectOnce(t, &throttle, 10*time.Second)
			cancellable, cancel := context.WithCancel(t.Context())
			var queued []*queuedCall
			for index := range 3 {
				ctx := t.Context()
				if index == cancelledIndex {
					ctx = cancellable
				}
				queued = append(queued, startQueuedCall(ctx, &calls, bide.Policy{Throttle: &throttle}))
			}
			time.Sleep(time.Second)
			cancel()
			synctest.Wait()
			if length := throttle.GetQueueLength(); length != 2 {
				t.Errorf("GetQueueLength() = %d, expected 2", length)
			}
			calls.Wait()

			if call := queued[cancelledIndex]; !errors.Is(call.err, context.Canceled) || !call.attemptedAt.IsZero() || call.returnedAt.Sub(start) != time.Second {
				t.Errorf("cancelled call %d: %+v, expected context.Canceled after 1s and no attempt", cancelledIndex, call)
			}
			queued = slices.Delete(queued, cancelledIndex, cancelledIndex+1)
			if first, second := queued[0].attemptedAt.Sub(start), queued[1].attemptedAt.Sub(start); first != 10*time.Second || second <= first || second > 11*time.Second {
				t.Errorf("the other calls started after %v and %v, expected 10s and at most 11s", first, second)
			}
		})
	}
}

func TestCallGivesUpAsSoonAsHoldOutlastsItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var throttle bide.Throttle
		var calls sync.WaitGroup
		start := time.Now()
		calls.Go(func() { // an earlier attempt, whose late rejection extends the hold
			_ = bide.Do(t.Context(), bide.Policy{Throttle: &throttle}, func(context.Context) error {
				time.Sleep(time.Second)
				return bide.Permanent(bide.RetryAfter(bide.MarkThrottled(errTooManyRequests), time.Minute))
			})
		})
		synctest.Wait()
		rejectOnce(t, &throttle, 10*time.Second)
		unlimited := startQueuedCall(t.Context(), &calls, bide.Policy{Throttle: &throttle})
		short := startQueuedCall(t.Context(), &calls, bide.Policy{Throttle: &throttle, TotalTimeout: 5 * time.Second})
		medium := startQueuedCall(t.Context(), &calls, bide.Policy{Throttle: &throttle, TotalTimeout: 30 * time.Second})
		calls.Wait()
		for call, expected := range map[*queuedCall]time.Duration{short: 0, medium: time.Second} {
			if !errors.Is(call.err, bide.ErrTotalTimeout) || !call.attemptedAt.IsZero() || call.returnedAt.Sub(start) != expected {
				t.Errorf("got %v after %v, expected ErrTotalTimeout after %v and no attempt", call.err, call.returnedAt.Sub(start), expected)
			}
		}
		if delay := unlimited.attemptedAt.Sub(start); delay != 61*time.Second {
			t.Errorf("the call without a deadline started after %v, expected 61s", delay)
		}
	})
}

func TestEachLongerHoldEndsTheCallsThatItOutlasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var throttle bide.Throttle
		var calls sync.WaitGroup
		start := time.Now()
		for i := range time.Duration(4) { // at 1s to 4s, these extend the hold to 11s, 22s, 33s and 44s
			calls.Go(func() {
				_ = bide.Do(t.Context(), bide.Policy{Throttle: &throttle}, func(context.Context) error {
					time.Sleep((i + 1) * time.Second)
					return bide.Permanent(bide.RetryAfter(bide.MarkThrottled(errTooManyRequests), (i+1)*10*time.Second))
				})
			})
		}
		synctest.Wait()
		rejectOnce(t, &throttle, 5*time.Second)
		startQueuedCall(t.Context(), &calls, bide.Policy{Throttle: &throttle})
		expectedDelays := map[*queuedCall]time.Duration{}
		for _, c := range []struct{ timeout, expected time.Duration }{{40, 4}, {15, 2}, {30, 3}, {20, 2}} {
			policy := bide.Policy{Throttle: &throttle, TotalTimeout: c.timeout * time.Second}
			expectedDelays[startQueuedCall(t.Context(), &calls, policy)] = c.expected * time.Second
		}
		startQueuedCall(t.Context(), &calls, bide.Policy{Throttle: &throttle})
		calls.Wait()
		for call, expected := range expectedDelays {
			if delay := call.returnedAt.Sub(start); !errors.Is(call.err, bide.ErrTotalTimeout) || delay != expected {
				t.Errorf("got %v after %v, expected ErrTotalTimeout after %v", call.err, delay, expected)
			}
		}
	})
}

func TestThrottleIgnoresRetryAfterOverTwoMinutes(t *testing.T) {
	for retryAfter, expectedDelay := range map[time.Duration]time.Duration{
		2 * time.Minute: 2 * time.Minute, 2*time.Minute + 1: 0, math.MaxInt64: 0,
	} {
		synctest.Test(t, func(t *testing.T) {
			var throttle bide.Throttle
			var calls sync.WaitGroup
			start := time.Now()
			rejectOnce(t, &throttle, retryAfter)
			call := startQueuedCall(t.Context(), &calls, bide.Policy{Throttle: &throttle})
			calls.Wait()
			if delay := call.attemptedAt.Sub(start); delay != expectedDelay {
				t.Errorf("RetryAfter(%v) delayed another caller by %v, expected %v", retryAfter, delay, expectedDelay)
			}
		})
	}
}

func TestUnthrottledErrorsRaiseThrottleRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var throttle bide.Throttle
		rejectOnce(t, &throttle, 0)
		initialRate := throttle.GetRate()
		for range 100 {
			_ = bide.Do(t.Context(), bide.Policy{Throttle: &throttle}, func(context.Context) error {
				return bide.Permanent(errors.ErrUnsupported)
			})
		}
		if rate := throttle.GetRate(); rate < 10*initialRate {
			t.Errorf("the rate went from %v to %v, expected at least ten times as much", initialRate, rate)
		}
	})
}

func BenchmarkIdleThrottle(b *testing.B) {
	for name, throttle := range map[string]*bide.Throttle{"none": nil, "idle": {}} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_ = bide.Do(context.Background(), bide.Policy{Throttle: throttle}, func(context.Context) error { return nil })
			}
		})
	}
}

// BenchmarkRejectionsBesideQueue rejects running attempts, with a RetryAfter,
// while as many other calls wait in the queue.
func BenchmarkRejectionsBesideQueue(b *testing.B) {
	for _, callCount := range []int{2_000, 20_000} {
		b.Run(strconv.Itoa(callCount), func(b *testing.B) {
			for b.Loop() {
				ctx, cancel := context.WithTimeout(b.Context(), time.Hour)
				policy := bide.Policy{Backoff: backoff.Immediate().MaxAttempts(1), Throttle: new(bide.Throttle)}
				rejection := bide.MarkThrottled(bide.RetryAfter(errors.New("429"), time.Minute))
				reject := func(context.Context) error { return rejection }
				var started, running, queued sync.WaitGroup
				release := make(chan struct{})
				started.Add(callCount)
				for range callCount {
					running.Go(func() {
						_ = bide.Do(ctx, policy, func(context.Context) error { started.Done(); <-release; return rejection })
					})
				}
				started.Wait()
				_ = bide.Do(ctx, policy, reject)
				for range callCount {
					queued.Go(func() { _ = bide.Do(ctx, policy, reject) })
				}
				for policy.Throttle.GetQueueLength() < callCount {
					time.Sleep(time.Millisecond)
				}
				close(release)
				running.Wait()
				cancel()
				queued.Wait()
			}
		})
	}
}
