package statem

import (
	"context"
	"errors"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/bench/measure"
	"github.com/bide/bide/statem"
)

type (
	toggle struct{ statem.Request[int] }
	turn   = statem.Turn[bool, counter, *toggle]

	bideMachine struct {
		*statem.Machine[bool, counter, *toggle]
	}
)

var errDown = errors.New("down")

var toggleSpec = statem.Spec[bool, counter, *toggle]{
	Init: func(t *turn) statem.Next[bool] {
		rearmTimeout(t)
		return t.Keep()
	},
	Handle: handleToggle,
}

func handleToggle(t *turn, event *toggle) statem.Next[bool] {
	t.Data.countEvent()
	rearmTimeout(t)
	if event != nil {
		event.Reply(t.Data.count)
	}
	return t.Goto(!t.State())
}

func rearmTimeout(t *turn) {
	if t.Data.timeout > 0 {
		t.SetStateTimeout(t.Data.timeout, nil)
	}
}

func startBide(w workload) machine {
	return bideMachine{measure.Must(toggleSpec.Start(false, counter{workload: w}))}
}

func (m bideMachine) call(ctx context.Context) int {
	return measure.Must(statem.Call(ctx, m.Machine, &toggle{}))
}
func (m bideMachine) cast()      { measure.Check(m.Cast(nil)) }
func (m bideMachine) castPanic() { m.cast() }
func (m bideMachine) stop()      { measure.Check(m.Stop(context.Background())) }

// newBideRetrier returns a function that starts a machine in an endless wait.
func newBideRetrier(w workload) func() {
	wait := &statem.Wait[bool, counter]{
		Attempt: func(_ bool, data *counter) error {
			data.countEvent()
			return errDown
		},
		Backoff: backoff.Constant(w.timeout),
	}
	spec := &statem.Spec[bool, counter, *toggle]{
		Init:   func(t *turn) statem.Next[bool] { return t.Wait(wait) },
		Handle: handleToggle,
	}
	return func() { measure.Must(spec.Start(false, counter{workload: w})) }
}

// newDeadlineSpec returns a Spec whose machines start a timeout, and at a call
// move it to *deadline, when it calls onTimeout.
func newDeadlineSpec(deadline *time.Time, onTimeout func()) *statem.Spec[bool, counter, *toggle] {
	return &statem.Spec[bool, counter, *toggle]{Init: toggleSpec.Init, Handle: func(t *turn, event *toggle) statem.Next[bool] {
		if event == nil {
			onTimeout()
		} else {
			t.SetStateTimeout(time.Until(*deadline), nil)
			event.Reply(0)
		}
		return t.Keep()
	}}
}

// newBideSupervisor returns a function that starts a machine which panics at
// any cast, restarts at once and logs nothing.
func newBideSupervisor(ctx context.Context) func() supervisedMachine {
	spec := &statem.Spec[bool, counter, *toggle]{Handle: func(t *turn, event *toggle) statem.Next[bool] {
		if event == nil {
			panic(errDown)
		}
		return handleToggle(t, event)
	}}
	policy := bide.Policy{Backoff: backoff.Immediate(), OnRetry: func(context.Context, bide.Retry) {}}
	return func() supervisedMachine {
		return bideMachine{measure.Must(spec.StartSupervised(ctx, policy, func() (bool, counter) { return false, counter{} }))}
	}
}
