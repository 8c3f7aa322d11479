package bide_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

func TestHold(t *testing.T) {
	timed := bide.Policy{Backoff: backoff.Constant(sec).MaxAttempts(3), Timeout: sec, TotalTimeout: time.Minute}

	for name, abandon := range map[string]bool{"inline": false, "abandonable": true} {
		p := timed
		p.Abandon = abandon
		runInBubble(t, "timeouts stop at success, "+name, func(t *testing.T) {
			held, release, err := bide.Hold(t.Context(), p, func(ctx context.Context) (context.Context, error) { return ctx, nil })
			time.Sleep(time.Hour)
			if err != nil || held.Err() != nil {
				t.Fatalf("got %v, and the context says %v", err, held.Err())
			}
			release()
			release()
			expectMatches(t, held.Err(), context.Canceled)
		})
		runInBubble(t, "a late success is cleaned up and retried, "+name, func(t *testing.T) {
			var late cleanupRecorder
			s := recordAttempts(func(_ context.Context, n int) error {
				time.Sleep(time.Duration(2-n) * 1500 * ms)
				return nil
			})
			v, release, err := bide.Hold(t.Context(), p, s.getValue, late.newOption(), bide.KeepLast[int]())
			defer release()
			if v != 2 || err != nil {
				t.Errorf("got %v, %v", v, err)
			}
			late.expectValues(t, 1)
		})
	}
	runInBubble(t, "a timeout looks like any other", func(t *testing.T) {
		s := recordAttempts(func(ctx context.Context, _ int) error {
			<-ctx.Done()
			expectMatches(t, ctx.Err(), context.DeadlineExceeded)
			return ctx.Err()
		})
		v, release, err := bide.Hold(t.Context(), timed, s.getValue)
		release()
		expectMatches(t, err, bide.ErrTimeout)
		s.expectTimes(t, 5*sec, 0, 2*sec, 4*sec)
		if v != 0 {
			t.Errorf("got %v", v)
		}
	})
	for name, hold := range map[string]func(context.Context, bide.Policy, func(context.Context) (int, error), ...bide.Option[int]) (int, func(), error){
		"Hold": bide.Hold[int], "Hedge": bide.Hedge[int],
	} {
		runInBubble(t, name+": derived contexts see a timeout too", func(t *testing.T) {
			s := recordAttempts(func(ctx context.Context, _ int) error {
				type key struct{}
				ctx, cancel := context.WithTimeout(context.WithValue(ctx, key{}, 1), time.Hour)
				defer cancel()
				<-ctx.Done()
				expectMatches(t, context.Cause(ctx), bide.ErrTimeout)
				return ctx.Err()
			})
			if _, _, err := hold(t.Context(), timed, s.getValue); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
		})
		runInBubble(t, name+": release works without a timeout", func(t *testing.T) {
			var held context.Context
			_, release, _ := hold(t.Context(), bide.Policy{}, func(ctx context.Context) (int, error) { held = ctx; return 1, nil })
			release()
			expectMatches(t, held.Err(), context.Canceled)
		})
		runInBubble(t, name+": the caller's context ends a held one", func(t *testing.T) {
			ctx, cancel := context.WithCancelCause(t.Context())
			var held context.Context
			_, _, _ = hold(ctx, timed, func(ctx context.Context) (int, error) { held = ctx; return 1, nil })
			cancel(errBoom)
			<-held.Done()
			expectMatches(t, errors.Join(held.Err(), context.Cause(held)), context.Canceled, errBoom)
		})
	}
	runInBubble(t, "a panic ends the context", func(t *testing.T) {
		var held context.Context
		defer func() {
			if recover() == nil || held.Err() == nil {
				t.Error("no panic, or the context is alive")
			}
		}()
		_, _, _ = bide.Hold(t.Context(), timed, func(ctx context.Context) (int, error) { held = ctx; panic(errBoom) })
	})
	runInBubble(t, "KeepLast", func(t *testing.T) {
		var discarded []context.Context
		last, release, err := bide.Hold(t.Context(), timed,
			func(ctx context.Context) (context.Context, error) { return ctx, errBoom },
			bide.KeepLast[context.Context](),
			bide.Cleanup(func(ctx context.Context) {
				if discarded = append(discarded, ctx); ctx.Err() != nil {
					t.Error("the context ended before the clean-up")
				}
			}))
		time.Sleep(time.Hour)
		expectMatches(t, err, errBoom)
		if len(discarded) != 2 || discarded[1].Err() == nil || last.Err() != nil {
			t.Errorf("discarded %v, and kept %v", discarded, last)
		}
		release()
		expectMatches(t, last.Err(), context.Canceled)
	})
	runInBubble(t, "KeepLast returns nothing that it cleaned up", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(500*ms, cancel)
		var discarded cleanupRecorder
		v, _, err := bide.Hold(ctx, timed, failAfter(0).getValue, bide.KeepLast[int](), discarded.newOption())
		if expectMatches(t, err, errBoom, context.Canceled); v != 0 {
			t.Errorf("got %v", v)
		}
		discarded.expectValues(t, 1)
	})
}
