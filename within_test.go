package bide_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bide/bide"
)

// ignoreContext records attempts that ignore their context, and succeed after d.
func ignoreContext(d time.Duration) *attemptRecorder {
	return recordAttempts(func(context.Context, int) error { time.Sleep(d); return nil })
}

func TestWithin(t *testing.T) {
	runInBubble(t, "in time", func(t *testing.T) {
		var late cleanupRecorder
		if v, err := bide.Within(t.Context(), 2*sec, ignoreContext(sec).getValue, late.newOption()); v != 1 || err != nil {
			t.Errorf("got %v, %v", v, err)
		}
		if v, err := bide.Within(t.Context(), 2*sec, failAfter(sec).getValue, late.newOption()); v != 0 || !errors.Is(err, errBoom) {
			t.Errorf("got %v, %v", v, err)
		}
		late.expectValues(t)
	})
	runInBubble(t, "late", func(t *testing.T) {
		var late cleanupRecorder
		s := ignoreContext(time.Minute)
		_, err := bide.Within(t.Context(), sec, s.getValue, late.newOption())
		expectMatches(t, err, bide.ErrTimeout, context.DeadlineExceeded)
		s.expectTimes(t, sec, 0)
		late.expectValues(t, 1)
	})
	runInBubble(t, "cancelled", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(sec, cancel)
		s := ignoreContext(time.Minute)
		for range 2 {
			_, err := bide.Within(ctx, time.Hour, s.getValue)
			expectMatches(t, err, context.Canceled)
		}
		_, err := bide.Within(t.Context(), 0, s.getValue)
		expectMatches(t, err, bide.ErrTimeout)
		s.expectTimes(t, sec, 0)
		time.Sleep(time.Hour)
	})
	runInBubble(t, "a tie has exactly one owner", func(t *testing.T) {
		for range 500 {
			var late cleanupRecorder
			if _, err := bide.Within(t.Context(), sec, ignoreContext(sec).getValue, late.newOption()); err == nil {
				late.expectValues(t)
			} else {
				late.expectValues(t, 1)
			}
		}
	})
	runInBubble(t, "Abandon", func(t *testing.T) {
		p := newConstantPolicy(sec, 3)
		p.Timeout, p.Abandon = 3*sec, true
		s := ignoreContext(time.Minute)
		expectMatches(t, bide.Do(t.Context(), p, s.runStep), bide.ErrTimeout)
		s.expectTimes(t, 11*sec, 0, 4*sec, 8*sec)
		time.Sleep(time.Hour)
	})
}

func raisePanic(context.Context) (int, error) { panic(errBoom) }

// asyncEntryPoints lists the ways to run a function on another goroutine and wait for it.
var asyncEntryPoints = map[string]func(context.Context, func(context.Context) (int, error)){
	"Within": func(ctx context.Context, fn func(context.Context) (int, error)) { _, _ = bide.Within(ctx, sec, fn) },
	"Abandon": func(ctx context.Context, fn func(context.Context) (int, error)) {
		_, _ = bide.Get(ctx, bide.Policy{Abandon: true}, fn)
	},
	"Hedge": func(ctx context.Context, fn func(context.Context) (int, error)) {
		_, _, _ = bide.Hedge(ctx, bide.Policy{}, fn)
	},
	"Hedge and Abandon": func(ctx context.Context, fn func(context.Context) (int, error)) {
		_, _, _ = bide.Hedge(ctx, bide.Policy{Timeout: sec, Abandon: true}, fn)
	},
}

func TestPanicReachesTheCaller(t *testing.T) {
	for name, run := range asyncEntryPoints {
		runInBubble(t, name, func(t *testing.T) {
			defer func() {
				e, ok := recover().(*bide.PanicError)
				if !ok || e.Value != any(errBoom) || !errors.Is(e, errBoom) || !bytes.Contains(e.Stack, []byte("raisePanic")) {
					t.Errorf("recovered %v", e)
				}
			}()
			run(t.Context(), raisePanic)
		})
		runInBubble(t, name+", Goexit", func(t *testing.T) {
			go func() {
				run(t.Context(), func(context.Context) (int, error) { runtime.Goexit(); return 0, nil })
				t.Error("the caller went on")
			}()
			synctest.Wait()
		})
	}
}

func TestLatePanicEndsTheProgram(t *testing.T) {
	const variable = "BIDE_TEST_LATE_PANIC"
	if run := asyncEntryPoints[os.Getenv(variable)]; run != nil {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), ms)
			defer cancel()
			run(ctx, func(ctx context.Context) (int, error) { time.Sleep(time.Minute); return raisePanic(ctx) })
			time.Sleep(time.Hour)
		})
		return
	}
	for name := range asyncEntryPoints {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), variable+"="+name)
		if out, err := cmd.CombinedOutput(); err == nil || !bytes.Contains(out, []byte("panic: boom")) || !bytes.Contains(out, []byte("raisePanic")) {
			t.Errorf("%s: %v: %s", name, err, out)
		}
	}
}

func TestFuture(t *testing.T) {
	runInBubble(t, "read many times", func(t *testing.T) {
		s := recordAttempts(func(_ context.Context, n int) error { return []error{errBoom, nil}[n-1] })
		f := bide.Go(t.Context(), newConstantPolicy(time.Minute, 2), s.getValue)
		shortCtx, cancel := context.WithTimeout(t.Context(), sec)
		defer cancel()
		_, err := f.Wait(shortCtx)
		expectMatches(t, err, context.DeadlineExceeded)
		<-f.Done()
		f.Cancel()
		for range 20 {
			if v, err := f.Wait(shortCtx); v != 2 || err != nil {
				t.Fatalf("got %v, %v", v, err)
			}
		}
		s.expectTimes(t, time.Minute, 0, time.Minute)
	})
	runInBubble(t, "cancel", func(t *testing.T) {
		s := failAfter(0)
		f := bide.Go(t.Context(), newConstantPolicy(time.Minute, 2), s.getValue)
		time.AfterFunc(sec, f.Cancel)
		_, err := f.Wait(t.Context())
		expectMatches(t, err, errBoom, context.Canceled)
		s.expectTimes(t, sec, 0)
	})
	runInBubble(t, "Goexit", func(t *testing.T) {
		f := bide.Go(t.Context(), bide.Policy{}, func(context.Context) (int, error) { runtime.Goexit(); return 0, nil })
		if _, err := f.Wait(t.Context()); err == nil {
			t.Error("no error")
		}
	})
}
