package statem_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/statem"
)

// A taskHandle lets a test act as a state task.
type taskHandle struct {
	ctx  context.Context
	cast func(any) error
}

// startTask starts a state task in a step that returns getResult's value.
func (h *harness) startTask(getResult command) (handle taskHandle) {
	h.run(func(t *turn) next {
		t.StartStateTask(func(ctx context.Context, cast func(any) error) {
			handle = taskHandle{ctx, cast}
			<-ctx.Done()
		})
		return getResult(t)
	})
	return handle
}

func TestStateChangeEndsStateTasks(t *testing.T) {
	for name, leave := range map[string]command{
		"Goto": func(t *turn) next { return t.Goto("off") },
		"Wait": func(t *turn) next {
			return t.Wait(&wait{Attempt: func(string, *int) error { return errDown }, Backoff: everySecond})
		},
	} {
		t.Run(name, func(t *testing.T) {
			runInBubble(t, func(t *testing.T, h *harness) {
				task := h.startTask(func(t *turn) next { return t.Goto("up") })
				h.run((*turn).Repeat)
				h.goTo("up")
				requireNoError(t, errors.Join(task.cast("delivered"), task.cast(h.newPostponedEvent(1))))
				release := h.blockHandler()
				h.cast(leave)
				requireNoError(t, task.cast("queued"))
				release()
				synctest.Wait()
				assertErrorIs(t, task.ctx.Err(), context.Canceled)
				assertErrorIs(t, task.cast("late"), context.Canceled)
				h.goTo("up")
				h.expectLog("0s delivered in up", "0s postponed event, waiting: false")
			}, func(s *spec) { s.Enter = nil })
		})
	}
}

func TestEventsOfAFinishedTaskEndWithItsState(t *testing.T) {
	runInBubble(t, func(_ *testing.T, h *harness) {
		h.run(func(t *turn) next {
			t.StartStateTask(func(_ context.Context, cast func(any) error) {
				_ = cast("delivered")
				_ = cast(command(func(t *turn) next { return t.Goto("off") }))
				_ = cast("dropped")
			})
			time.Sleep(time.Second)
			return t.Goto("up")
		})
		h.expectLog("1s idle>up", "1s delivered in up", "1s up>off")
	})
}

func TestEnterCallStartsOneTaskForEachVisit(t *testing.T) {
	var started chan context.Context
	runInBubble(t, func(t *testing.T, h *harness) {
		first := <-started
		h.goTo("up")
		second := <-started
		assertErrorIs(t, first.Err(), context.Canceled)
		requireNoError(t, second.Err())
	}, func(s *spec) {
		started = make(chan context.Context, 2)
		s.Enter = func(t *entry, _ string) statem.Stay {
			t.StartStateTask(func(ctx context.Context, _ func(any) error) { started <- ctx; <-ctx.Done() })
			return t.Keep()
		}
	})
}

func TestTerminateGetsOnlyTheCurrentStatesTaskEvents(t *testing.T) {
	var unhandled []any
	runInBubble(t, func(t *testing.T, h *harness) {
		oldTask := h.startTask((*turn).Keep)
		release := h.blockHandler()
		h.cast(command(func(t *turn) next {
			t.StartStateTask(func(_ context.Context, cast func(any) error) { _ = cast("current") })
			time.Sleep(time.Second)
			return t.Goto("up")
		}), command(func(t *turn) next { return t.Stop(nil) }))
		requireNoError(t, oldTask.cast("obsolete"))
		release()
		<-h.Done()
		assertEqual(t, "unhandled", unhandled, []any{"current"})
	}, func(s *spec) { s.Terminate = func(x exit) { unhandled = x.Unhandled } })
}

func TestTaskCastBlocksWhileTheMailboxIsFull(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		task := h.startTask((*turn).Keep)
		release := h.blockHandler()
		go func() {
			for _, event := range []string{"a", "b", "c"} {
				assertErrorIs(t, task.cast(event), nil)
			}
		}()
		advanceTime(time.Second)
		release()
		h.expectLogNow("1s a in idle", "1s b in idle", "1s c in idle")

		defer h.blockHandler()()
		h.cast("fills the mailbox")
		time.AfterFunc(time.Second, func() { h.StopNow(nil) })
		assertErrorIs(t, task.cast("refused"), statem.ErrStopped)
	}, func(s *spec) { s.MaxMailbox = 1 })
}

func TestTaskPanicStopsTheMachine(t *testing.T) {
	for crash, expected := range map[*func()]error{new(raisePanic): errDown, new(callGoexit): bide.ErrGoexit} {
		for _, state := range []string{"idle", "left"} {
			runInBubble(t, func(t *testing.T, h *harness) {
				h.run(func(t *turn) next {
					t.StartStateTask(func(context.Context, func(any) error) { time.Sleep(time.Second); (*crash)() })
					return t.Keep()
				})
				h.goTo(state)
				<-h.Done()
				assertErrorIs(t, h.Err(), expected)
			})
		}
	}
}

func TestTaskPanicAfterTheStopIsLogged(t *testing.T) {
	log := captureDefaultLog(t)
	runInBubble(t, func(t *testing.T, h *harness) {
		h.run(func(t *turn) next {
			t.StartStateTask(func(ctx context.Context, _ func(any) error) { <-ctx.Done(); panic("late") })
			return t.Stop(nil)
		})
		requireNoError(t, h.Err())
	})
	assertContains(t, log.String(), `ERROR msg="state task panicked after its machine stopped" error="late\n`)
}
