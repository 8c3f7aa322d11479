package statem_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bide/bide/statem"
)

// newForwardedCall returns a call whose handler passes it along path, and
// returns the last error.
func newForwardedCall(path ...*machine) *request {
	return &request{run: func(t *turn, call *request) next {
		var err error
		if len(path) > 0 {
			_, err = statem.Call(t.Context(), path[0], newForwardedCall(path[1:]...))
		}
		call.Fail(err)
		return t.Keep()
	}}
}

func TestCallCycleFails(t *testing.T) {
	for _, nonBlocking := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			s := &spec{Handle: runCommand, NonBlocking: nonBlocking}
			a, b, c := startMachine(t, s), startMachine(t, s), startMachine(t, s)
			for _, path := range [][]*machine{{b, a}, {b, c, a}, {b, c, b}} {
				_, err := statem.Call(t.Context(), a, newForwardedCall(path...))
				assertErrorIs(t, err, statem.ErrSelfCall)
			}
			_, err := statem.Call(t.Context(), a, newForwardedCall(b, c))
			requireNoError(t, err)
		})
	}
}

func TestConcurrentMutualCallsDoNotDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := startMachine(t, &spec{Handle: runCommand}), startMachine(t, &spec{Handle: runCommand})
		results := make(chan error, 2)
		for caller, target := range map[*machine]*machine{a: b, b: a} {
			requireNoError(t, caller.Cast(command(func(t *turn) next {
				time.Sleep(time.Second)
				_, err := statem.Call(t.Context(), target, &request{})
				results <- err
				return t.Keep()
			})))
		}
		assertErrorIs(t, errors.Join(<-results, <-results), statem.ErrSelfCall)
	})
}

func TestCallBackAfterReplyIsNoCycle(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		other := startMachine(t, &spec{Handle: runCommand})
		var savedCtx context.Context
		h.run(func(u *turn) next {
			savedCtx = u.Context()
			mustCall(savedCtx, t, other, func(u *turn, call *request) next {
				call.Reply(0)
				_, err := statem.Call(u.Context(), h.machine, &request{})
				h.logf("called back: %v", err)
				return u.Keep()
			})
			time.Sleep(time.Second)
			return u.Keep()
		})
		advanceTime(time.Second)
		h.expectLogNow("1s called back: <nil>")

		release := h.blockHandler()
		result := h.startCall(savedCtx, &request{}) // its handler has returned
		release()
		requireNoError(t, <-result)
	})
}

func TestStopThroughAnotherMachineDoesNotWait(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		other := startMachine(t, &spec{Handle: runCommand})
		h.run(func(u *turn) next {
			mustCall(u.Context(), t, other, func(u *turn, call *request) next {
				call.Fail(h.Stop(u.Context()))
				return u.Keep()
			})
			return u.Keep()
		})
		<-h.Done()
	})
}

func TestContextErrorMatchesItsCause(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		defer h.blockHandler()()
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, errDown)
		defer cancel()
		for _, err := range []error{<-h.startCall(ctx, &request{}), <-h.startCall(ctx, &request{}), h.Stop(ctx)} {
			assertErrorIs(t, err, context.DeadlineExceeded, errDown)
		}
	})
}

func TestStopNow(t *testing.T) {
	var exits []exit
	runInBubble(t, func(t *testing.T, h *harness) {
		h.run(func(u *turn) next {
			<-u.Context().Done()
			assertErrorIs(t, context.Cause(u.Context()), statem.ErrStopped, errDown)
			u.Insert("inserted")
			return u.Goto("last")
		})
		h.cast("queued")
		call := &request{}
		result := h.startCall(t.Context(), call)
		h.StopNow(errDown)
		h.StopNow(context.Canceled)
		assertErrorIs(t, h.Cast("late"), statem.ErrStopped, errDown)
		assertErrorIs(t, <-result, statem.ErrStopped, errDown)
		assertEqual(t, "Err", h.Err(), errDown)
		assertEqual(t, "exits", exits, []exit{{State: "last", Data: new(0), Err: errDown, Unhandled: []any{"inserted", "queued", call}}})
		h.expectLog("0s idle>last")
	}, func(s *spec) { s.Terminate = func(x exit) { exits = append(exits, x) } })
}

func TestStopNowOverridesStop(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		release := h.blockHandler()
		h.cast("queued")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assertErrorIs(t, h.Stop(ctx), context.DeadlineExceeded)
		h.StopNow(nil)
		h.startCall(t.Context(), &request{})
		release()
		requireNoError(t, h.Stop(t.Context()))
		h.expectLog()
	})
}

func TestHandlerContextEndsWithTheMachine(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		ctx := inspectMachine(h, (*turn).Context)
		h.goTo("up")
		requireNoError(t, ctx.Err())
		requireNoError(t, h.Stop(t.Context()))
		assertErrorIs(t, context.Cause(ctx), statem.ErrStopped)
	})
	runInBubble(t, func(t *testing.T, h *harness) {
		h.run(func(u *turn) next {
			h.StopNow(nil)
			assertErrorIs(t, u.Context().Err(), context.Canceled) // created after StopNow
			return u.Keep()
		})
	})
}
