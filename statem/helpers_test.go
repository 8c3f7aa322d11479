package statem_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/bide/bide/statem"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const ms = time.Millisecond

var errDown = errors.New("down")

// The types of most machines in these tests.
type (
	turn    = statem.Turn[string, int, any]
	entry   = statem.Entry[string, int, any]
	next    = statem.Next[string]
	spec    = statem.Spec[string, int, any]
	exit    = statem.Exit[string, int, any]
	wait    = statem.Wait[string, int]
	status  = statem.Status[string]
	machine = statem.Machine[string, int, any]
)

// A command is an event that the handler runs.
type command func(*turn) next

// A request is a call. With no run function it is answered with the data.
type request struct {
	statem.Request[int]
	run func(*turn, *request) next
}

// runCommand is the handler that runs commands and requests.
func runCommand(t *turn, event any) next {
	switch e := event.(type) {
	case command:
		return e(t)
	case *request:
		if e.run != nil {
			return e.run(t, e)
		}
		e.Reply(t.Data)
	}
	return t.Keep()
}

// A harness is a machine in a synctest bubble, started in the state "idle". It logs its enter
// calls and its events of type string, with their times.
type harness struct {
	*machine
	t     *testing.T
	start time.Time

	mu  sync.Mutex
	log []string
}

// runInBubble runs test on a harness, after applying options to its Spec.
func runInBubble(t *testing.T, test func(*testing.T, *harness), options ...func(*spec)) {
	t.Helper()
	runWithStart(t, func(_ *harness, s *spec) (*machine, error) { return s.Start("idle", 0) }, test, options...)
}

func runWithStart(t *testing.T, start func(*harness, *spec) (*machine, error), test func(*testing.T, *harness), options ...func(*spec)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		h := &harness{t: t, start: time.Now()}
		s := &spec{
			Handle: func(t *turn, event any) next {
				if text, ok := event.(string); ok {
					h.logf("%s in %s", text, t.State())
				}
				return runCommand(t, event)
			},
			Enter: func(t *entry, from string) statem.Stay {
				h.logf("%s>%s", from, t.State())
				return t.Keep()
			},
		}
		for _, option := range options {
			option(s)
		}
		var err error
		h.machine, err = start(h, s)
		requireNoError(t, err)
		h.takeLog()
		test(t, h)
		_ = h.Stop(context.Background())
	})
}

func (h *harness) logf(format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.log = append(h.log, fmt.Sprint(time.Since(h.start), " ", fmt.Sprintf(format, args...)))
}

func (h *harness) takeLog() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	log := h.log
	h.log = nil
	return log
}

// expectLog lets an hour pass, and checks what was logged since it last did.
func (h *harness) expectLog(expected ...string) {
	h.t.Helper()
	advanceTime(time.Hour)
	h.expectLogNow(expected...)
}

func (h *harness) expectLogNow(expected ...string) {
	h.t.Helper()
	synctest.Wait()
	if actual := h.takeLog(); !slices.Equal(actual, expected) {
		h.t.Errorf("log:\n  actual %q\nexpected %q", actual, expected)
	}
}

func (h *harness) run(o command) {
	h.t.Helper()
	h.cast(o)
	synctest.Wait()
}

func (h *harness) cast(events ...any) {
	h.t.Helper()
	for _, e := range events {
		requireNoError(h.t, h.Cast(e))
	}
}

func (h *harness) startWait(w *wait) { h.run(func(t *turn) next { return t.Wait(w) }) }
func (h *harness) goTo(state string) { h.run(func(t *turn) next { return t.Goto(state) }) }

// blockHandler holds the machine in a handler until release is called.
func (h *harness) blockHandler() (release func()) {
	gate := make(chan struct{})
	h.run(func(t *turn) next { <-gate; return t.Keep() })
	return func() { close(gate) }
}

// inspectMachine returns the result of inspect, called in a handler.
func inspectMachine[T any](h *harness, inspect func(*turn) T) (v T) {
	h.run(func(t *turn) next { v = inspect(t); return t.Keep() })
	return v
}

func (h *harness) getData() int      { return inspectMachine(h, func(t *turn) int { return t.Data }) }
func (h *harness) getWaitErr() error { return inspectMachine(h, (*turn).WaitErr) }

// startCall makes a call on a new goroutine, and returns a channel for its error.
func (h *harness) startCall(ctx context.Context, a *request) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := statem.Call(ctx, h.machine, a)
		result <- err
	}()
	synctest.Wait()
	return result
}

// newAttempt returns an Attempt that logs itself, and gives results and then the
// last of them for ever.
func (h *harness) newAttempt(results ...error) func(string, *int) error {
	return func(string, *int) error {
		h.logf("try")
		err := results[0]
		if len(results) > 1 {
			results = results[1:]
		}
		return err
	}
}

func postponeCall(t *turn, _ *request) next  { return t.Keep().Postpone() }
func leaveCallOpen(t *turn, _ *request) next { return t.Keep() }

func advanceTime(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertEqual[T any](t testing.TB, description string, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("%s:\n  actual %+v\nexpected %+v", description, actual, expected)
	}
}

func assertErrorIs(t testing.TB, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Errorf("got %v, expected a match of %v", err, target)
		}
	}
}

func assertErrorContains(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, expected an error with %q", err, text)
	}
}

func assertContains(t testing.TB, text, expected string) {
	t.Helper()
	if !strings.Contains(text, expected) {
		t.Errorf("expected %s in:\n%s", expected, text)
	}
}

// captureDefaultLog collects the output of slog.Default until the test ends.
func captureDefaultLog(t *testing.T) *bytes.Buffer {
	log := new(bytes.Buffer)
	setDefaultLog(t, slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	return log
}

func discardDefaultLog(t *testing.T) { setDefaultLog(t, slog.DiscardHandler) }

func setDefaultLog(t *testing.T, handler slog.Handler) {
	original := slog.Default()
	t.Cleanup(func() { slog.SetDefault(original) })
	slog.SetDefault(slog.New(handler))
}
