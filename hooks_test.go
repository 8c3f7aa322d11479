package bide_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bide/bide"
)

func TestLogRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		p := newConstantPolicy(sec, 2)
		p.OnRetry = bide.LogRetries(slog.New(slog.NewTextHandler(&log, nil)))
		_ = bide.Do(t.Context(), p, func(context.Context) error { return errors.New("two\nlines") })
		if expected := `level=WARN msg=retrying attempt=1 error="two\nlines" pause=1s elapsed=0s` + "\n"; !strings.HasSuffix(log.String(), expected) {
			t.Errorf("logged %q", &log)
		}
	})
}

func TestOnDone(t *testing.T) {
	for name, run := range loopEntryPoints {
		for _, c := range []struct {
			name     string
			policy   bide.Policy
			step     func(context.Context) error
			attempts int
			elapsed  time.Duration
		}{
			{"success", newConstantPolicy(sec, 3), failBeforeSuccess(1), 2, sec},
			{"failure", newConstantPolicy(sec, 3), failBeforeSuccess(9), 3, 2 * sec},
			{"no attempt", newConstantPolicy(sec, 0), nil, 0, 0},
			{"bad Policy", bide.Policy{Timeout: -1}, nil, 0, 0},
		} {
			runInBubble(t, name+", "+c.name, func(t *testing.T) {
				var outcomes []bide.Outcome
				c.policy.OnDone = func(_ context.Context, o bide.Outcome) { outcomes = append(outcomes, o) }
				err := run(t.Context(), c.policy, c.step)
				if !slices.Equal(outcomes, []bide.Outcome{{Attempts: c.attempts, Elapsed: c.elapsed, Err: err}}) {
					t.Errorf("got %v for the error %v", outcomes, err)
				}
			})
		}
		runInBubble(t, name+", panic", func(t *testing.T) {
			var outcomes []bide.Outcome
			defer func() {
				if recover() == nil || len(outcomes) != 1 || outcomes[0].Err == nil {
					t.Errorf("no panic, or the outcomes %v", outcomes)
				}
			}()
			p := bide.Policy{OnDone: func(_ context.Context, o bide.Outcome) { outcomes = append(outcomes, o) }}
			_ = run(t.Context(), p, func(context.Context) error { panic(errBoom) })
		})
	}
}

func TestBeforeAttempt(t *testing.T) {
	waitForContext := func(ctx context.Context) error {
		if bide.GetAttemptNumber(ctx) == 1 {
			return nil
		}
		return sleepOrCancel(ctx, time.Hour, nil)
	}
	for name, run := range loopEntryPoints {
		runInBubble(t, name+": it is outside Timeout, and its error ends the loop", func(t *testing.T) {
			p, s := newConstantPolicy(sec, 5), failAfter(0)
			p.Timeout = sec
			p.BeforeAttempt = func(ctx context.Context) error {
				return sleepOrCancel(ctx, time.Minute, []error{nil, nil, io.EOF}[bide.GetAttemptNumber(ctx)-1])
			}
			e, _ := errors.AsType[*bide.Error](run(t.Context(), p, s.runStep))
			s.expectTimes(t, 182*sec, 60*sec, 121*sec)
			if e.Attempts != 2 || !errors.Is(e.Reason, io.EOF) || !errors.Is(e.Last, errBoom) {
				t.Errorf("got %v", e)
			}
		})
		for _, reason := range []error{bide.ErrTotalTimeout, bide.ErrMaxRetryDuration, bide.ErrRetriesStopped, context.Canceled} {
			runInBubble(t, name+": "+reason.Error(), func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				p, s := newConstantPolicy(sec, 5), failAfter(0)
				p.BeforeAttempt = waitForContext
				switch {
				case errors.Is(reason, bide.ErrTotalTimeout):
					p.TotalTimeout = 5 * sec
				case errors.Is(reason, bide.ErrMaxRetryDuration):
					p.MaxRetryDuration = 5 * sec
				case errors.Is(reason, bide.ErrRetriesStopped):
					p.StopRetries = closeAfter(5 * sec)
				default:
					time.AfterFunc(5*sec, cancel)
				}
				expectMatches(t, run(ctx, p, s.runStep), reason, errBoom)
				s.expectTimes(t, 5*sec, 0)
			})
		}
	}
}

func TestAddHooks(t *testing.T) {
	var calls []string
	newHooks := func(name string, err error) bide.Hooks {
		return bide.Hooks{
			BeforeAttempt: func(ctx context.Context) error {
				calls = append(calls, "before "+name)
				return []error{nil, err}[bide.GetAttemptNumber(ctx)-1]
			},
			OnRetry: func(context.Context, bide.Retry) { calls = append(calls, "retry "+name) },
			OnDone:  func(context.Context, bide.Outcome) { calls = append(calls, "done "+name) },
		}
	}
	p := newConstantPolicy(0, 2).AddHooks(newHooks("a", io.EOF)).AddHooks(bide.Hooks{}).AddHooks(newHooks("b", nil))
	expectMatches(t, bide.Do(t.Context(), p, failBeforeSuccess(1)), io.EOF)
	if expected := []string{"before a", "before b", "retry a", "retry b", "before a", "done a", "done b"}; !slices.Equal(calls, expected) {
		t.Errorf("got %q, expected %q", calls, expected)
	}
}
