package bide_test

import (
	"bytes"
	"context"
	"testing"

	"github.com/bide/bide"
)

func panicAtDepth(depth int) {
	if depth == 0 {
		panic(errBoom)
	}
	panicAtDepth(depth - 1)
}

func TestCapturedStackIsComplete(t *testing.T) {
	for _, depth := range []int{0, 1000} {
		var stack []byte
		bide.CapturePanic(func() { panicAtDepth(depth) }, func(err *bide.PanicError) { stack = err.Stack })
		if !bytes.Contains(stack, []byte("panicAtDepth")) || !bytes.Contains(stack, []byte("created by testing.")) {
			t.Errorf("depth %d: got %s", depth, stack)
		}
	}
}

func TestPanicInAHookDiscardsTheResult(t *testing.T) {
	for name, c := range map[string]struct {
		policy bide.Policy
		err    error
	}{
		"RetryIf": {bide.Policy{RetryIf: func(error) bool { panic(errBoom) }}, errBoom},
		"OnRetry": {bide.Policy{OnRetry: func(context.Context, bide.Retry) { panic(errBoom) }}, errBoom},
		"OnDone":  {bide.Policy{OnDone: func(context.Context, bide.Outcome) { panic(errBoom) }}, nil},
	} {
		for entryName, run := range map[string]func(context.Context, bide.Policy, func(context.Context) (int, error), ...bide.Option[int]) (int, func(), error){
			"Hold": bide.Hold[int], "Hedge": bide.Hedge[int],
		} {
			runInBubble(t, entryName+"/"+name, func(t *testing.T) {
				var cleaned cleanupRecorder
				var attemptCtx context.Context
				var panicErr error
				bide.CapturePanic(func() {
					_, _, _ = run(t.Context(), c.policy, func(ctx context.Context) (int, error) {
						attemptCtx = ctx
						return 7, c.err
					}, bide.KeepLast[int](), cleaned.newOption())
				}, func(err *bide.PanicError) { panicErr = err })
				expectMatches(t, panicErr, errBoom)
				expectMatches(t, attemptCtx.Err(), context.Canceled)
				cleaned.expectValues(t, 7)
			})
		}
	}
}
