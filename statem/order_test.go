package statem_test

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bide/bide/backoff"
	"github.com/bide/bide/statem"
)

type (
	stringSpec = statem.Spec[string, int, string]
	stringTurn = statem.Turn[string, int, string]
	stringWait = statem.Wait[string, int]
)

func startStringMachine(t *testing.T, spec stringSpec) *statem.Machine[string, int, string] {
	m, err := spec.Start("a", 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = m.Stop(t.Context()) })
	return m
}

// A timeout that expires under a slow handler keeps its order among later
// events, whatever the timer was set for before.
func TestExpiredTimeoutKeepsItsOrder(t *testing.T) {
	for name, earlier := range map[string]func(*stringTurn){
		"nothing":        func(u *stringTurn) { _ = u.Cast("slow") },
		"cancelled":      func(u *stringTurn) { _ = u.Cast("slow"); u.SetEventTimeout(time.Second, "never") },
		"the slow event": func(u *stringTurn) { u.SetNamedTimeout("x", time.Second, "slow") },
	} {
		synctest.Test(t, func(t *testing.T) {
			var seen []string
			m := startStringMachine(t, stringSpec{
				MaxMailbox: 2, // the machine's internal messages do not count
				Init: func(u *stringTurn) statem.Next[string] {
					earlier(u)
					u.SetStateTimeout(2*time.Second, "deadline")
					return u.Keep()
				},
				Handle: func(u *stringTurn, e string) statem.Next[string] {
					if seen = append(seen, e); e == "slow" {
						time.Sleep(5 * time.Second)
					}
					return u.Keep()
				},
			})
			time.Sleep(1500 * time.Millisecond)
			early := m.Cast("early")
			time.Sleep(time.Second)
			err := errors.Join(early, m.Cast("late"), m.Stop(t.Context()))
			if expected := []string{"slow", "early", "deadline", "late"}; err != nil || !slices.Equal(seen, expected) {
				t.Errorf("%s: got %v, %v; expected %v", name, seen, err, expected)
			}
		})
	}
}

func TestResumeIgnoresOtherWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dials, logins := 0, 0
		dial := stringWait{
			Attempt: func(string, *int) error { dials++; return nil },
			Backoff: backoff.Exponential(10*time.Millisecond, 2).MaxAttempts(8), ResumeWithin: time.Minute,
			During: new("dialing"), Success: new("connected"), Failure: new("dead"),
		}
		login := stringWait{
			Attempt: func(string, *int) error {
				if logins++; logins%3 != 0 {
					return errors.New("busy")
				}
				return nil
			},
			Backoff: backoff.Constant(time.Millisecond), ResumeWithin: time.Minute,
			During: new("logging in"), Success: new("dropped"),
		}
		m := startStringMachine(t, stringSpec{
			Init: func(u *stringTurn) statem.Next[string] { return u.Wait(&dial) },
			Enter: func(u *statem.Entry[string, int, string], _ string) statem.Stay {
				_ = u.Cast(u.State())
				return u.Keep()
			},
			Handle: func(u *stringTurn, e string) statem.Next[string] {
				switch e {
				case "connected":
					return u.Wait(&login)
				case "dropped":
					return u.Wait(&dial)
				}
				return u.Keep()
			},
		})
		time.Sleep(time.Minute)
		if err := m.Stop(t.Context()); err != nil || dials != 8 || logins != 24 {
			t.Errorf("%d dials, %d logins, %v; expected 8 and 24", dials, logins, err)
		}
	})
}

func TestPostponedDistinguishesRetriedEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen []string
		dial := stringWait{
			Attempt: func(_ string, n *int) error {
				if *n++; *n <= 2 {
					return errors.New("down")
				}
				return nil
			},
			Backoff: backoff.Constant(time.Second).MaxAttempts(2), Success: new("up"),
		}
		m := startStringMachine(t, stringSpec{Handle: func(u *stringTurn, e string) statem.Next[string] {
			switch {
			case u.State() == "up":
				seen = append(seen, e+" served")
			case u.Postponed() && u.WaitErr() != nil:
				seen = append(seen, e+" failed")
			default:
				return u.Wait(&dial).Postpone()
			}
			return u.Keep()
		}})
		for _, e := range []string{"first", "second"} {
			_ = m.Cast(e)
			time.Sleep(time.Minute)
		}
		if expected := []string{"first failed", "second served"}; m.Stop(t.Context()) != nil || !slices.Equal(seen, expected) {
			t.Errorf("got %v, expected %v", seen, expected)
		}
	})
}
