package bide_test

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/bide/bide"
)

// TestBudgetFollowsA6 compares a Budget with the proposal's rules, in integers.
func TestBudgetFollowsA6(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size, ratio := rapid.IntRange(1, 12).Draw(t, "tokens"), rapid.IntRange(1, 2500).Draw(t, "thousandths")
		p := newConstantPolicy(0, 2)
		p.Budget, _ = bide.NewBudget(size, float64(ratio)/1000)
		tokens := size * 1000
		for range 200 {
			result := rapid.SampledFrom([]error{nil, errBoom, bide.Permanent(errBoom)}).Draw(t, "result")
			attempts := 0
			err := bide.Do(t.Context(), p, func(context.Context) error { attempts++; return result })

			expected, throttled := 1, false
			if result == nil {
				tokens = min(tokens+ratio, size*1000)
			} else if errors.Unwrap(result) == nil {
				tokens = max(tokens-1000, 0)
				if throttled = tokens <= size*500; !throttled {
					expected, tokens = 2, max(tokens-1000, 0)
				}
			}
			if attempts != expected || errors.Is(err, bide.ErrBudget) != throttled {
				t.Fatalf("%d attempts and %v, with %d thousandths left", attempts, err, tokens)
			}
		}
	})
}

func TestBudgetHoldsTheLoad(t *testing.T) {
	const calls = 1000
	measureLoad := func(t *testing.T, p bide.Policy, result error) float64 {
		var attempts atomic.Int64
		var wg sync.WaitGroup
		for range calls {
			wg.Go(func() { _ = bide.Do(t.Context(), p, func(context.Context) error { attempts.Add(1); return result }) })
			time.Sleep(10 * ms)
		}
		wg.Wait()
		return float64(attempts.Load()) / calls
	}
	synctest.Test(t, func(t *testing.T) {
		p := bide.Policy{Budget: new(bide.Budget)}
		without, with := measureLoad(t, bide.Policy{}, errBoom), measureLoad(t, p, errBoom)
		t.Logf("load %v× without a budget, %v× with one", without, with)
		if without != 5 || with >= 1.1 || with <= 1 {
			t.Fail()
		}
		measureLoad(t, p, nil)
		if err := bide.Do(t.Context(), p, failBeforeSuccess(2)); err != nil {
			t.Errorf("retries did not come back: %v", err)
		}
	})
}

func TestCancellationCostsNoBudget(t *testing.T) {
	p := newConstantPolicy(0, 2)
	p.Budget = new(bide.Budget)
	for range 20 {
		ctx, cancel := context.WithCancel(t.Context())
		_ = bide.Do(ctx, p, func(context.Context) error { cancel(); return ctx.Err() })
	}
	if err := bide.Do(t.Context(), p, failBeforeSuccess(1)); err != nil {
		t.Error(err)
	}
}

func TestBadBudget(t *testing.T) {
	for tokens, ratio := range map[int]float64{0: 0.1, 1001: 0.1, 1: 0, 2: 0.0009, 3: math.NaN()} {
		if _, err := bide.NewBudget(tokens, ratio); err == nil {
			t.Errorf("NewBudget(%v, %v) was accepted", tokens, ratio)
		}
	}
}

func TestBudgetRefillsWithTime(t *testing.T) {
	runInBubble(t, "after an idle day", func(t *testing.T) {
		p := bide.Policy{Budget: new(bide.Budget)}
		for range 6 {
			_ = bide.Do(t.Context(), p, failAfter(0).runStep)
		}
		emptyTokens := p.Budget.GetTokens()
		time.Sleep(24 * time.Hour)
		if fullTokens := p.Budget.GetTokens(); emptyTokens != 0 || fullTokens != 10 {
			t.Errorf("%v tokens, and then %v", emptyTokens, fullTokens)
		}
		if err := bide.Do(t.Context(), p, failBeforeSuccess(1)); err != nil {
			t.Error(err)
		}
	})
	for _, interval := range []time.Duration{sec, 10 * sec, time.Minute} {
		runInBubble(t, "a failing call every "+interval.String(), func(t *testing.T) {
			p, s := newConstantPolicy(0, 5), failAfter(0)
			p.Budget = new(bide.Budget)
			for range 1000 {
				_ = bide.Do(t.Context(), p, s.runStep)
				time.Sleep(interval)
			}
			if len(s.starts) > 1010 {
				t.Errorf("%d attempts for 1000 calls", len(s.starts))
			}
		})
	}
}
