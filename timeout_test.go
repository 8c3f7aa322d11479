package bide_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

func TestTimeouts(t *testing.T) {
	runInBubble(t, "every attempt hangs", func(t *testing.T) {
		p := newConstantPolicy(0, 4)
		p.Timeout = sec
		s := recordAttempts(func(ctx context.Context, _ int) error {
			<-ctx.Done()
			expectMatches(t, context.Cause(ctx), bide.ErrTimeout)
			return errBoom
		})
		expectMatches(t, bide.Do(t.Context(), p, s.runStep), errBoom, bide.ErrTimeout, context.DeadlineExceeded, backoff.ErrMaxAttempts)
		s.expectTimes(t, 4*sec, 0, sec, 2*sec, 3*sec)
	})
	runInBubble(t, "the total cuts an attempt short", func(t *testing.T) {
		s := failAfter(time.Hour)
		err := bide.Do(t.Context(), bide.Policy{Backoff: backoff.Constant(sec), Timeout: 2 * sec, TotalTimeout: 4 * sec}, s.runStep)
		expectMatches(t, err, bide.ErrTotalTimeout, context.DeadlineExceeded)
		s.expectTimes(t, 4*sec, 0, 3*sec)
		if expected := "gave up after 2 attempts in 4s (total timeout reached)"; err.Error() != expected {
			t.Errorf("got %q, expected %q", err, expected)
		}
	})
	runInBubble(t, "a late success is a success", func(t *testing.T) {
		s := recordAttempts(func(context.Context, int) error { time.Sleep(time.Hour); return nil })
		if v, err := bide.Get(t.Context(), bide.Policy{Timeout: sec, TotalTimeout: sec}, s.getValue); v != 1 || err != nil {
			t.Errorf("got %v, %v", v, err)
		}
	})
	runInBubble(t, "each attempt's context ends with it", func(t *testing.T) {
		var previous context.Context
		_ = bide.Do(t.Context(), bide.Policy{Backoff: backoff.Constant(sec), TotalTimeout: time.Minute}, func(ctx context.Context) error {
			if previous != nil && previous.Err() == nil {
				t.Error("the last attempt's context is alive")
			}
			previous = ctx
			return errBoom
		})
		expectMatches(t, previous.Err(), context.Canceled)
	})
	runInBubble(t, "a pause past the deadline is not slept", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*sec)
		defer cancel()
		s := failAfter(2 * sec)
		expectMatches(t, bide.Do(ctx, newConstantPolicy(5*sec, 9), s.runStep), errBoom, context.DeadlineExceeded)
		s.expectTimes(t, 2*sec, 0)
	})
	runInBubble(t, "a hook overruns the total", func(t *testing.T) {
		s := failAfter(0)
		p := bide.Policy{TotalTimeout: sec, OnRetry: func(context.Context, bide.Retry) { time.Sleep(2 * sec) }}
		expectMatches(t, bide.Do(t.Context(), p, s.runStep), errBoom, bide.ErrTotalTimeout)
		s.expectTimes(t, 2*sec, 0)
	})
	runInBubble(t, "a slow RetryIf is part of the pause", func(t *testing.T) {
		s := failAfter(0)
		p := bide.Policy{Backoff: backoff.Constant(900 * ms), TotalTimeout: sec, RetryIf: func(error) bool { time.Sleep(50 * ms); return true }}
		expectMatches(t, bide.Do(t.Context(), p, s.runStep), bide.ErrTotalTimeout)
		s.expectTimes(t, 950*ms, 0, 900*ms)
	})
	runInBubble(t, "the total is the reason, whatever RetryIf says", func(t *testing.T) {
		err := bide.Do(t.Context(), bide.Policy{TotalTimeout: sec, RetryIf: func(error) bool { return false }}, failAfter(time.Hour).runStep)
		if e, ok := errors.AsType[*bide.Error](err); !ok || !errors.Is(e.Reason, bide.ErrTotalTimeout) || errors.Is(err, bide.ErrPermanent) {
			t.Errorf("got %v", err)
		}
	})
	runInBubble(t, "last chance", func(t *testing.T) {
		s := failAfter(0)
		p := bide.Policy{Backoff: backoff.Constant(6 * sec), TotalTimeout: 10 * sec, LastChance: sec}
		expectMatches(t, bide.Do(t.Context(), p, s.runStep), bide.ErrTotalTimeout)
		s.expectTimes(t, 9*sec, 0, 6*sec, 9*sec)
	})
	runInBubble(t, "last chance respects RetryAfter", func(t *testing.T) {
		s := recordAttempts(func(context.Context, int) error { return bide.RetryAfter(errBoom, time.Minute) })
		expectMatches(t, bide.Do(t.Context(), bide.Policy{TotalTimeout: 10 * sec, LastChance: sec}, s.runStep), bide.ErrTotalTimeout)
		s.expectTimes(t, 0, 0)
	})
	runInBubble(t, "the longest timeouts", func(t *testing.T) {
		p := newConstantPolicy(sec, 2)
		p.Timeout, p.TotalTimeout = 1<<63-1, 1<<63-1
		s := failAfter(sec)
		expectMatches(t, bide.Do(t.Context(), p, s.runStep), errBoom, backoff.ErrMaxAttempts)
		s.expectTimes(t, 3*sec, 0, 2*sec)
	})
}

func TestTimeoutKeepsThePreviousError(t *testing.T) {
	for name, run := range loopEntryPoints {
		for limit, p := range map[string]bide.Policy{
			"TotalTimeout": {Backoff: backoff.Constant(sec), TotalTimeout: 2500 * ms},
			"Timeout":      {Backoff: backoff.Constant(sec).MaxAttempts(4), Timeout: 100 * ms},
			"context":      {Backoff: backoff.Constant(sec)},
		} {
			runInBubble(t, name+", "+limit, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				err := run(ctx, p, func(ctx context.Context) error {
					if bide.GetAttemptNumber(ctx) <= 2 {
						return errBoom
					}
					return sleepOrCancel(ctx, time.Hour, nil)
				})
				if expectMatches(t, err, errBoom, context.DeadlineExceeded); !strings.Contains(fmt.Sprint(err), "boom") || !os.IsTimeout(err) {
					t.Errorf("%v does not show the error, or is no timeout", err)
				}
			})
		}
	}
	runInBubble(t, "a completed attempt replaces it", func(t *testing.T) {
		s := recordAttempts(func(_ context.Context, n int) error { return []error{errBoom, io.EOF}[n-1] })
		if err := bide.Do(t.Context(), newConstantPolicy(sec, 2), s.runStep); errors.Is(err, errBoom) || !errors.Is(err, io.EOF) {
			t.Errorf("got %v", err)
		}
	})
}

// A socket and a context with the same deadline race on the real clock.
func TestSocketDeadlineMatchesErrTimeout(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	p := newConstantPolicy(0, 1)
	p.Timeout = ms
	for range 200 {
		err := bide.Do(t.Context(), p, func(ctx context.Context) error {
			deadline, _ := ctx.Deadline()
			if err := conn.SetReadDeadline(deadline); err != nil {
				return err
			}
			_, err := conn.Read(make([]byte, 1))
			return err
		})
		expectMatches(t, err, bide.ErrTimeout, os.ErrDeadlineExceeded)
	}
}

func TestIdleTimeout(t *testing.T) {
	// sendHeartbeats makes progress each second for a while, and then stalls.
	sendHeartbeats := func(count int) func(context.Context) error {
		return func(ctx context.Context) error {
			for range count {
				if err := sleepOrCancel(ctx, sec, nil); err != nil {
					return err
				}
				bide.RecordHeartbeat(ctx)
			}
			<-ctx.Done()
			return ctx.Err()
		}
	}
	for name, run := range loopEntryPoints {
		for _, c := range []struct {
			name     string
			timeout  time.Duration
			cause    error
			expected time.Duration
		}{{"alone", 0, bide.ErrIdleTimeout, 12 * sec}, {"before Timeout", time.Minute, bide.ErrIdleTimeout, 12 * sec}, {"after Timeout", 5500 * ms, bide.ErrTimeout, 5500 * ms}} {
			runInBubble(t, name+", "+c.name, func(t *testing.T) {
				p, start := newConstantPolicy(0, 1), time.Now()
				p.IdleTimeout, p.Timeout = 2*sec, c.timeout
				err := run(t.Context(), p, sendHeartbeats(10))
				if expectMatches(t, err, c.cause, context.DeadlineExceeded); time.Since(start) != c.expected || errors.Is(err, context.Canceled) {
					t.Errorf("got %v after %v, expected %v", err, time.Since(start), c.expected)
				}
			})
		}
	}
	runInBubble(t, "a heartbeat reaches the outer loops", func(t *testing.T) {
		outer, inner, start := newConstantPolicy(0, 1), newConstantPolicy(0, 1), time.Now()
		outer.IdleTimeout, inner.IdleTimeout = 2*sec, time.Hour
		err := bide.Do(t.Context(), outer, func(ctx context.Context) error { return bide.Do(ctx, inner, sendHeartbeats(10)) })
		if expectMatches(t, err, bide.ErrIdleTimeout); time.Since(start) != 12*sec {
			t.Errorf("ended after %v", time.Since(start))
		}
	})
	runInBubble(t, "it stops when Hold succeeds", func(t *testing.T) {
		held, release, _ := bide.Hold(t.Context(), bide.Policy{IdleTimeout: sec}, func(ctx context.Context) (context.Context, error) { return ctx, nil })
		defer release()
		if time.Sleep(time.Hour); held.Err() != nil {
			t.Error(held.Err())
		}
	})
	for _, timeout := range []error{bide.ErrTimeout, bide.ErrIdleTimeout, bide.ErrTotalTimeout} {
		if !os.IsTimeout(timeout) || errors.Is(timeout, bide.ErrTimeout) != (timeout == bide.ErrTimeout) { //nolint:errorlint // the sentinels themselves
			t.Errorf("%v is no timeout, or matches another", timeout)
		}
	}
}
