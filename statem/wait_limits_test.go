package statem_test

import (
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/statem"
)

func TestFailedWaitDoesNotEndInItsSuccessState(t *testing.T) {
	runInBubble(t, func(_ *testing.T, h *harness) {
		h.goTo("up")
		h.startWait(&wait{Attempt: h.newAttempt(errDown), Backoff: everySecond.MaxAttempts(1), During: new("dialing"), Success: up})
		h.expectLog("0s idle>up", "0s up>dialing", "0s try", "0s dialing>dialing")
	})
}

func TestTotalTimeout(t *testing.T) {
	t.Run("ends the wait before a pause that would pass it", func(t *testing.T) {
		runInBubble(t, func(t *testing.T, h *harness) {
			h.startWait(&wait{Attempt: h.newAttempt(errDown), Backoff: everySecond, TotalTimeout: 2500 * ms, Failure: down})
			h.expectLog("0s try", "1s try", "2s try", "2s idle>down")
			assertErrorIs(t, h.getWaitErr(), bide.ErrTotalTimeout, errDown)
		})
	})
	t.Run("includes the first pause", func(t *testing.T) {
		runInBubble(t, func(t *testing.T, h *harness) {
			h.startWait(&wait{Attempt: h.newAttempt(nil), Simple: &statem.Simple{Delay: time.Minute}, TotalTimeout: time.Second, Failure: down})
			h.expectLog("1s idle>down")
			assertErrorIs(t, h.getWaitErr(), bide.ErrTotalTimeout)
		})
	})
	t.Run("forbids an attempt that a slow handler delayed", func(t *testing.T) {
		runInBubble(t, func(t *testing.T, h *harness) {
			h.startWait(&wait{Attempt: h.newAttempt(errDown), Backoff: everySecond, TotalTimeout: 2 * time.Second, Failure: down})
			h.run(func(t *turn) next { time.Sleep(3 * time.Second); return t.Keep() })
			h.expectLog("0s try", "3s idle>down")
			assertErrorIs(t, h.getWaitErr(), bide.ErrTotalTimeout, errDown)
		})
	})
	t.Run("interrupts a background attempt", func(t *testing.T) {
		runInBubble(t, func(t *testing.T, h *harness) {
			h.startWait(&wait{Background: h.newUncancellableTask(time.Minute), Backoff: everySecond, TotalTimeout: time.Second, Failure: down})
			h.expectLog("1s finished 0 total timeout reached", "1s idle>down", "1m0s ran: total timeout reached", "1m0s cleaned 7")
			assertErrorIs(t, h.getWaitErr(), bide.ErrTotalTimeout)
		})
	})
}

func TestTotalTimeoutCountsAcrossResumeWithin(t *testing.T) {
	for connectionLifetime, expected := range map[time.Duration]string{100 * ms: "down", 5 * time.Second: "up"} {
		dial := &wait{
			Attempt: func(string, *int) error { return nil }, Backoff: backoff.Constant(ms),
			ResumeWithin: 5 * time.Second, TotalTimeout: 10 * time.Second, Success: up, Failure: down,
		}
		runInBubble(t, func(t *testing.T, h *harness) {
			h.startWait(dial)
			advanceTime(9900 * ms)
			assertEqual(t, "state before the total timeout", h.GetStatus().State, "up")
			advanceTime(201 * ms)
			assertEqual(t, "state after the total timeout", h.GetStatus().State, expected)
		}, func(s *spec) {
			s.Enter = func(t *entry, _ string) statem.Stay {
				if t.State() == "up" {
					t.SetStateTimeout(connectionLifetime, command(func(t *turn) next { return t.Wait(dial) }))
				}
				return t.Keep()
			}
		})
	}
}

func TestWaitBudget(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		budget, err := bide.NewBudget(4, 1)
		requireNoError(t, err)
		h.startWait(&wait{Attempt: h.newAttempt(errDown), Backoff: backoff.Immediate(), Budget: budget})
		h.expectLogNow("0s try", "0s try", "0s idle>idle")
		assertErrorIs(t, h.getWaitErr(), bide.ErrBudget, errDown)
		assertEqual(t, "tokens after two failures", budget.GetTokens(), 2)
		h.startWait(&wait{Attempt: h.newAttempt(nil), Backoff: backoff.Immediate(), Budget: budget})
		assertEqual(t, "tokens after a success", budget.GetTokens(), 3)
	})
}

func TestResetBackoffRestartsTheSchedule(t *testing.T) {
	runInBubble(t, func(_ *testing.T, h *harness) {
		h.startWait(&wait{
			Attempt: h.newAttempt(errDown, errDown, bide.ResetBackoff(errDown), errDown),
			Backoff: backoff.Exponential(time.Second, 2).MaxAttempts(3),
		})
		h.expectLog("0s try", "1s try", "3s try", "4s try", "6s try", "6s idle>idle")
	})
}

func TestSkipPause(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		logProgressAndSkip := func(t *turn) next {
			attempts, lastErr := t.GetWaitProgress()
			h.logf("%d %v, skipped: %v %v", attempts, lastErr, t.SkipPause(), t.SkipPause())
			return t.Keep()
		}
		h.run(logProgressAndSkip)
		h.startWait(&wait{Attempt: h.newAttempt(errDown, errDown, nil), Backoff: backoff.Linear(time.Minute), Success: up})
		advanceTime(time.Second)
		h.run(logProgressAndSkip)
		h.expectLog("0s 0 <nil>, skipped: false false", "0s try", "1s 1 down, skipped: true false", "1s try", "2m1s try", "2m1s idle>up")
	})
}

func TestGetStatus(t *testing.T) {
	runInBubble(t, func(t *testing.T, h *harness) {
		assertEqual(t, "at the start", h.GetStatus(), status{State: "idle"})
		slowFailure := newBackgroundTask(func(string, *int) error { time.Sleep(time.Second); return errDown })
		h.startWait(&wait{Background: slowFailure, Backoff: backoff.Constant(time.Minute).MaxAttempts(2), During: new("dialing"), Failure: down})
		assertEqual(t, "during an attempt", h.GetStatus(), status{State: "dialing", Waiting: true})

		advanceTime(2 * time.Second)
		h.run(h.newPostponedEvent(1))
		release := h.blockHandler()
		h.cast("first", "second")
		assertEqual(t, "during a pause, with a blocked handler", h.GetStatus(), status{
			State: "dialing", Waiting: true, Attempts: 1, LastErr: errDown, NextAttempt: h.start.Add(61 * time.Second),
			MailboxLength: 2, BacklogLength: 1,
		})
		release()

		advanceTime(time.Hour)
		assertEqual(t, "after a failed wait", h.GetStatus(), status{State: "down", Attempts: 2, LastErr: errDown})
		h.startWait(&wait{Attempt: h.newAttempt(errDown, nil), Backoff: backoff.Immediate(), Success: up})
		assertEqual(t, "after a successful wait", h.GetStatus(), status{State: "up"})
		h.startWait(&wait{Attempt: h.newAttempt(errDown), Backoff: everySecond})
		h.goTo("off")
		assertEqual(t, "after a cancelled wait", h.GetStatus(), status{State: "off"})
		h.run(func(t *turn) next { return t.Stop(errDown) })
		assertEqual(t, "after the stop", h.GetStatus(), status{State: "off", LastErr: errDown})
	})
}
