package statem

import (
	"errors"
	"fmt"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

// A Wait is a retry loop inside a machine, which goes on handling events. A
// handler starts one by returning [Turn.Wait]. It needs a callback (Attempt or
// Background) and a strategy (Backoff, Simple or Custom).
//
// Starting a wait is a state change, and so is its end, even into the same
// state. Any other state change, or a stop, cancels it. Each attempt queues
// behind the events that are in the mailbox when its pause ends.
//
// Machines may share a Wait. It must not change while one of them runs it.
type Wait[S comparable, D any] struct {
	// Attempt runs on the machine, and may change the data. Nil leads to
	// Success, an error marked [bide.Permanent] leads to Failure, and any other
	// error is retried, no sooner than [bide.RetryAfter] asks.
	Attempt func(state S, data *D) error

	// Background is a [Task], for attempts that would block the machine.
	Background Background[D]

	// Backoff gives the pauses after a first attempt that comes at once. A
	// schedule without a limit goes on for ever. The zero Schedule is none.
	Backoff backoff.Schedule

	// Simple gives pauses that grow as a power, and one before the first attempt.
	Simple *Simple

	// Custom is asked for the pause before every attempt, with the number made
	// so far, from 0. It returns false to give up, and may change the data.
	Custom func(n int, state S, data *D) (time.Duration, bool)

	// Timing says whether a pause counts from the end of an attempt or from
	// its start.
	Timing bide.Timing

	// During is the state while the wait runs. If set, it gets an enter call.
	// Success and Failure are the states that the wait leads to, with an enter
	// call; [Entry.WaitErr] tells why it failed. Each defaults to the state in
	// which the wait was started, but Failure defaults to During if that state
	// is the named Success. Set them with new, as in new(connected).
	During, Success, Failure *S

	// ResumeWithin guards against a server that accepts and drops. If a wait
	// with ResumeWithin led to the same Success state less than this long ago,
	// that success counts as a failed attempt: this wait begins with the pause
	// that would have followed it, and its limits count on from there.
	ResumeWithin time.Duration

	// TotalTimeout bounds all attempts and pauses together, and counts across
	// ResumeWithin. The wait fails with [bide.ErrTotalTimeout] when it expires,
	// or as soon as a pause would end after it. It interrupts a Background
	// attempt, but not an Attempt. Zero is no timeout.
	TotalTimeout time.Duration

	// Budget, if set, stops retries as [bide.Policy.Budget] does. A success that
	// ResumeWithin counts as a failed attempt is charged to it.
	Budget *bide.Budget
}

// Validate returns an error that names the invalid field of w, or nil. Starting
// an invalid wait stops the machine, so call it at start-up for a wait that is
// not started until later.
func (w *Wait[S, D]) Validate() error {
	switch {
	case w == nil:
		return errors.New("bad Wait: it is nil")
	case w.Attempt == nil && w.Background == nil:
		return errors.New("bad Wait: it has no callback: set Attempt or Background")
	case w.Attempt != nil && w.Background != nil:
		return errors.New("bad Wait: it has two callbacks: set Attempt or Background, not both")
	case w.Timing > bide.Absolute:
		return fmt.Errorf("bad Wait.Timing: %d is neither Relative nor Absolute", w.Timing)
	case w.ResumeWithin < 0:
		return newNegativeError("Wait.ResumeWithin", w.ResumeWithin)
	case w.TotalTimeout < 0:
		return newNegativeError("Wait.TotalTimeout", w.TotalTimeout)
	case w.Background != nil:
		if err := w.Background.validate(); err != nil {
			return err
		}
	}
	return w.validateStrategy()
}

// getEndStates returns the states that w leads to when it is started in origin.
func (w *Wait[S, D]) getEndStates(origin S) (success, failure S) {
	success, failure = getOrDefault(w.Success, origin), origin
	if w.Success != nil && origin == success {
		failure = getOrDefault(w.During, origin)
	}
	return success, getOrDefault(w.Failure, failure)
}
