package probe_test

import (
	"context"
	"errors"
	"io"
	"log"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/probe"
)

func TestMain(m *testing.M) {
	log.SetOutput(io.Discard) // where net/http quotes a server that sends an unsolicited response
	goleak.VerifyTestMain(m)
}

var errDown = errors.New("down")

// succeedAfter returns a check that succeeds once d has passed.
func succeedAfter(d time.Duration) probe.Check {
	at := time.Now().Add(d)
	return func(context.Context) error {
		if time.Now().Before(at) {
			return errDown
		}
		return nil
	}
}

func alwaysFail(context.Context) error { return errDown }

func blockUntilDone(ctx context.Context) error {
	<-ctx.Done()
	return context.Cause(ctx)
}

func assertBetween(t *testing.T, label string, got, minimum, maximum time.Duration) {
	t.Helper()
	if got < minimum || got > maximum {
		t.Errorf("%s: got %v, expected from %v to %v", label, got, minimum, maximum)
	}
}

func TestRateOfProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var at []time.Duration
		start := time.Now()
		err := probe.Wait(t.Context(), bide.Policy{TotalTimeout: 2 * time.Minute}, func(context.Context) error {
			at = append(at, time.Since(start))
			return errDown
		})
		first, _ := slices.BinarySearch(at, time.Minute)
		if !errors.Is(err, errDown) || !errors.Is(err, bide.ErrTotalTimeout) || first > 200 || len(at)-first > 121 {
			t.Errorf("%d probes in the first minute and %d in the second: %v", first, len(at)-first, err)
		}
		assertBetween(t, "second probe", at[1], 10*time.Millisecond, 10*time.Millisecond)
		assertBetween(t, "last probe", at[len(at)-1], 2*time.Minute-100*time.Millisecond, 2*time.Minute)
	})
}

func TestLag(t *testing.T) {
	var sum, n time.Duration
	for up := 500 * time.Millisecond; up <= 3*time.Second; up += 7 * time.Millisecond {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			if err := probe.Wait(t.Context(), bide.Policy{}, succeedAfter(up)); err != nil {
				t.Fatal(err)
			}
			sum, n = sum+time.Since(start)-up, n+1
		})
	}
	assertBetween(t, "mean lag", sum/n, 0, 42*time.Millisecond)
}

func TestLimits(t *testing.T) {
	slow := backoff.Constant(7 * time.Second)
	for name, c := range map[string]struct {
		policy   bide.Policy
		deadline time.Duration
		expected time.Duration
	}{
		"a minute by default":      {bide.Policy{}, 0, time.Minute},
		"not five attempts":        {bide.Policy{Backoff: slow}, 0, time.Minute},
		"a total timeout":          {bide.Policy{TotalTimeout: time.Second}, 0, time.Second},
		"the context's deadline":   {bide.Policy{}, time.Hour, time.Hour},
		"the schedule's own limit": {bide.Policy{Backoff: slow.MaxRetries(100)}, 0, 700 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx := t.Context()
			if c.deadline > 0 {
				var cancel func()
				ctx, cancel = context.WithTimeout(ctx, c.deadline)
				defer cancel()
			}
			start := time.Now()
			if err := probe.Wait(ctx, c.policy, alwaysFail); !errors.Is(err, errDown) {
				t.Errorf("%s: %v", name, err)
			}
			assertBetween(t, name, time.Since(start), c.expected-100*time.Millisecond, c.expected)
		})
	}
}

func TestUpDuringTheLastPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := bide.Policy{Backoff: backoff.Constant(time.Hour), TotalTimeout: 10 * time.Second}
		if err := probe.Wait(t.Context(), p, succeedAfter(9800*time.Millisecond)); err != nil {
			t.Error(err)
		}
	})
}

func TestLastReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slowCheck := func(ctx context.Context) error {
			select {
			case <-time.After(time.Second):
				return errDown
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		failsAtFirst := succeedAfter(time.Second)
		p := bide.Policy{Backoff: backoff.Constant(3 * time.Second), TotalTimeout: 8 * time.Second, Timeout: time.Hour}
		err := probe.Wait(t.Context(), p, slowCheck, succeedAfter(0), func(ctx context.Context) error {
			if err := failsAtFirst(ctx); err != nil {
				return err
			}
			return blockUntilDone(ctx)
		})
		errs, _ := errors.AsType[probe.Errors](err)
		if len(errs) != 3 || !errors.Is(errs[0], errDown) || errs[1] != nil || !errors.Is(errs[2], errDown) {
			t.Fatalf("got %#v: %v", errs, err)
		}
		if hung, _ := errors.AsType[*bide.Error](errs[2]); !errors.Is(hung.Last, bide.ErrTotalTimeout) || !errors.Is(hung.Previous, errDown) {
			t.Errorf("got %v, expected the timeout as Last and errDown as Previous", hung)
		}
	})
}

func TestAllAndAny(t *testing.T) {
	permanent := func(context.Context) error { return bide.Permanent(errDown) }
	for name, c := range map[string]struct {
		wait   func(context.Context, bide.Policy, ...probe.Check) error
		checks func() []probe.Check
		took   time.Duration
		ok     bool
	}{
		"all":                {probe.Wait, func() []probe.Check { return []probe.Check{succeedAfter(time.Second), succeedAfter(2 * time.Second)} }, 2 * time.Second, true},
		"all of none":        {probe.Wait, func() []probe.Check { return nil }, 0, true},
		"all, one permanent": {probe.Wait, func() []probe.Check { return []probe.Check{blockUntilDone, permanent} }, 0, false},
		"any":                {probe.WaitAny, func() []probe.Check { return []probe.Check{blockUntilDone, permanent, succeedAfter(time.Second)} }, time.Second, true},
		"any of none":        {probe.WaitAny, func() []probe.Check { return nil }, 0, false},
		"any, all permanent": {probe.WaitAny, func() []probe.Check { return []probe.Check{permanent, permanent} }, 0, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			if err := c.wait(t.Context(), bide.Policy{}, c.checks()...); (err == nil) != c.ok {
				t.Errorf("%s: %v", name, err)
			}
			assertBetween(t, name, time.Since(start), c.took, c.took+100*time.Millisecond)
		})
	}
}

func TestHungProbeIsRepeated(t *testing.T) {
	for _, abandon := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var n atomic.Int64
			start := time.Now()
			err := probe.Wait(t.Context(), bide.Policy{Abandon: abandon}, func(ctx context.Context) error {
				if n.Add(1) > 1 {
					return nil
				}
				if abandon {
					time.Sleep(time.Hour)
				}
				return blockUntilDone(ctx)
			})
			if err != nil {
				t.Error(err)
			}
			assertBetween(t, "took", time.Since(start), 5*time.Second, 5010*time.Millisecond)
			time.Sleep(time.Hour)
		})
	}
}

func TestBadPolicy(t *testing.T) {
	if err := probe.Wait(t.Context(), bide.Policy{Timeout: -1}, succeedAfter(0)); err == nil || err.Error() != "bad Policy.Timeout: -1ns is negative" {
		t.Error(err)
	}
}

func TestContextErrorIsATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		err := probe.Wait(t.Context(), bide.Policy{Backoff: backoff.Immediate().MaxAttempts(1)}, func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		})
		if errs, _ := errors.AsType[probe.Errors](err); !errors.Is(err, bide.ErrTimeout) || !os.IsTimeout(errs[0]) {
			t.Errorf("got %v, expected a match for ErrTimeout", err)
		}
	})
}

// failBetween returns a check that fails from start until end, counted from now.
func failBetween(start, end time.Duration) probe.Check {
	origin := time.Now()
	return func(context.Context) error {
		if elapsed := time.Since(origin); start <= elapsed && elapsed < end {
			return errDown
		}
		return nil
	}
}

func TestAllAreReadyAtTheLastCheck(t *testing.T) {
	for name, newSecondCheck := range map[string]func() probe.Check{
		"after failures": func() probe.Check { return succeedAfter(2 * time.Second) },
		"after one slow probe": func() probe.Check {
			readyTime := time.Now().Add(2 * time.Second)
			return func(context.Context) error { time.Sleep(time.Until(readyTime)); return nil }
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			requireNoError(t, probe.Wait(t.Context(), bide.Policy{}, failBetween(time.Second, 4*time.Second), newSecondCheck()))
			assertBetween(t, name, time.Since(start), 4*time.Second, 4200*time.Millisecond)

			start = time.Now()
			err := probe.Wait(t.Context(), bide.Policy{}, failBetween(time.Second, time.Hour), newSecondCheck())
			if errs, _ := errors.AsType[probe.Errors](err); len(errs) != 2 || !errors.Is(errs[0], errDown) || errs[1] != nil {
				t.Errorf("%s: got %v, expected only the first check to fail", name, err)
			}
			assertBetween(t, name, time.Since(start), time.Minute-100*time.Millisecond, time.Minute)
		})
	}
}

func TestRecheckAddsAtMostOneRound(t *testing.T) {
	for _, c := range []struct {
		durations     []time.Duration
		expectedCalls int
	}{
		{[]time.Duration{time.Second}, 1},
		{[]time.Duration{0, 30 * time.Millisecond}, 2},
		{[]time.Duration{time.Second, 2 * time.Second, 3 * time.Second}, 5},
	} {
		synctest.Test(t, func(t *testing.T) {
			var checks []probe.Check
			for _, duration := range c.durations {
				checks = append(checks, func(context.Context) error { time.Sleep(duration); return nil })
			}
			var outcomes []bide.Outcome
			p := bide.Policy{OnDone: func(_ context.Context, o bide.Outcome) { outcomes = append(outcomes, o) }}
			requireNoError(t, probe.Wait(t.Context(), p, checks...))
			if len(outcomes) != 1 || outcomes[0].Attempts != c.expectedCalls {
				t.Errorf("%v: got %+v, expected one outcome with %d attempts", c.durations, outcomes, c.expectedCalls)
			}
		})
	}
}

func TestLimitsHoldAcrossRechecks(t *testing.T) {
	constant := backoff.Constant(300 * time.Millisecond)
	for name, p := range map[string]bide.Policy{
		"TotalTimeout":     {TotalTimeout: 20 * time.Second},
		"MaxRetryDuration": {MaxRetryDuration: 20 * time.Second},
		"max-attempts":     {Backoff: constant.MaxAttempts(34)},
		"max-elapsed":      {Backoff: constant.MaxElapsed(10 * time.Second)},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			succeedInAlternateSeconds := func(parity int) probe.Check {
				return func(context.Context) error {
					if int(time.Since(start)/time.Second)%2 != parity {
						return errDown
					}
					return nil
				}
			}
			if err := probe.Wait(t.Context(), p, succeedInAlternateSeconds(0), succeedInAlternateSeconds(1)); err == nil {
				t.Errorf("%s: checks that never succeed together were ready", name)
			}
			assertBetween(t, name, time.Since(start), 18*time.Second, 21*time.Second)
		})
	}
}

func TestRejectionsBackOffSteeply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, probeCount := time.Now(), 0
		err := probe.Wait(t.Context(), bide.Policy{}, func(context.Context) error {
			probeCount++
			return probe.MarkRejected(errDown)
		})
		if !errors.Is(err, errDown) || probeCount != 9 {
			t.Errorf("got %v after %d probes, expected 9", err, probeCount)
		}
		assertBetween(t, "last probe", time.Since(start), time.Minute-100*time.Millisecond, time.Minute)
	})
}
