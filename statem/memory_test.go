package statem_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"go.uber.org/goleak"

	"github.com/bide/bide/internal/soak"
	"github.com/bide/bide/statem"
)

func TestIdleMachineIsSmallAndHasNoGoroutine(t *testing.T) {
	type turn = statem.Turn[int, int, any]
	s := &statem.Spec[int, int, any]{
		Init:   func(t *turn) statem.Next[int] { t.SetStateTimeout(time.Hour, nil); return t.Keep() },
		Handle: func(t *turn, _ any) statem.Next[int] { return t.Keep() },
	}
	machines := make([]*statem.Machine[int, int, any], 20_000)
	before := soak.Measure().Heap
	for i := range machines {
		machines[i], _ = s.Start(0, 0)
	}
	if size := (soak.Measure().Heap - before) / len(machines); size > 1024 {
		t.Errorf("an idle machine with a timer takes %d bytes, expected at most 1024", size)
	}
	for _, m := range machines {
		requireNoError(t, m.Cast(nil))
	}
	goleak.VerifyNone(t, goleak.IgnoreAnyFunction("testing.(*M).Run"))
	for _, m := range machines {
		requireNoError(t, m.Stop(t.Context()))
	}
}

func TestFinishedEventsAreNotKept(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		var events []weak.Pointer[request]
		event := func(run func(*turn, *request) next) *request {
			a := &request{run: run}
			events = append(events, weak.Make(a))
			return a
		}
		h.cast(event(nil))
		h.startCall(t.Context(), event(func(t *turn, a *request) next {
			t.Insert(event(nil))
			t.SetEventTimeout(time.Hour, event(nil))
			t.SetStateTimeout(time.Hour, event(nil))
			t.SetNamedTimeout("x", ms, command(func(t *turn) next { a.Reply(0); return t.Goto("up") }))
			return t.Keep()
		}))
		h.startCall(t.Context(), event(func(t *turn, a *request) next {
			if t.State() == "idle" {
				return t.Keep().Postpone()
			}
			a.Reply(0)
			return t.Keep()
		}))
		advanceTime(time.Second)
		runtime.GC()
		for i, e := range events {
			if e.Value() != nil {
				t.Errorf("event %d is still reachable", i)
			}
		}
	})
}

func TestRefusedCastsRetainNothing(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		h.run(func(t *turn) next { t.SetStateTimeout(time.Second, "timeout"); return t.Keep() })
		defer h.blockHandler()()
		advanceTime(time.Minute)
		before, refusedCount := soak.Measure().Heap, 0
		for range 100_000 {
			if h.Cast(nil) != nil {
				refusedCount++
			}
		}
		assertEqual(t, "refused casts", refusedCount, 100_000-10)
		if growth := soak.Measure().Heap - before; growth > 100_000 {
			t.Errorf("the heap grew by %d bytes", growth)
		}
	}, func(s *spec) { s.MaxMailbox = 10 })
}

// The handler is blocked throughout, so the callers alone must free their calls.
func TestCancelledCallsAreFreedAtOnce(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		ctx, cancel := context.WithCancel(t.Context())
		calls := map[string]weak.Pointer[request]{}
		startCall := func(name string, run func(*turn, *request) next) {
			call := &request{run: run}
			calls[name] = weak.Make(call)
			h.startCall(ctx, call)
		}
		live := h.startCall(t.Context(), &request{run: postponeCall})
		startCall("postponed", postponeCall)
		startCall("open", leaveCallOpen)
		release := h.blockHandler()
		startCall("queued", nil)
		assertEqual(t, "status", h.GetStatus(), status{State: "idle", MailboxLength: 1, BacklogLength: 2})
		cancel()
		synctest.Wait()
		assertEqual(t, "status", h.GetStatus(), status{State: "idle", BacklogLength: 1})
		runtime.GC()
		for name, call := range calls {
			if call.Value() != nil {
				t.Errorf("the %s call is still reachable", name)
			}
		}
		h.StopNow(nil)
		release()
		assertErrorIs(t, <-live, statem.ErrStopped)
	})
}

func TestFinishedStateTasksAreNotKept(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		before := soak.Measure().Heap
		for range 5000 {
			h.run(func(t *turn) next {
				t.StartStateTask(func(context.Context, func(any) error) {})
				return t.Keep()
			})
		}
		if growth := soak.Measure().Heap - before; growth > 100_000 {
			t.Errorf("the heap grew by %d bytes", growth)
		}
	})
}
