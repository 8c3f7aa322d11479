package bide_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

func BenchmarkDo(b *testing.B) {
	type key int
	deep := b.Context()
	for i := range 100 {
		deep = context.WithValue(deep, key(i), i)
	}
	now := backoff.Constant(0).MaxAttempts(5)
	for _, c := range []struct {
		name     string
		ctx      context.Context
		policy   bide.Policy
		failures int
	}{
		{"success", b.Context(), bide.Policy{}, 0},
		{"failures", b.Context(), bide.Policy{Backoff: now}, 3},
		{"timeout", b.Context(), bide.Policy{Timeout: time.Second}, 0},
		{"total-failures", b.Context(), bide.Policy{Backoff: now, TotalTimeout: time.Second}, 3},
		{"abandon", b.Context(), bide.Policy{Timeout: time.Second, Abandon: true}, 0},
		{"hook-success", b.Context(), bide.Policy{OnRetry: func(context.Context, bide.Retry) {}}, 0},
		{"slog-failures", b.Context(), bide.Policy{Backoff: now, OnRetry: bide.LogRetries(slog.New(slog.DiscardHandler))}, 3},
		{"deep-context-success", deep, bide.Policy{}, 0},
		{"deep-context-failures", deep, bide.Policy{Backoff: now}, 3},
	} {
		b.Run(c.name, func(b *testing.B) {
			fn := failBeforeSuccess(c.failures)
			for b.Loop() {
				_ = bide.Do(c.ctx, c.policy, fn)
			}
		})
	}
}

func BenchmarkDoParallel(b *testing.B) {
	policy := bide.Policy{Budget: new(bide.Budget)}
	b.RunParallel(func(pb *testing.PB) {
		for ctx, fn := b.Context(), failBeforeSuccess(0); pb.Next(); {
			_ = bide.Do(ctx, policy, fn)
		}
	})
}

func BenchmarkGet(b *testing.B) {
	ctx := b.Context()
	b.Run("int", func(b *testing.B) {
		for b.Loop() {
			_, _ = bide.Get(ctx, bide.Policy{}, returnValue)
		}
	})
	large := func(context.Context) (v [4096]byte, err error) { return v, nil }
	b.Run("4KiB", func(b *testing.B) {
		for b.Loop() {
			_, _ = bide.Get(ctx, bide.Policy{}, large)
		}
	})
	b.Run("4KiB-called-directly", func(b *testing.B) {
		for b.Loop() {
			_, _ = large(ctx)
		}
	})
}

func BenchmarkHold(b *testing.B) {
	for ctx := b.Context(); b.Loop(); {
		_, release, _ := bide.Hold(ctx, bide.Policy{Timeout: time.Second}, returnValue)
		release()
	}
}

func BenchmarkWithin(b *testing.B) {
	for ctx := b.Context(); b.Loop(); {
		_, _ = bide.Within(ctx, time.Second, returnValue)
	}
}

func BenchmarkGo(b *testing.B) {
	for ctx := b.Context(); b.Loop(); {
		_, _ = bide.Go(ctx, bide.Policy{}, returnValue).Wait(ctx)
	}
}

func BenchmarkHedge(b *testing.B) {
	for ctx := b.Context(); b.Loop(); {
		_, release, _ := bide.Hedge(ctx, bide.Policy{}, returnValue)
		release()
	}
}
