package statem_test

import (
	"context"
	"errors"
	"math"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/statem"
)

func TestHandlerSendsToItself(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		mustCall(context.Background(), t, h.machine, func(u *turn, a *request) next {
			requireNoError(t, u.Cast("first"))
			requireNoError(t, h.Cast("second"))
			u.Insert("inserted")
			h.logf("handled")
			a.Reply(0)
			return u.Keep()
		})
		h.expectLog("0s handled", "0s inserted in idle", "0s first in idle", "0s second in idle")
	})
}

func TestHandlerCallsOrStopsItself(t *testing.T) {
	other := startMachine(t, &spec{Handle: runCommand})
	m := startMachine(t, &spec{Handle: runCommand})
	mustCall(t.Context(), t, m, func(u *turn, a *request) next {
		derived, cancel := context.WithTimeout(u.Context(), time.Hour)
		defer cancel()
		for _, ctx := range []context.Context{u.Context(), derived} {
			_, err := statem.Call(ctx, m, &request{})
			assertErrorIs(t, err, statem.ErrSelfCall)
			_, err = statem.Call(ctx, other, &request{})
			assertErrorIs(t, err, nil)
		}
		assertErrorIs(t, m.Stop(u.Context()), nil)
		a.Reply(0)
		return u.Keep()
	})
	<-m.Done()
}

// isOnCallerGoroutine reports whether the test function is on this goroutine's stack.
func isOnCallerGoroutine() bool { return strings.Contains(string(debug.Stack()), "testing.tRunner") }

func TestWhereHandlersRun(t *testing.T) {
	for _, nonBlocking := range []bool{false, true} {
		runInBubble(t, func(t *testing.T, h *harness) {
			h.run(func(t *turn) next { h.logf("cast %v", isOnCallerGoroutine()); return t.Keep() })
			for _, ctx := range []context.Context{context.Background(), t.Context()} {
				mustCall(ctx, t, h.machine, func(u *turn, a *request) next {
					assertEqual(t, "inline", isOnCallerGoroutine(), nonBlocking || ctx.Done() == nil)
					u.Insert(command(func(t *turn) next { h.logf("inserted %v", isOnCallerGoroutine()); return t.Keep() }))
					a.Reply(0)
					return u.Keep()
				})
				synctest.Wait()
			}
			h.expectLog("0s cast false", "0s inserted false", "0s inserted false")
		}, func(s *spec) { s.NonBlocking = nonBlocking })
	}
}

func TestCancelledCallFailsAlone(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		logAndReply := func(t *turn, a *request) next { h.logf("handled"); a.Reply(0); return t.Keep() }
		ctx, cancel := context.WithCancel(t.Context())
		release := h.blockHandler()
		queued := h.startCall(ctx, &request{run: logAndReply})
		cancel()
		assertErrorIs(t, <-queued, context.Canceled)
		release()
		assertErrorIs(t, <-h.startCall(ctx, &request{run: logAndReply}), context.Canceled)
		h.expectLogNow()
		requireNoError(t, <-h.startCall(t.Context(), &request{run: logAndReply}))
		h.expectLog("0s handled")
	})
}

func TestCallerTimesOutWhileSlowHandlerFinishes(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := statem.Call(ctx, h.machine, &request{run: func(t *turn, a *request) next {
			time.Sleep(time.Minute)
			h.logf("delivered: %v", a.Reply(1))
			return t.Goto("done")
		}})
		h.logf("%v", err)
		h.expectLog("1s context deadline exceeded", "1m0s delivered: false", "1m0s idle>done")
	})
}

func TestEachCallerGetsItsOwnResult(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		for i := range 3 {
			go func() {
				actual, err := statem.Call(context.Background(), h.machine, &request{run: func(t *turn, a *request) next {
					time.Sleep(time.Second)
					a.Reply(i)
					return t.Keep()
				}})
				h.logf("%d got %d %v", i, actual, err)
			}()
			synctest.Wait()
		}
		h.expectLog("1s 0 got 0 <nil>", "2s 1 got 1 <nil>", "3s 2 got 2 <nil>")
	})
}

func TestOnlyTheFirstAnswerCounts(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		a := &request{run: leaveCallOpen}
		result := h.startCall(t.Context(), a)
		assertEqual(t, "answers", []bool{a.Fail(errDown), a.Reply(1), a.Fail(context.Canceled)}, []bool{true, false, false})
		assertEqual(t, "error", <-result, errDown)
		assertErrorContains(t, <-h.startCall(t.Context(), a), "sent before")

		h.cast(&request{run: func(t *turn, a *request) next { h.logf("%v %v", t.Kind(), a.Reply(1)); return t.Keep() }})
		h.expectLog("0s cast false")
	})
}

func TestAnsweredCallCanStillBePostponed(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		mustCall(t.Context(), t, h.machine, func(t *turn, a *request) next {
			h.logf("%v in %s", t.Kind(), t.State())
			if a.Reply(0) {
				return t.Keep().Postpone()
			}
			return t.Keep()
		})
		h.goTo("up")
		h.expectLog("0s call in idle", "0s idle>up", "0s call in up")
	})
}

func TestCallOfAnotherType(t *testing.T) {
	m := startMachine(t, &statem.Spec[string, int, *numberedEvent]{Handle: func(*statem.Turn[string, int, *numberedEvent], *numberedEvent) next { panic("ran") }})
	_, err := statem.Call(t.Context(), m, &request{})
	assertErrorContains(t, err, "events are of type *statem_test.numberedEvent, and *statem_test.request is not")
}

func TestCastRacingWithReleaseIsHandled(t *testing.T) {
	handled := make(chan struct{})
	m := startMachine(t, &spec{Handle: func(t *turn, _ any) next { handled <- struct{}{}; return t.Keep() }})
	for i := range 20_000 {
		requireNoError(t, m.Cast(nil))
		<-handled // the machine is now on its way to idle
		if i%2 == 0 {
			runtime.Gosched()
		}
	}
}

func TestExpiredTimeoutCanStillBeCancelled(t *testing.T) {
	runInBubble(t, func(_ *testing.T, h *harness) {
		h.run(func(t *turn) next {
			t.SetStateTimeout(time.Second, "state timeout")
			t.SetNamedTimeout("cancelled", time.Second, "cancelled")
			t.SetNamedTimeout("replaced", time.Second, "old")
			t.SetNamedTimeout("kept", time.Second, "kept")
			t.SetNamedTimeout("later", 3*time.Second, "later")
			return t.Keep()
		})
		release := h.blockHandler()
		h.run(func(t *turn) next {
			t.CancelNamedTimeout("cancelled")
			t.SetNamedTimeout("replaced", time.Second, "new")
			return t.Goto("up")
		})
		advanceTime(2 * time.Second)
		h.cast("cast")
		advanceTime(2 * time.Second)
		release()
		h.expectLog("4s idle>up", "4s kept in up", "4s cast in up", "4s later in up", "5s new in up")
	})
}

func TestExtremeTimeouts(t *testing.T) {
	runInBubble(t, func(_ *testing.T, h *harness) {
		h.run(func(t *turn) next {
			t.SetNamedTimeout("", math.MaxInt64, "never")
			t.SetNamedTimeout("a", time.Second, "first of a tie")
			t.SetStateTimeout(time.Second, "second of a tie")
			t.SetNamedTimeout("b", math.MinInt64, "overdue")
			return t.Keep()
		})
		h.expectLog("0s overdue in idle", "1s first of a tie in idle", "1s second of a tie in idle")
	})
	// The clock is past its epoch only in real time.
	m := startMachine(t, &spec{Handle: runCommand})
	mustCall(t.Context(), t, m, func(t *turn, a *request) next {
		t.SetStateTimeout(math.MaxInt64, command(func(t *turn) next { return t.Stop(errDown) }))
		t.SetNamedTimeout("soon", ms, command(func(t *turn) next { a.Reply(0); return t.Keep() }))
		return t.Keep()
	})
}

func TestStopFailsEveryOpenCall(t *testing.T) {
	var lastExit exit
	runInBubble(t, func(t *testing.T, h *harness) {
		cancelledCtx, cancel := context.WithCancel(t.Context())
		postponed, queued := &request{run: postponeCall}, &request{}
		results := []<-chan error{h.startCall(t.Context(), &request{run: leaveCallOpen}), h.startCall(t.Context(), postponed)}
		h.startCall(cancelledCtx, &request{run: postponeCall})
		cancel()
		release := h.blockHandler()
		results = append(results, h.startCall(t.Context(), &request{run: func(t *turn, _ *request) next {
			t.Data = 5
			t.Insert("inserted")
			t.SetStateTimeout(0, "timeout")
			return t.Stop(errDown)
		}}), h.startCall(t.Context(), queued))
		h.cast("cast")
		release()
		for _, result := range results {
			assertErrorIs(t, <-result, statem.ErrStopped, errDown)
		}
		assertEqual(t, "exit", lastExit, exit{State: "idle", Data: new(5), Err: errDown, Unhandled: []any{postponed, "inserted", queued, "cast"}})
		assertErrorIs(t, h.Cast("late"), statem.ErrStopped, errDown)
		assertErrorIs(t, <-h.startCall(t.Context(), &request{}), statem.ErrStopped, errDown)
		assertEqual(t, "Stop", h.Stop(t.Context()), errDown)
		h.expectLog()
	}, func(s *spec) { s.Terminate = func(x exit) { lastExit = x } })
}

func TestTerminateMayAnswer(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		result := h.startCall(t.Context(), &request{run: postponeCall})
		requireNoError(t, h.Stop(t.Context()))
		requireNoError(t, <-result)
	}, func(s *spec) { s.Terminate = func(x exit) { x.Unhandled[0].(*request).Reply(1) } })
}

func TestStopComesAfterTheMailbox(t *testing.T) {
	var h *harness
	runInBubble(t, func(t *testing.T, own *harness) {
		h = own
		release := h.blockHandler()
		h.cast("accepted")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assertErrorIs(t, h.Stop(ctx), context.DeadlineExceeded)
		assertErrorIs(t, h.Cast("refused"), statem.ErrStopped)
		release()
		requireNoError(t, h.Stop(t.Context()))
		h.logf("stopped")
		requireNoError(t, h.Stop(ctx))
		h.expectLog("1s accepted in idle", "2s terminated", "2s stopped")
	}, func(s *spec) { s.Terminate = func(exit) { time.Sleep(time.Second); h.logf("terminated") } })
}

func TestStopTimesOutDuringSlowTerminate(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		h.logf("%v", h.Stop(ctx))
		h.expectLog("1s context deadline exceeded")
	}, func(s *spec) { s.Terminate = func(exit) { time.Sleep(time.Minute) } })
}

func raisePanic() { panic(errDown) }
func callGoexit() { runtime.Goexit() }

func TestCrashStopsTheMachine(t *testing.T) {
	newWaitCommand := func(w wait) command {
		if w.Custom == nil {
			w.Backoff = everySecond
		}
		return func(t *turn) next { return t.Wait(&w) }
	}
	succeed := func(context.Context, int) (int, error) { return 0, nil }
	gotoCrash := func(t *turn) next { return t.Goto("crash") }
	for crashName, crash := range map[string]func(){"raisePanic": raisePanic, "callGoexit": callGoexit} {
		run := func(context.Context, int) (int, error) { crash(); return 0, nil }
		for callbackName, trigger := range map[string]command{
			"Handle":    func(t *turn) next { crash(); return t.Keep() },
			"Enter":     gotoCrash,
			"Trace":     func(t *turn) next { return t.Goto("traced") },
			"Terminate": func(t *turn) next { t.Data = -1; return t.Stop(nil) },
			"Attempt":   newWaitCommand(wait{Attempt: func(string, *int) error { crash(); return nil }}),
			"Custom":    newWaitCommand(wait{Background: task{Run: succeed}, Custom: func(int, string, *int) (time.Duration, bool) { crash(); return 0, true }}),
			"Copy":      newWaitCommand(wait{Background: task{Run: succeed, Copy: func(*int) int { crash(); return 0 }}}),
			"Run":       newWaitCommand(wait{Background: task{Run: run}}),
			"Finish":    newWaitCommand(wait{Background: task{Run: succeed, Finish: func(*int, int, error) error { crash(); return nil }}}),
			"Cleanup":   newWaitCommand(wait{Background: task{Run: succeed, Cleanup: func(int) { crash() }}}),
			"timed Run": newWaitCommand(wait{Background: task{Run: run, Timeout: time.Hour}}),
		} {
			t.Run(crashName+" in "+callbackName, func(t *testing.T) {
				terminated := 0
				runInBubble(t, func(t *testing.T, h *harness) {
					open := h.startCall(t.Context(), &request{run: leaveCallOpen})
					own := h.startCall(t.Context(), &request{run: func(t *turn, _ *request) next { return trigger(t) }})
					for _, err := range []error{<-open, <-own, h.Cast(nil)} {
						assertErrorIs(t, err, statem.ErrStopped)
						p, ok := errors.AsType[*bide.PanicError](err)
						if !ok {
							t.Fatalf("got %v", err)
						}
						// An abandonable attempt repeats a Goexit on another goroutine.
						if !strings.Contains(string(p.Stack), crashName) && crashName+callbackName != "callGoexittimed Run" {
							t.Errorf("the stack does not show the cause:\n%s", p.Stack)
						}
						assertEqual(t, "matches the panic's value", errors.Is(err, errDown), crashName == "raisePanic")
					}
					assertEqual(t, "calls of Terminate", terminated, 1)
				}, func(s *spec) {
					s.Enter = func(t *entry, _ string) statem.Stay {
						if t.State() == "crash" {
							crash()
						}
						return t.Keep()
					}
					s.Trace = func(s statem.Step[string, int, any]) {
						if s.To == "traced" {
							crash()
						}
					}
					s.Terminate = func(x exit) {
						if terminated++; *x.Data < 0 {
							crash()
						}
					}
				})
			})
		}
	}
}

func TestCrashUnderAnInlineCall(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		_, err := statem.Call(context.Background(), h.machine, &request{run: func(*turn, *request) next { panic(errDown) }})
		assertErrorIs(t, err, statem.ErrStopped, errDown)
	})
	runInBubble(t, func(t *testing.T, h *harness) {
		result := h.startCall(context.Background(), &request{run: func(t *turn, _ *request) next { callGoexit(); return t.Keep() }})
		assertEqual(t, "results", len(result), 0)
		assertErrorIs(t, h.Err(), bide.ErrGoexit)
	})
}

func TestFullMailbox(t *testing.T) {
	const limit = 1000
	runInBubble(t, func(t *testing.T, h *harness) {
		h.run(func(t *turn) next { t.SetStateTimeout(time.Second, "timeout"); return t.Keep() })
		release := h.blockHandler()
		for i := range limit {
			h.run(func(u *turn) next { assertEqual(t, "order", u.Data, i); u.Data++; return u.Keep() })
		}
		for _, err := range []error{h.Cast(nil), <-h.startCall(t.Context(), &request{})} {
			assertEqual(t, "error", err, statem.ErrMailboxFull)
			assertEqual(t, "matches ErrStopped", errors.Is(err, statem.ErrStopped), false)
		}
		advanceTime(time.Second)
		release()
		h.expectLog("1s timeout in idle")
		assertEqual(t, "handled", h.getData(), limit)
	}, func(s *spec) { s.MaxMailbox = limit })
}

func TestFullBacklog(t *testing.T) {
	for name, add := range map[string]command{
		"postponed": func(t *turn) next { return t.Keep().Postpone() },
		"inserted": func(t *turn) next {
			t.Insert("inserted")
			return t.Keep()
		},
	} {
		t.Run(name, func(t *testing.T) {
			var unhandledCount int
			runInBubble(t, func(t *testing.T, h *harness) {
				for range 3 {
					h.startCall(t.Context(), &request{run: postponeCall})
				}
				requireNoError(t, h.Err())
				h.run(add)
				assertErrorIs(t, h.Err(), statem.ErrBacklogFull)
				assertEqual(t, "unhandled", unhandledCount, 4)
			}, func(s *spec) { s.MaxBacklog, s.Terminate = 3, func(x exit) { unhandledCount = len(x.Unhandled) } })
		})
	}
}

func TestCancelledCallsDoNotFillTheBacklog(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		for range 100 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			assertErrorIs(t, <-h.startCall(ctx, &request{run: func(t *turn, _ *request) next { t.Data++; return t.Keep().Postpone() }}), context.DeadlineExceeded)
			cancel()
		}
		h.goTo("up")
		assertEqual(t, "handler calls", h.getData(), 100)
	}, func(s *spec) { s.MaxBacklog = 1 })
}

func TestStartErrors(t *testing.T) {
	for text, s := range map[string]spec{
		"bad Spec.Handle":     {},
		"bad Spec.MaxMailbox": {Handle: runCommand, MaxMailbox: -1},
		"bad Spec.MaxBacklog": {Handle: runCommand, MaxBacklog: -1},
		"bad Spec.Init":       {Handle: runCommand, Init: func(t *turn) next { return t.Keep().Postpone() }},
		"no callback":         {Handle: runCommand, Init: func(t *turn) next { return t.Wait(&wait{}) }},
		"down":                {Handle: runCommand, Init: func(t *turn) next { return t.Stop(errDown) }},
		"boom":                {Handle: runCommand, Enter: func(*entry, string) statem.Stay { panic("boom") }},
	} {
		m, err := s.Start("idle", 0)
		assertErrorContains(t, err, text)
		assertEqual(t, "machine", m, nil)
	}
	m := startMachine(t, &spec{Handle: runCommand, Init: func(t *turn) next { return t.Stop(nil) }})
	<-m.Done()
	assertErrorIs(t, m.Cast(nil), statem.ErrStopped)
}

// Consecutive casts share a mailbox message, which must not show.
func TestCastBatchKeepsOrderAndLimits(t *testing.T) {
	var unhandled []any
	runInBubble(t, func(t *testing.T, h *harness) {
		release := h.blockHandler()
		h.cast("a", command(func(u *turn) next {
			u.SetStateTimeout(0, "timeout")
			u.Insert("inserted")
			return u.Keep()
		}), "b", command(func(u *turn) next {
			assertEqual(t, "mailbox length", h.GetStatus().MailboxLength, 2)
			h.cast(1, 2, 3, 4)
			assertErrorIs(t, h.Cast(5), statem.ErrMailboxFull)
			h.StopNow(nil)
			return u.Keep()
		}), "c", "d")
		release()
		h.expectLog("0s a in idle", "0s inserted in idle", "0s timeout in idle", "0s b in idle")
		assertEqual(t, "unhandled", unhandled, []any{"c", "d", 1, 2, 3, 4})
	}, func(s *spec) { s.MaxMailbox, s.Terminate = 6, func(x exit) { unhandled = x.Unhandled } })
}
