package bide_test

import (
	"context"
	"errors"
	"flag"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

const (
	ms  = time.Millisecond
	sec = time.Second
)

var errBoom = errors.New("boom")

func TestMain(m *testing.M) {
	// A default, which -rapid.seed on the command line overrides.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// runInBubble runs a subtest in virtual time. It fails if a goroutine outlives it.
func runInBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// newConstantPolicy returns a policy with a constant pause.
func newConstantPolicy(pause time.Duration, attempts int) bide.Policy {
	return bide.Policy{Backoff: backoff.Constant(pause).MaxAttempts(attempts)}
}

// An attemptRecorder stands for a function, and records when each attempt started.
type attemptRecorder struct {
	mu      sync.Mutex
	created time.Time
	starts  []time.Duration
	step    func(ctx context.Context, attempt int) error
}

func recordAttempts(step func(ctx context.Context, attempt int) error) *attemptRecorder {
	return &attemptRecorder{created: time.Now(), step: step}
}

// failAfter records attempts that take d, or until their context ends, and fail.
func failAfter(d time.Duration) *attemptRecorder {
	return recordAttempts(func(ctx context.Context, _ int) error { return sleepOrCancel(ctx, d, errBoom) })
}

func (s *attemptRecorder) getValue(ctx context.Context) (int, error) {
	s.mu.Lock()
	s.starts = append(s.starts, time.Since(s.created))
	attempt := len(s.starts)
	s.mu.Unlock()
	return attempt, s.step(ctx, attempt)
}

func (s *attemptRecorder) runStep(ctx context.Context) error {
	_, err := s.getValue(ctx)
	return err
}

// expectTimes compares the starts of the attempts, and the time now.
func (s *attemptRecorder) expectTimes(t *testing.T, now time.Duration, starts ...time.Duration) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if got := time.Since(s.created); got != now || !slices.Equal(s.starts, starts) {
		t.Errorf("attempts at %v, returned at %v; expected %v and %v", s.starts, got, starts, now)
	}
}

func sleepOrCancel(ctx context.Context, d time.Duration, then error) error {
	select {
	case <-time.After(d):
		return then
	case <-ctx.Done():
		return ctx.Err()
	}
}

func expectMatches(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Errorf("%v does not match %v", err, target)
		}
	}
}

// A cleanupRecorder collects what is cleaned up.
type cleanupRecorder struct {
	mu     sync.Mutex
	values []int
}

func (b *cleanupRecorder) newOption() bide.Option[int] {
	return bide.Cleanup(func(v int) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.values = append(b.values, v)
	})
}

// expectValues lets abandoned attempts finish, and compares what was cleaned up.
func (b *cleanupRecorder) expectValues(t *testing.T, expected ...int) {
	t.Helper()
	time.Sleep(time.Hour)
	b.mu.Lock()
	defer b.mu.Unlock()
	if slices.Sort(b.values); !slices.Equal(b.values, expected) {
		t.Errorf("cleaned up %v, expected %v", b.values, expected)
	}
}

// failBeforeSuccess returns a function that fails n times before each success.
func failBeforeSuccess(n int) func(context.Context) error {
	calls := 0
	return func(context.Context) error {
		if calls++; calls <= n {
			return errBoom
		}
		calls = 0
		return nil
	}
}

func returnValue(context.Context) (int, error) { return 42, nil }

// loopEntryPoints lists the ways to run a function under a Policy.
var loopEntryPoints = map[string]func(context.Context, bide.Policy, func(context.Context) error) error{
	"Do": bide.Do,
	"Abandon": func(ctx context.Context, p bide.Policy, fn func(context.Context) error) error {
		p.Abandon = true
		return bide.Do(ctx, p, fn)
	},
	"Hold": func(ctx context.Context, p bide.Policy, fn func(context.Context) error) error {
		_, release, err := bide.Hold(ctx, p, func(ctx context.Context) (int, error) { return 0, fn(ctx) })
		release()
		return err
	},
	"Hedge": func(ctx context.Context, p bide.Policy, fn func(context.Context) error) error {
		_, release, err := bide.Hedge(ctx, p, func(ctx context.Context) (int, error) { return 0, fn(ctx) })
		release()
		return err
	},
}
