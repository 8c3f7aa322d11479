package statem_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/statem"
)

var (
	up, down    = new("up"), new("down")
	everySecond = backoff.Constant(time.Second)
)

func TestAttemptResultDirectsTheWait(t *testing.T) {
	for name, c := range map[string]struct {
		results  []error
		expected []string
		reasons  []error
	}{
		"ok":    {[]error{nil}, []string{"0s try", "0s idle>up"}, nil},
		"retry": {[]error{errDown, errDown, nil}, []string{"0s try", "1s try", "2s try", "2s idle>up"}, nil},
		"error": {
			[]error{errDown, bide.Permanent(os.ErrPermission)},
			[]string{"0s try", "1s try", "1s idle>down"},
			[]error{bide.ErrPermanent, os.ErrPermission},
		},
		"retry after": {[]error{bide.RetryAfter(errDown, time.Minute), nil}, []string{"0s try", "1m0s try", "1m0s idle>up"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			runInBubble(t, func(t *testing.T, h *harness) {
				try := h.newAttempt(c.results...)
				h.startWait(&wait{Backoff: everySecond, Success: up, Failure: down, Attempt: func(state string, data *int) error {
					assertEqual(t, "state", state, "idle")
					*data++
					return try(state, data)
				}})
				h.expectLog(c.expected...)
				assertEqual(t, "data", h.getData(), len(c.results))
				assertEqual(t, "failed", h.getWaitErr() != nil, c.reasons != nil)
				assertErrorIs(t, h.getWaitErr(), c.reasons...)
			})
		})
	}
}

func TestStrategies(t *testing.T) {
	custom := func(pauses ...time.Duration) func(int, string, *int) (time.Duration, bool) {
		return func(n int, _ string, _ *int) (time.Duration, bool) {
			if n == len(pauses) {
				return 0, false
			}
			return pauses[n], true
		}
	}
	for name, c := range map[string]struct {
		wait     wait
		attempts string
		end      string
		reason   error
	}{
		"simple": {
			wait{Simple: &statem.Simple{Delay: 100 * ms, Time: 50 * ms, Exponent: 2, MaxAttempts: new(4)}},
			"100ms 250ms 550ms 1.1s", "1.1s", backoff.ErrMaxAttempts,
		},
		"simple, defaults":   {wait{Simple: &statem.Simple{MaxAttempts: new(3)}}, "0s 0s 0s", "0s", backoff.ErrMaxAttempts},
		"simple, exponent 0": {wait{Simple: &statem.Simple{Time: 7 * ms, MaxAttempts: new(3)}}, "0s 7ms 14ms", "14ms", backoff.ErrMaxAttempts},
		"simple, exponent -1": {
			wait{Simple: &statem.Simple{Time: 60 * ms, Exponent: -1, MaxAttempts: new(4)}},
			"0s 60ms 90ms 110ms", "110ms", backoff.ErrMaxAttempts,
		},
		"simple, exponent 0.5": {
			wait{Simple: &statem.Simple{Time: time.Second, Exponent: 0.5, MaxAttempts: new(3)}},
			"0s 1s 2.414213562s", "2.414213562s", backoff.ErrMaxAttempts,
		},
		"simple, limit 0":   {wait{Simple: &statem.Simple{Delay: time.Second, MaxAttempts: new(0)}}, "", "0s", backoff.ErrMaxAttempts},
		"custom":            {wait{Custom: custom(5*ms, 0, 1234567)}, "5ms 5ms 6.234567ms", "6.234567ms", backoff.ErrNoMorePauses},
		"custom, past five": {wait{Custom: custom(1, 1, 1, 1, 1, 1)}, "1ns 2ns 3ns 4ns 5ns 6ns", "6ns", backoff.ErrNoMorePauses},
		"custom, none":      {wait{Custom: custom()}, "", "0s", backoff.ErrNoMorePauses},
		"schedule":          {wait{Backoff: backoff.Exponential(time.Second, 2).MaxAttempts(4)}, "0s 1s 3s 7s", "7s", backoff.ErrMaxAttempts},
		"schedule, limit 0": {wait{Backoff: everySecond.MaxAttempts(0)}, "", "0s", backoff.ErrMaxAttempts},
		"schedule, retries": {wait{Backoff: everySecond.MaxRetries(0)}, "0s", "0s", backoff.ErrMaxRetries},
		"schedule, elapsed": {wait{Backoff: backoff.Linear(time.Second).MaxElapsed(5 * time.Second)}, "0s 1s 3s", "3s", backoff.ErrMaxElapsed},
		"schedule, list":    {wait{Backoff: backoff.Custom(9*ms, 8*ms)}, "0s 9ms 17ms", "17ms", backoff.ErrNoMorePauses},
	} {
		t.Run(name, func(t *testing.T) {
			runInBubble(t, func(t *testing.T, h *harness) {
				c.wait.Attempt, c.wait.Failure = h.newAttempt(errDown), down
				h.startWait(&c.wait)
				var expected []string
				for at := range strings.FieldsSeq(c.attempts) {
					expected = append(expected, at+" try")
				}
				h.expectLog(append(expected, c.end+" idle>down")...)
				err, ok := errors.AsType[*bide.Error](h.getWaitErr())
				if !ok {
					t.Fatalf("WaitErr is %v", h.getWaitErr())
				}
				assertErrorIs(t, err, c.reason)
				assertEqual(t, "attempts", err.Attempts, len(expected))
				assertEqual(t, "matches the last error", errors.Is(err, errDown), len(expected) > 0)
			})
		})
	}
}

func TestWaitHasNoLimitOfItsOwn(t *testing.T) {
	for _, w := range []wait{{Backoff: everySecond}, {Simple: &statem.Simple{Time: time.Second}}} {
		runInBubble(t, func(t *testing.T, h *harness) {
			w.Attempt = func(_ string, n *int) error { *n++; return errDown }
			h.startWait(&w)
			advanceTime(time.Hour)
			assertEqual(t, "attempts", h.getData(), 3601)
		})
	}
}

func TestSimpleJitter(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		pauses := [2]map[time.Duration]bool{{}, {}}
		for range 50 {
			n, last := 0, time.Now()
			h.startWait(&wait{
				Simple: &statem.Simple{Delay: 100 * ms, Time: time.Second, Jitter: 10 * ms, MaxAttempts: new(2)},
				Attempt: func(string, *int) error {
					pause := time.Since(last)
					if jitter := pause - 100*ms - time.Duration(n)*time.Second; jitter < 0 || jitter > 10*ms {
						t.Errorf("pause %d is %v", n, pause)
					}
					pauses[n][pause] = true
					n, last = n+1, time.Now()
					return errDown
				},
			})
			advanceTime(time.Minute)
		}
		if len(pauses[0]) < 40 || len(pauses[1]) < 40 {
			t.Errorf("pauses are not spread: %v", pauses)
		}
	})
}

func TestCustomSeesStateAndChangesData(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		custom := func(n int, state string, data *int) (time.Duration, bool) {
			h.logf("asked %d in %s", n, state)
			*data += 10
			return time.Second, n < 2
		}
		h.startWait(&wait{Attempt: h.newAttempt(errDown), Custom: custom, During: new("dialing")})
		h.expectLog("0s idle>dialing", "0s asked 0 in dialing", "1s try", "1s asked 1 in dialing",
			"2s try", "2s asked 2 in dialing", "2s dialing>idle")
		assertEqual(t, "data", h.getData(), 30)

		h.startWait(&wait{Attempt: h.newAttempt(bide.Permanent(errDown)), Custom: custom})
		h.expectLog("1h0m0s asked 0 in idle", "1h0m1s try", "1h0m1s idle>idle")
	})
}

func TestTiming(t *testing.T) {
	for timing, expected := range map[bide.Timing][]string{
		bide.Relative: {"0s try", "1.3s try", "3.8s try", "5.1s try", "5.1s idle>idle"},
		bide.Absolute: {"0s try", "1s try", "2.5s try", "3.5s try", "3.5s idle>idle"},
	} {
		for _, background := range []bool{false, true} {
			runInBubble(t, func(_ *testing.T, h *harness) {
				durations := []time.Duration{300 * ms, 1500 * ms, 300 * ms, 0}
				w := &wait{Backoff: everySecond.MaxAttempts(4), Timing: timing, Attempt: func(string, *int) error {
					h.logf("try")
					time.Sleep(durations[0])
					durations = durations[1:]
					return errDown
				}}
				if background {
					w.Background, w.Attempt = newBackgroundTask(w.Attempt), nil
				}
				h.startWait(w)
				h.expectLog(expected...)
			})
		}
	}
}

func TestEndStatesDefaultToWhereTheWaitBegan(t *testing.T) {
	for _, result := range []error{nil, bide.Permanent(errDown)} {
		runInBubble(t, func(_ *testing.T, h *harness) {
			h.startWait(&wait{Attempt: h.newAttempt(result), Backoff: everySecond})
			h.expectLogNow("0s try", "0s idle>idle")
			h.startWait(&wait{Attempt: h.newAttempt(result), Backoff: everySecond, During: new("dialing")})
			h.expectLogNow("0s idle>dialing", "0s try", "0s dialing>idle")
			h.startWait(&wait{Attempt: h.newAttempt(result), Backoff: everySecond, Success: new(""), Failure: new("")})
			h.expectLogNow("0s try", "0s idle>")
			h.startWait(&wait{Attempt: h.newAttempt(result), Backoff: everySecond, During: new("")})
			h.expectLog("0s >", "0s try", "0s >")
		})
	}
}

func TestStartUpMayWait(t *testing.T) {
	attempt := func(_ string, n *int) error {
		if *n++; *n < 3 {
			return errDown
		}
		return nil
	}
	runInBubble(t, func(_ *testing.T, h *harness) { h.expectLog("2s dialing>up") }, func(s *spec) {
		s.Init = func(t *turn) next {
			return t.Wait(&wait{Attempt: attempt, Backoff: everySecond, During: new("dialing"), Success: up})
		}
	})
}

func TestWaitThatIsNotReturnedDoesNothing(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		h.run(func(t *turn) next {
			keep := t.Keep()
			t.Wait(&wait{Attempt: h.newAttempt(nil), Backoff: everySecond})
			return keep
		})
		assertEqual(t, "waiting", inspectMachine(h, (*turn).Waiting), false)
		h.expectLog()
	})
}

func TestEnterHandlerCannotWait(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil && os.Getenv("CI") == "" {
		t.Skip(err) // as under Wine
	}
	out, err := exec.Command("go", "build", "-o", os.DevNull, "./testdata/enterwait").CombinedOutput()
	if err == nil {
		t.Fatal("an enter handler that starts a wait compiles")
	}
	for _, expected := range []string{`t\.Wait undefined`, `t\.Goto undefined`, `cannot use .*Next\[int\].* as statem\.Stay`} {
		if !regexp.MustCompile(expected).Match(out) {
			t.Errorf("the compiler did not say %s:\n%s", expected, out)
		}
	}
}

// newPostponedEvent returns an event that is logged, and postponed the first n times.
func (h *harness) newPostponedEvent(n int) command {
	return func(t *turn) next {
		h.logf("postponed event, waiting: %v", t.Waiting())
		if n--; n >= 0 {
			return t.Keep().Postpone()
		}
		return t.Keep()
	}
}

func TestStartingAndEndingAreStateChanges(t *testing.T) {
	runInBubble(t, func(_ *testing.T, h *harness) {
		h.run(h.newPostponedEvent(2))
		h.run(func(t *turn) next {
			t.SetStateTimeout(500*ms, "old state timeout")
			t.SetEventTimeout(500*ms, "old event timeout")
			t.SetNamedTimeout("x", 600*ms, "named timeout")
			t.SetNamedTimeout("y", 5*time.Second, "late named timeout")
			return t.Keep()
		})
		h.startWait(&wait{Attempt: h.newAttempt(errDown, nil), Backoff: everySecond})
		advanceTime(700 * ms)
		h.run(func(t *turn) next {
			t.SetStateTimeout(time.Second, "the wait's state timeout")
			t.SetEventTimeout(time.Second, "the wait's event timeout")
			return t.Keep()
		})
		h.expectLog("0s postponed event, waiting: false", "0s postponed event, waiting: true", "0s try",
			"600ms named timeout in idle", "1s try", "1s idle>idle", "1s postponed event, waiting: false",
			"5s late named timeout in idle")
	})
}

func TestTimeoutsSetWithAWaitRunInsideIt(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		h.run(func(t *turn) next {
			t.SetEventTimeout(1500*ms, "no event") // an attempt is none
			t.SetStateTimeout(3*time.Second, command(func(t *turn) next { return t.Goto("late") }))
			return t.Wait(&wait{Attempt: h.newAttempt(errDown), Backoff: everySecond})
		})
		h.expectLog("0s try", "1s try", "1.5s no event in idle", "2s try", "3s idle>late")
		requireNoError(t, h.getWaitErr())
	})
}

func TestHandlerServesDuringAWait(t *testing.T) {
	for state, during := range map[string]*string{"idle": nil, "dialing": new("dialing")} {
		runInBubble(t, func(t *testing.T, h *harness) {
			h.startWait(&wait{Attempt: h.newAttempt(errDown, nil), Backoff: everySecond, During: during, Success: up})
			advanceTime(500 * ms)
			h.takeLog()
			h.cast("event")
			h.goTo(state)
			h.run((*turn).Repeat)
			assertEqual(t, "waiting", inspectMachine(h, (*turn).Waiting), true)
			h.expectLog("500ms event in "+state, "500ms "+state+">"+state, "1s try", "1s "+state+">up")
			assertEqual(t, "waiting", inspectMachine(h, (*turn).Waiting), false)
		})
	}
}

func TestCancellingAWait(t *testing.T) {
	for name, c := range map[string]struct {
		cancel   command
		expected []string
	}{
		"state change": {func(t *turn) next { return t.Goto("off") }, []string{"0s idle>off"}},
		"stop":         {func(t *turn) next { return t.Stop(nil) }, nil},
		"another wait": {func(t *turn) next {
			ok := func(string, *int) error { return nil }
			return t.Wait(&wait{Attempt: ok, Simple: &statem.Simple{Delay: time.Minute}, During: new("other")})
		}, []string{"0s idle>other", "1m0s other>idle"}},
	} {
		t.Run(name+" during a pause", func(t *testing.T) {
			runInBubble(t, func(_ *testing.T, h *harness) {
				h.startWait(&wait{Attempt: h.newAttempt(errDown), Backoff: everySecond})
				h.expectLogNow("0s try")
				h.run(c.cancel)
				h.expectLog(c.expected...)
			})
		})
		t.Run(name+" with an attempt queued", func(t *testing.T) {
			runInBubble(t, func(_ *testing.T, h *harness) {
				release := h.blockHandler()
				h.startWait(&wait{Attempt: h.newAttempt(errDown), Backoff: everySecond})
				h.run(c.cancel)
				release()
				h.expectLog(c.expected...)
			})
		})
	}
}

func TestBurstOfWaitsJoinsTheFirst(t *testing.T) {
	for _, during := range []*string{nil, new("dialing")} {
		runInBubble(t, func(t *testing.T, h *harness) {
			h.startWait(&wait{Attempt: h.newAttempt(errDown, errDown, nil), Backoff: backoff.Linear(time.Second), During: during, Success: up})
			h.takeLog()
			other, handled := &wait{Attempt: h.newAttempt(nil), Backoff: backoff.Immediate(), During: during, Success: down}, 0
			for range 20 {
				h.run(func(t *turn) next {
					if handled++; t.State() == "up" {
						return t.Keep()
					}
					return t.Wait(other).Postpone()
				})
				advanceTime(10 * ms)
			}
			from := "idle"
			if during != nil {
				from = *during
			}
			h.expectLog("1s try", "3s try", "3s "+from+">up")
			assertEqual(t, "handler calls", handled, 40)
		})
	}
}

func TestAttemptsQueueBehindTheMailbox(t *testing.T) {
	runInBubble(t, func(_ *testing.T, h *harness) {
		n, release := 0, h.blockHandler()
		h.startWait(&wait{Backoff: backoff.Immediate().MaxAttempts(3), Attempt: func(string, *int) error {
			h.logf("try")
			n++
			h.cast(fmt.Sprint("cast ", n))
			return errDown
		}})
		h.cast("early")
		release()
		h.expectLog("0s early in idle", "0s try", "0s cast 1 in idle", "0s try", "0s cast 2 in idle", "0s try",
			"0s idle>idle", "0s cast 3 in idle")
	})
	runInBubble(t, func(_ *testing.T, h *harness) {
		h.startWait(&wait{Attempt: h.newAttempt(nil), Simple: &statem.Simple{Delay: time.Second}})
		release := h.blockHandler()
		h.cast("before")
		advanceTime(2 * time.Second)
		h.cast("after")
		release()
		h.expectLog("2s before in idle", "2s try", "2s idle>idle", "2s after in idle")
	})
}

func TestEndlessWaitsDoNotStarveTheMailbox(t *testing.T) {
	for _, limit := range []int{0, 1, backoff.Unlimited} {
		w := &wait{Attempt: func(string, *int) error { return errDown }, Backoff: backoff.Immediate().MaxAttempts(limit)}
		m := startMachine(t, &spec{Handle: runCommand})
		requireNoError(t, m.Cast(command(func(t *turn) next { return t.Wait(w).Postpone() })))
		for range 100 {
			mustCall(t.Context(), t, m, nil)
		}
		requireNoError(t, m.Stop(t.Context()))
	}
}

func TestResumeWithin(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		w := &wait{Attempt: h.newAttempt(errDown, nil), Backoff: backoff.Exponential(time.Second, 2).MaxAttempts(4), ResumeWithin: 10 * time.Second}
		restartWait := func(after time.Duration, expected ...string) {
			t.Helper()
			h.start = time.Now()
			h.startWait(w)
			advanceTime(after)
			h.expectLogNow(expected...)
		}
		restartWait(5*time.Second, "0s try", "1s try", "1s idle>idle")
		restartWait(5*time.Second, "2s try", "2s idle>idle")
		restartWait(14*time.Second, "4s try", "4s idle>idle") // and this success lasts
		restartWait(time.Second, "0s try", "0s idle>idle")
		restartWait(time.Second, "1s try", "1s idle>idle")
		restartWait(2*time.Second, "2s try", "2s idle>idle")
		restartWait(4*time.Second, "4s try", "4s idle>idle")
		restartWait(time.Second, "0s idle>idle")
		assertErrorIs(t, h.getWaitErr(), backoff.ErrMaxAttempts)
		restartWait(time.Second, "0s try", "0s idle>idle") // a failure is not resumed
		requireNoError(t, h.getWaitErr())

		w = &wait{Attempt: w.Attempt, Backoff: w.Backoff}
		restartWait(time.Second, "0s try", "0s idle>idle")
	})
}

func TestEnterCallReadsWhyTheWaitFailed(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		h.startWait(&wait{Attempt: h.newAttempt(errDown), Backoff: everySecond.MaxAttempts(3), Failure: down})
		<-h.Done()
		assertEqual(t, "reason", h.Err().Error(), "gave up after 3 attempts in 2s (max-attempts reached): down")
	}, func(s *spec) {
		s.Enter = func(t *entry, _ string) statem.Stay {
			if t.State() == "down" {
				return t.Stop(t.WaitErr())
			}
			return t.Keep()
		}
	})
}

func TestInvalidWaitStopsTheMachine(t *testing.T) {
	failAttempt := func(string, *int) error { return errDown }
	simple := func(s statem.Simple) *wait { return &wait{Attempt: failAttempt, Simple: &s} }
	newNegativePauseWait := func(bad int) *wait {
		return &wait{Attempt: failAttempt, Custom: func(n int, _ string, _ *int) (time.Duration, bool) {
			return time.Duration(bad - n - 1), true
		}}
	}
	slow := newBackgroundTask(failAttempt)
	slow.Timeout = -1
	for _, c := range []struct {
		wait    *wait
		message string
	}{
		{nil, "bad Wait: it is nil"},
		{&wait{Backoff: everySecond}, "no callback: set Attempt or Background"},
		{&wait{Attempt: failAttempt, Background: newBackgroundTask(failAttempt), Backoff: everySecond}, "two callbacks"},
		{&wait{Attempt: failAttempt}, "no strategy: set Backoff, Simple or Custom"},
		{&wait{Attempt: failAttempt, Backoff: everySecond, Simple: &statem.Simple{}}, "several strategies"},
		{&wait{Attempt: failAttempt, Backoff: backoff.Constant(-1)}, "bad Wait.Backoff: first is -1ns"},
		{&wait{Attempt: failAttempt, Backoff: everySecond, Timing: 2}, "bad Wait.Timing"},
		{&wait{Attempt: failAttempt, Backoff: everySecond, ResumeWithin: -1}, "bad Wait.ResumeWithin: -1ns is negative"},
		{&wait{Attempt: failAttempt, Backoff: everySecond, TotalTimeout: -1}, "bad Wait.TotalTimeout: -1ns is negative"},
		{&wait{Background: task{}, Backoff: everySecond}, "bad Task.Run"},
		{&wait{Background: slow, Backoff: everySecond}, "bad Task.Timeout"},
		{simple(statem.Simple{Delay: -1}), "bad Simple.Delay"},
		{simple(statem.Simple{Time: -1}), "bad Simple.Time"},
		{simple(statem.Simple{Jitter: -1}), "bad Simple.Jitter"},
		{simple(statem.Simple{MaxAttempts: new(-1)}), "bad Simple.MaxAttempts"},
		{simple(statem.Simple{Exponent: math.NaN()}), "bad Simple.Exponent"},
		{newNegativePauseWait(0), "Wait.Custom: -1ns is negative"},
		{newNegativePauseWait(2), "Wait.Custom: -1ns is negative"},
	} {
		runInBubble(t, func(t *testing.T, h *harness) {
			h.startWait(c.wait)
			h.expectLog()
			assertErrorContains(t, h.Err(), c.message)
			if c.wait == nil || c.wait.Custom == nil {
				assertErrorContains(t, c.wait.Validate(), c.message)
			}
		})
	}
}
