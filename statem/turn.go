package statem

import "time"

// An Entry is an enter handler's view of its machine: all that a [Turn] can
// do, short of changing state, inserting or postponing events, and starting a
// wait. Cast aside, it may be used only until the handler returns.
type Entry[S comparable, D, E any] struct {
	Data D // the machine's data, to read and to change

	machine *Machine[S, D, E]
}

// A Turn is a handler's view of its machine. From [Entry] it has the Data, the
// state and the timeouts, and like one it may be used only until the handler
// returns.
type Turn[S comparable, D, E any] struct{ Entry[S, D, E] }

// Next is what a handler returns: the result of Keep, Goto, Repeat, Wait or
// Stop on its [Turn]. Until it is returned it does nothing. The zero Next is
// that of Keep.
type Next[S comparable] struct {
	kind     resultKind
	postpone bool
	state    S
	operand  any // the reason of a stop, or the *Wait
}

// Stay is what an enter handler returns: the result of Keep, Repeat or Stop on
// its [Entry]. The zero Stay is that of Keep.
type Stay struct {
	kind   resultKind
	reason error
}

type resultKind uint8

const (
	resultKeep resultKind = iota
	resultGoto
	resultRepeat
	resultWait
	resultStop
)

// Keep stays in the current state.
func (*Turn[S, D, E]) Keep() Next[S] { return Next[S]{} }

// Goto changes state: that cancels the state timeout, state tasks and any wait,
// makes an enter call and retries postponed events. Going to the current state
// is Keep.
func (*Turn[S, D, E]) Goto(state S) Next[S] { return Next[S]{kind: resultGoto, state: state} }

// Repeat stays in the current state, and makes its enter call again. That is
// not a state change.
func (*Turn[S, D, E]) Repeat() Next[S] { return Next[S]{kind: resultRepeat} }

// Wait starts w, which is a state change. If a wait is running already, and w
// names no other state as During, it is Keep instead, and that wait runs on. An
// invalid w stops the machine with the error of [Wait.Validate].
func (*Turn[S, D, E]) Wait(w *Wait[S, D]) Next[S] { return Next[S]{kind: resultWait, operand: w} }

// Stop stops the machine, and handles no further event. The reason is nil for
// a normal stop.
func (*Turn[S, D, E]) Stop(reason error) Next[S] { return Next[S]{kind: resultStop, operand: reason} }

// Postpone returns n, changed to also set the event aside until the next state
// change, which may be n's own.
func (n Next[S]) Postpone() Next[S] {
	n.postpone = true
	return n
}

// Insert has the machine handle event next, ahead of retried events and the
// mailbox. The events that one step inserts keep their order.
func (t *Turn[S, D, E]) Insert(event E) {
	t.machine.inserted = append(t.machine.inserted, event)
}

// Kind says how the event first reached the machine.
func (t *Turn[S, D, E]) Kind() Kind { return t.machine.kind }

// Postponed reports whether the event has come back after being postponed.
// With [Entry.WaitErr], it distinguishes an event that was postponed during a
// failed wait from a new one, which may start the next wait.
func (t *Turn[S, D, E]) Postponed() bool { return t.machine.postponed }

// Name returns the name of a [KindNamedTimeout] event, and "" for any other.
func (t *Turn[S, D, E]) Name() string { return getOrDefault(t.machine.name, "") }

// Keep ends the enter call.
func (*Entry[S, D, E]) Keep() Stay { return Stay{} }

// Repeat makes the same enter call again.
func (*Entry[S, D, E]) Repeat() Stay { return Stay{kind: resultRepeat} }

// Stop stops the machine in the state being entered. The reason is nil for a
// normal stop.
func (*Entry[S, D, E]) Stop(reason error) Stay { return Stay{resultStop, reason} }

// State returns the current state.
func (t *Entry[S, D, E]) State() S { return t.machine.state }

// Waiting reports whether a wait is running.
func (t *Entry[S, D, E]) Waiting() bool { return t.machine.isWaiting() }

// WaitErr returns the [*bide.Error] with which the latest wait failed. It is
// nil if that wait is running, succeeded or was cancelled.
func (t *Entry[S, D, E]) WaitErr() error {
	if w := t.machine.wait; w != nil && w.phase == waitFailed {
		return w.giveUpErr
	}
	return nil
}

// GetWaitProgress returns how many attempts of the running wait have failed,
// and the error of the last. It returns 0 and nil if no wait is running.
func (t *Entry[S, D, E]) GetWaitProgress() (attempts int, lastErr error) {
	if m := t.machine; m.isWaiting() {
		return m.wait.progress.Attempts, m.wait.lastErr
	}
	return 0, nil
}

// SkipPause ends the running wait's pause, even one that [bide.RetryAfter]
// asked for, so that the next attempt joins the mailbox now. The schedule and
// its limits continue from where they are. It reports whether a pause was running.
func (t *Entry[S, D, E]) SkipPause() bool { return t.machine.skipPause() }

// SetEventTimeout delivers event after d, unless any other event comes first.
//
// Every timeout counts from the end of the transition, and replaces the one of
// its kind that is running. If d is not positive it comes ahead of the mailbox.
func (t *Entry[S, D, E]) SetEventTimeout(d time.Duration, event E) {
	timeouts := &t.machine.timeouts
	timeouts.set(&timeouts.event, d, event)
}

// SetStateTimeout delivers event after d, unless the state changes first. Set
// by the step that changes state, it belongs to the new state.
func (t *Entry[S, D, E]) SetStateTimeout(d time.Duration, event E) {
	timeouts := &t.machine.timeouts
	timeouts.set(&timeouts.state, d, event)
}

// SetNamedTimeout delivers event after d, whatever happens meanwhile. Each
// name is a timeout of its own.
func (t *Entry[S, D, E]) SetNamedTimeout(name string, d time.Duration, event E) {
	t.machine.timeouts.setNamed(name, d, event)
}

// CancelEventTimeout cancels an event timeout set earlier in this transition.
func (t *Entry[S, D, E]) CancelEventTimeout() { t.machine.timeouts.event.cancel() }

// CancelStateTimeout cancels the state timeout, if it is running.
func (t *Entry[S, D, E]) CancelStateTimeout() { t.machine.timeouts.state.cancel() }

// CancelNamedTimeout cancels the timeout of that name, if it is running.
func (t *Entry[S, D, E]) CancelNamedTimeout(name string) { t.machine.timeouts.cancelNamed(name) }

// Cast is [Machine.Cast] to the handler's own machine. Any goroutine may use
// it at any time. A goroutine that belongs to one state is better started with
// [Entry.StartStateTask].
func (t *Entry[S, D, E]) Cast(event E) error { return t.machine.Cast(event) }
