package statem_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/statem"
)

type task = statem.Task[int, int, int]

// newBackgroundTask runs an Attempt that ignores its arguments in the background.
func newBackgroundTask(attempt func(string, *int) error) task {
	return task{Run: func(context.Context, int) (int, error) { return 0, attempt("", nil) }}
}

// newUncancellableTask returns a task that ignores its context, and gives 7 after d.
func (h *harness) newUncancellableTask(d time.Duration) task {
	return task{
		Run: func(ctx context.Context, _ int) (int, error) {
			time.Sleep(d)
			h.logf("ran: %v", context.Cause(ctx))
			return 7, nil
		},
		Finish:  func(_ *int, v int, err error) error { h.logf("finished %d %v", v, err); return err },
		Cleanup: func(v int) { h.logf("cleaned %d", v) },
	}
}

func TestTaskLosesNoUpdate(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		var contexts []context.Context
		h.startWait(&wait{Backoff: everySecond, Success: up, Background: task{
			Copy: func(data *int) int { return *data },
			Run: func(ctx context.Context, input int) (int, error) {
				contexts = append(contexts, ctx)
				h.logf("run with %d", input)
				time.Sleep(time.Second)
				if input == 0 {
					return 99, errDown
				}
				return 1000, nil
			},
			Finish: func(data *int, v int, err error) error { *data += v + 10; return err },
		}})
		for range 2 {
			advanceTime(500 * ms)
			h.run(func(t *turn) next { t.Data++; return t.Keep() })
			h.cast("served")
			advanceTime(1600 * ms)
		}
		h.expectLog("0s run with 0", "500ms served in idle", "2s run with 11", "2.6s served in idle", "3s idle>up")
		assertEqual(t, "data", h.getData(), 1022)
		assertErrorIs(t, contexts[0].Err(), context.Canceled)
		requireNoError(t, contexts[1].Err())
	})
}

// openStream runs a wait whose result is its attempt's context.
func (h *harness) openStream(timeout time.Duration, success *string) (stream context.Context) {
	h.startWait(&wait{Backoff: everySecond, Success: success, TotalTimeout: 2 * timeout, Background: statem.Task[int, int, context.Context]{
		Run:     func(ctx context.Context, _ int) (context.Context, error) { return ctx, nil },
		Finish:  func(_ *int, ctx context.Context, err error) error { stream = ctx; return err },
		Timeout: timeout,
	}})
	return stream
}

func TestResultKeepsItsContextUntilTheStateIsLeft(t *testing.T) {
	for _, leave := range []command{
		func(t *turn) next { return t.Goto("off") },
		func(t *turn) next { return t.Stop(nil) },
		func(*turn) next { panic(errDown) },
	} {
		for _, timeout := range []time.Duration{0, time.Second} {
			runInBubble(t, func(t *testing.T, h *harness) {
				stream := h.openStream(timeout, up)
				var polls []context.Context
				for range 100 {
					polls = append(polls, h.openStream(timeout, nil))
				}
				advanceTime(time.Hour)
				requireNoError(t, errors.Join(stream.Err(), polls[0].Err(), polls[99].Err()))
				polls = slices.DeleteFunc(polls, func(ctx context.Context) bool { return ctx.Err() != nil })
				assertEqual(t, "live contexts", 1+len(polls), 16)
				h.run(leave)
				for _, ctx := range append(polls, stream) {
					assertErrorIs(t, ctx.Err(), context.Canceled)
				}
			})
		}
	}
}

func TestRejectedResultLosesItsContext(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		var contexts []context.Context
		h.startWait(&wait{Backoff: everySecond, Background: task{
			Run:    func(ctx context.Context, _ int) (int, error) { contexts = append(contexts, ctx); return 0, nil },
			Finish: func(*int, int, error) error { return errDown },
		}})
		advanceTime(time.Second)
		for i, ctx := range contexts {
			assertErrorIs(t, ctx.Err(), context.Canceled)
			assertEqual(t, "attempt number", bide.GetAttemptNumber(ctx), i+1)
		}
		assertEqual(t, "attempts", len(contexts), 2)
	})
}

func TestFinishResultDirectsTheWait(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		k := newBackgroundTask(h.newAttempt(nil))
		k.Finish = func(*int, int, error) error { return bide.Permanent(errDown) }
		h.startWait(&wait{Background: k, Backoff: everySecond, Failure: down})
		h.expectLog("0s try", "0s idle>down")
		assertErrorIs(t, h.getWaitErr(), errDown)
	})
}

func TestResultWithoutFinishIsCleanedUp(t *testing.T) {
	runInBubble(t, func(_ *testing.T, h *harness) {
		k := h.newUncancellableTask(0)
		k.Finish = nil
		h.startWait(&wait{Background: &k, Backoff: everySecond, Success: up})
		h.expectLog("0s ran: <nil>", "0s cleaned 7", "0s idle>up")
	})
}

func TestTaskTimeout(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		k := h.newUncancellableTask(3 * time.Second)
		k.Timeout = 500 * ms
		h.startWait(&wait{Background: k, Backoff: everySecond.MaxAttempts(2)})
		h.expectLog("500ms finished 0 attempt timed out", "2s finished 0 attempt timed out", "2s idle>idle",
			"3s ran: attempt timed out", "3s cleaned 7", "4.5s ran: attempt timed out", "4.5s cleaned 7")
		assertErrorIs(t, h.getWaitErr(), bide.ErrTimeout)
	})
}

func TestLeavingDuringABackgroundAttempt(t *testing.T) {
	for name, leave := range map[string]command{
		"state change": func(t *turn) next { return t.Goto("off") },
		"stop":         func(t *turn) next { return t.Stop(nil) },
		"panic":        func(*turn) next { panic("boom") },
	} {
		noEnter := func(s *spec) { s.Enter = nil }
		for _, timeout := range []time.Duration{0, time.Minute} {
			t.Run(name, func(t *testing.T) {
				runInBubble(t, func(_ *testing.T, h *harness) {
					k := h.newUncancellableTask(time.Second)
					k.Timeout = timeout
					h.startWait(&wait{Background: k, Backoff: everySecond})
					h.run(leave)
					h.expectLog("1s ran: context canceled", "1s cleaned 7")
				}, noEnter)
			})
		}
		t.Run(name+" with the result in the mailbox", func(t *testing.T) {
			runInBubble(t, func(_ *testing.T, h *harness) {
				h.startWait(&wait{Background: h.newUncancellableTask(time.Second), Backoff: everySecond})
				release := h.blockHandler()
				h.cast(leave)
				advanceTime(2 * time.Second)
				release()
				h.expectLog("1s ran: <nil>", "2s cleaned 7")
			}, noEnter)
		})
	}
}

func TestOldResultDoesNotEndANewWait(t *testing.T) {
	runInBubble(t, func(_ *testing.T, h *harness) {
		w := &wait{Background: h.newUncancellableTask(time.Second), Backoff: everySecond, During: new("dialing"), Success: up}
		h.startWait(w)
		release := h.blockHandler()
		h.goTo("off")
		h.startWait(w)
		advanceTime(time.Second)
		h.takeLog()
		release()
		h.expectLog("1s cleaned 7", "1s dialing>off", "1s off>dialing", "2s ran: <nil>", "2s finished 7 <nil>", "2s dialing>up")
	})
}

func TestPanicOfAnAbandonedAttemptEndsTheProgram(t *testing.T) {
	const variable = "STATEM_TEST_LATE_PANIC"
	if os.Getenv(variable) != "" {
		runInBubble(t, func(_ *testing.T, h *harness) {
			h.startWait(&wait{Backoff: everySecond, Background: task{Run: func(ctx context.Context, _ int) (int, error) {
				<-ctx.Done()
				panic("too late")
			}}})
			h.goTo("off")
		})
		return
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"=1")
	out, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited || !strings.Contains(string(out), "panic: too late") {
		t.Errorf("got %v:\n%s", err, out)
	}
}
