package statem_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/statem"
)

var silentRestarts = bide.Policy{Backoff: backoff.Exponential(time.Second, 2), OnRetry: func(context.Context, bide.Retry) {}}

func newIdleState() (string, int) { return "idle", 0 }

// A supervision holds the arguments of StartSupervised.
type supervision struct {
	ctx    context.Context
	policy bide.Policy
	spec   *spec
}

// runSupervised runs test on a supervised harness whose data is the number of
// its run. It logs each call of newState and Terminate, and no enter call.
func runSupervised(t *testing.T, configure func(*harness, *supervision), test func(*testing.T, *harness)) {
	t.Helper()
	runWithStart(t, func(h *harness, s *spec) (*machine, error) {
		s.Enter = nil
		s.Terminate = func(x exit) {
			var events []any
			for _, event := range x.Unhandled {
				if text, ok := event.(string); ok {
					events = append(events, text)
				} else {
					events = append(events, strings.Replace(fmt.Sprintf("%T", event), "statem_test.", "", 1))
				}
			}
			h.logf("terminate %d %v", *x.Data, events)
		}
		args, runCount := supervision{context.Background(), silentRestarts, s}, 0
		if configure != nil {
			configure(h, &args)
		}
		return s.StartSupervised(args.ctx, args.policy, func() (string, int) {
			runCount++
			h.logf("start %d", runCount)
			return "idle", runCount
		})
	}, test)
}

func (h *harness) failRun() { h.run(func(t *turn) next { return t.Stop(errDown) }) }

func TestRestartKeepsOnlyTheMailbox(t *testing.T) {
	for name, crash := range map[string]command{
		"panic":  func(*turn) next { panic(errDown) },
		"Goexit": func(t *turn) next { callGoexit(); return t.Keep() },
		"error":  func(t *turn) next { return t.Stop(errDown) },
	} {
		t.Run(name, func(t *testing.T) {
			runSupervised(t, nil, func(t *testing.T, h *harness) {
				h.startWait(&wait{Attempt: func(string, *int) error { return errDown }, Backoff: everySecond, During: new("dialing")})
				task := h.startTask(func(t *turn) next { t.SetNamedTimeout("x", 500*ms, "old timeout"); return t.Keep() })
				taken := []<-chan error{h.startCall(t.Context(), &request{run: leaveCallOpen}), h.startCall(t.Context(), &request{run: postponeCall})}
				release := h.blockHandler()
				taken = append(taken, h.startCall(t.Context(), &request{run: func(t *turn, _ *request) next { t.Insert("inserted"); return crash(t) }}))
				h.cast("queued")
				requireNoError(t, task.cast("from the task"))
				queued := h.startCall(t.Context(), &request{})
				release()
				for _, result := range taken {
					err := <-result
					assertErrorIs(t, err, statem.ErrRestarting, h.GetStatus().LastErr)
					assertEqual(t, "matches ErrStopped", errors.Is(err, statem.ErrStopped), false)
				}
				assertErrorIs(t, task.ctx.Err(), context.Canceled)
				h.cast("during the pause")
				actual := h.GetStatus()
				actual.LastErr = nil
				assertEqual(t, "status", actual, status{State: "dialing", Waiting: true, Attempts: 1, NextAttempt: h.start.Add(time.Second), MailboxLength: 3})

				runNumber, err := statem.Call(context.Background(), h.machine, &request{})
				requireNoError(t, errors.Join(err, <-queued, h.Err()))
				assertEqual(t, "run number", runNumber, 2)
				h.expectLog("0s terminate 1 [*request inserted from the task]", "1s start 2", "1s queued in idle", "1s during the pause in idle")
				assertEqual(t, "status", h.GetStatus(), status{State: "idle", RestartCount: 1})
			})
		})
	}
}

func TestRestartsFollowThePolicy(t *testing.T) {
	log := captureDefaultLog(t)
	runSupervised(t, func(_ *harness, s *supervision) {
		s.policy.OnRetry = nil
		s.spec.Init = func(*turn) next { panic(errDown) }
	}, func(t *testing.T, h *harness) {
		h.cast("never handled")
		h.expectLog("1s start 2", "1s terminate 2 []", "3s start 3", "3s terminate 3 []", "7s start 4", "7s terminate 4 []",
			"15s start 5", "15s terminate 5 [never handled]")
		assertErrorIs(t, h.Err(), backoff.ErrMaxAttempts, errDown)
		assertErrorIs(t, h.Cast(nil), statem.ErrStopped, errDown)
		assertEqual(t, "restarts", h.GetStatus().RestartCount, 4)
	})
	assertEqual(t, "logged restarts", strings.Count(log.String(), `WARN msg="restarting state machine" state=idle attempt=`), 4)
	assertContains(t, log.String(), `ERROR msg="state machine will not restart" error="gave up after 5 attempts in 15s`)
}

func TestLongRunResetsTheSchedule(t *testing.T) {
	for resetAfter, threshold := range map[time.Duration]time.Duration{0: time.Minute, time.Hour: time.Hour} {
		runSupervised(t, func(_ *harness, s *supervision) { s.policy.ResetAfter = resetAfter }, func(t *testing.T, h *harness) {
			for range 5 { // past the default limit of five attempts
				for i, runDuration := range []time.Duration{threshold, 0, threshold - 1} {
					advanceTime(runDuration)
					h.failRun()
					pause := time.Until(h.GetStatus().NextAttempt)
					assertEqual(t, "pause", pause, time.Second<<i)
					advanceTime(pause)
				}
			}
			assertEqual(t, "restarts", h.GetStatus().RestartCount, 15)
		})
	}
}

func TestFinalStops(t *testing.T) {
	errFatal := errors.New("fatal")
	var (
		cancel      context.CancelCauseFunc
		stopRetries chan struct{}
		outcomes    []bide.Outcome
	)
	configure := func(_ *harness, s *supervision) {
		s.ctx, cancel = context.WithCancelCause(context.Background())
		stopRetries, outcomes = make(chan struct{}), nil
		s.policy.StopRetries = stopRetries
		s.policy.RetryIf = func(err error) bool { return !errors.Is(err, errFatal) }
		s.policy.OnDone = func(_ context.Context, outcome bide.Outcome) { outcomes = append(outcomes, outcome) }
	}
	stopWith := func(reason error) func(*harness) {
		return func(h *harness) { h.run(func(t *turn) next { return t.Stop(reason) }) }
	}
	for name, c := range map[string]struct {
		stop        func(*harness)
		duringPause bool // it also ends a pause
		reasons     []error
	}{
		"normal stop":     {stopWith(nil), false, []error{nil}},
		"permanent error": {stopWith(bide.Permanent(errDown)), false, []error{bide.ErrPermanent, errDown}},
		"declined error":  {stopWith(errFatal), false, []error{bide.ErrPermanent, errFatal}},
		"Stop":            {func(h *harness) { _ = h.Stop(context.Background()) }, true, []error{nil}},
		"StopNow":         {func(h *harness) { h.StopNow(errDown) }, true, []error{errDown}},
		"context":         {func(*harness) { cancel(errFatal) }, true, []error{context.Canceled, errFatal}},
		"StopRetries": {func(h *harness) {
			close(stopRetries)
			if synctest.Wait(); h.Err() == nil { // a run is left to finish
				h.failRun()
			}
		}, true, []error{bide.ErrRetriesStopped, errDown}},
	} {
		check := func(t *testing.T, h *harness, expectedLog ...string) {
			c.stop(h)
			h.expectLog(expectedLog...)
			<-h.Done()
			assertErrorIs(t, h.Err(), c.reasons...)
			assertEqual(t, "outcomes", outcomes, []bide.Outcome{{Attempts: 1, Err: h.Err()}})
		}
		t.Run(name, func(t *testing.T) {
			runSupervised(t, configure, func(t *testing.T, h *harness) { check(t, h, "0s terminate 1 []") })
			if !c.duringPause {
				return
			}
			runSupervised(t, configure, func(t *testing.T, h *harness) {
				h.failRun()
				check(t, h, "0s terminate 1 []")
			})
			runSupervised(t, configure, func(t *testing.T, h *harness) {
				h.failRun()
				h.cast("accepted")
				result := h.startCall(t.Context(), &request{})
				check(t, h, "0s terminate 1 []", "0s start 2", "0s terminate 2 [accepted *request]")
				assertErrorIs(t, <-result, statem.ErrStopped)
			})
		})
	}
}

func TestCrashAfterStopIsFinal(t *testing.T) {
	runSupervised(t, nil, func(t *testing.T, h *harness) {
		h.cast(command(func(*turn) next { time.Sleep(time.Second); panic(errDown) }), "queued")
		assertErrorIs(t, h.Stop(t.Context()), errDown)
		h.expectLog("1s terminate 1 [queued]")
	})
}

func TestPolicyHooksAndLimits(t *testing.T) {
	type contextKey struct{}
	runSupervised(t, func(h *harness, s *supervision) {
		s.ctx = context.WithValue(s.ctx, contextKey{}, "value")
		s.spec.Terminate = nil
		s.policy = bide.Policy{
			Backoff: backoff.Constant(10 * time.Second), Timing: bide.Absolute, MaxRetryDuration: 15 * time.Second,
			BeforeAttempt: func(ctx context.Context) error {
				h.logf("before %d %v", bide.GetAttemptNumber(ctx), ctx.Value(contextKey{}))
				return nil
			},
			OnRetry: func(_ context.Context, retry bide.Retry) { h.logf("retry %v", retry) },
		}
	}, func(t *testing.T, h *harness) {
		assertEqual(t, "context value", inspectMachine(h, (*turn).Context).Value(contextKey{}), any("value"))
		advanceTime(4 * time.Second)
		h.failRun()
		h.failRun()
		h.expectLog("4s retry {1 down 6s 4s}", "10s before 2 value", "10s start 2")
		assertErrorIs(t, h.Err(), bide.ErrMaxRetryDuration, errDown)
	})
}

func TestBudgetStopsRestarts(t *testing.T) {
	runSupervised(t, func(h *harness, s *supervision) {
		var err error
		s.policy.Budget, err = bide.NewBudget(2, 1)
		requireNoError(h.t, err)
	}, func(t *testing.T, h *harness) {
		h.failRun()
		assertErrorIs(t, h.Err(), bide.ErrBudget, errDown)
	})
}

func TestBeforeAttemptCanPreventARestart(t *testing.T) {
	errRefused := errors.New("refused")
	runSupervised(t, func(_ *harness, s *supervision) {
		s.policy.BeforeAttempt = func(ctx context.Context) error {
			return []error{nil, errRefused}[bide.GetAttemptNumber(ctx)-1]
		}
	}, func(t *testing.T, h *harness) {
		h.failRun()
		h.expectLog("0s terminate 1 []")
		assertErrorIs(t, h.Err(), errRefused, errDown)
	})
	runSupervised(t, func(_ *harness, s *supervision) {
		s.policy.BeforeAttempt = func(ctx context.Context) error {
			if bide.GetAttemptNumber(ctx) > 1 {
				<-ctx.Done()
			}
			return ctx.Err()
		}
	}, func(t *testing.T, h *harness) {
		h.failRun()
		advanceTime(time.Minute)
		h.StopNow(nil)
		requireNoError(t, h.Stop(t.Context()))
	})
}

func TestPanicInAHookIsFinal(t *testing.T) {
	for _, crash := range []func(){raisePanic, callGoexit} {
		for _, policy := range []bide.Policy{
			{RetryIf: func(error) bool { crash(); return true }},
			{OnRetry: func(context.Context, bide.Retry) { crash() }},
			{Backoff: everySecond.MaxAttempts(1), OnDone: func(context.Context, bide.Outcome) { crash() }},
		} {
			runSupervised(t, func(_ *harness, s *supervision) { s.policy = policy }, func(t *testing.T, h *harness) {
				h.failRun()
				h.expectLog("0s terminate 1 []")
				if _, ok := errors.AsType[*bide.PanicError](h.Err()); !ok {
					t.Errorf("got %v, expected a PanicError", h.Err())
				}
			})
		}
	}
}

func TestPanicInTerminateRestarts(t *testing.T) {
	runSupervised(t, func(_ *harness, s *supervision) {
		s.spec.Terminate = func(exit) { panic("in Terminate") }
	}, func(t *testing.T, h *harness) {
		h.failRun()
		assertErrorIs(t, h.GetStatus().LastErr, errDown)
		assertErrorContains(t, h.GetStatus().LastErr, "in Terminate")
		h.expectLog("1s start 2")
	})
}

func TestPanicInNewStateRestartsWithoutTerminate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var terminatedRuns []int
		s := &spec{Handle: runCommand, Terminate: func(x exit) { terminatedRuns = append(terminatedRuns, *x.Data) }}
		runCount := 0
		m, err := s.StartSupervised(t.Context(), silentRestarts, func() (string, int) {
			if runCount++; runCount == 2 {
				panic("in newState")
			}
			return "idle", runCount
		})
		requireNoError(t, err)
		requireNoError(t, m.Cast(command(func(t *turn) next { return t.Stop(errDown) })))
		advanceTime(time.Second)
		assertErrorContains(t, m.GetStatus().LastErr, "in newState")
		assertEqual(t, "state", m.GetStatus().State, "idle")
		runNumber, err := statem.Call(t.Context(), m, &request{})
		requireNoError(t, errors.Join(err, m.Stop(t.Context())))
		assertEqual(t, "run number", runNumber, 3)
		assertEqual(t, "terminated runs", terminatedRuns, []int{1, 3})
	})
}

func TestOnRetryGetsTheErrorWithoutMarks(t *testing.T) {
	var retries []bide.Retry
	runSupervised(t, func(_ *harness, s *supervision) {
		s.policy.OnRetry = func(_ context.Context, retry bide.Retry) { retries = append(retries, retry) }
	}, func(t *testing.T, h *harness) {
		h.run(func(t *turn) next { return t.Stop(bide.RetryAfter(errDown, time.Minute)) })
		assertEqual(t, "error", retries[0].Err, errDown)
		assertEqual(t, "pause is at least a minute", retries[0].Pause >= time.Minute, true)
	})
}

func TestTaskOfAChildMachineCanCallItsParent(t *testing.T) {
	runInBubble(t, func(t *testing.T, parent *harness) {
		result := make(chan error, 1)
		child := &spec{Handle: runCommand, Init: func(t *turn) next {
			t.StartStateTask(func(ctx context.Context, _ func(any) error) {
				_, err := statem.Call(ctx, parent.machine, &request{})
				result <- err
			})
			return t.Keep()
		}}
		parent.run(func(t *turn) next {
			_, err := child.StartSupervised(t.Context(), silentRestarts, newIdleState)
			requireNoError(parent.t, err)
			time.Sleep(time.Second) // the task calls before this handler returns
			return t.Keep()
		})
		requireNoError(t, <-result)
	})
}

func TestTaskPanicRestartsOnlyItsOwnRun(t *testing.T) {
	discardDefaultLog(t)
	runSupervised(t, nil, func(_ *testing.T, h *harness) {
		h.run(func(t *turn) next {
			for _, delay := range []time.Duration{time.Second, time.Minute} {
				t.StartStateTask(func(context.Context, func(any) error) { time.Sleep(delay); panic(errDown) })
			}
			return t.Keep()
		})
		h.expectLog("1s terminate 1 []", "2s start 2")
	})
}

func TestSupervisedMachineHasNoGoroutine(t *testing.T) {
	policy := silentRestarts
	policy.Backoff = backoff.Constant(time.Hour)
	m, err := (&spec{Handle: runCommand}).StartSupervised(t.Context(), policy, newIdleState)
	requireNoError(t, err)
	goleak.VerifyNone(t, goleak.IgnoreAnyFunction("testing.(*M).Run"))
	_, err = statem.Call(t.Context(), m, &request{run: func(*turn, *request) next { panic(errDown) }})
	assertErrorIs(t, err, statem.ErrRestarting)
	requireNoError(t, m.Cast(nil))
	goleak.VerifyNone(t, goleak.IgnoreAnyFunction("testing.(*M).Run"))
	requireNoError(t, m.Stop(t.Context()))
}

func TestStartSupervisedErrors(t *testing.T) {
	discardDefaultLog(t)
	s := &spec{Handle: runCommand}
	for message, policy := range map[string]bide.Policy{
		"bad Policy.Timeout":      {Timeout: 1},
		"bad Policy.IdleTimeout":  {IdleTimeout: 1},
		"bad Policy.TotalTimeout": {TotalTimeout: 1},
		"bad Policy.LastChance":   {LastChance: 1},
		"bad Policy.Abandon":      {Abandon: true},
		"bad Policy.Throttle":     {Throttle: new(bide.Throttle)},
		"bad Policy.ResetAfter":   {ResetAfter: -1},
		"no attempt made":         {Backoff: everySecond.MaxAttempts(0)},
	} {
		_, err := s.StartSupervised(t.Context(), policy, newIdleState)
		assertErrorContains(t, err, message)
	}
	_, err := s.StartSupervised(t.Context(), silentRestarts, nil)
	assertErrorContains(t, err, "newState is nil")
	_, err = new(spec).StartSupervised(t.Context(), silentRestarts, newIdleState)
	assertErrorContains(t, err, "bad Spec.Handle")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = s.StartSupervised(ctx, silentRestarts, func() (string, int) { panic("a run began") })
	assertEqual(t, "error", err, context.Canceled)

	s.Init = func(t *turn) next { return t.Stop(bide.Permanent(errDown)) }
	_, err = s.StartSupervised(t.Context(), silentRestarts, newIdleState)
	assertErrorIs(t, err, bide.ErrPermanent, errDown)
}
