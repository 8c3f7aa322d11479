package statem

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
)

// A Request makes an event a call that is answered with an R. Embed it:
//
//	type balance struct {
//		statem.Request[int]
//		account string
//	}
//
// Pass a new &balance{} to each [Call]. The handler gets that same pointer, and
// may answer at once, or keep it and answer later, from any goroutine. Only the
// first answer counts. A call that is open when the machine stops fails.
type Request[R any] struct {
	call  call
	value R
}

// A Requester is a pointer to a struct that embeds a [Request].
type Requester[R any] interface{ request() *Request[R] }

func (r *Request[R]) request() *Request[R] { return r }

// Reply answers the call. It reports whether the caller gets value: not if it
// has returned, was answered already, or sent the event as a cast.
func (r *Request[R]) Reply(value R) bool {
	if !r.call.tryClaim(0) {
		return false
	}
	r.value = value
	r.call.publishOutcome()
	return true
}

// Fail is [Request.Reply] for an error, which [Call] returns as it is.
func (r *Request[R]) Fail(err error) bool { return r.call.fail(err) }

// Call sends m an event, which must be one of its type E, and waits for the
// answer. Its own errors are [ErrStopped], [ErrRestarting], [ErrMailboxFull],
// [ErrSelfCall] and that of ctx, which matches the context's cause too.
//
// If ctx ends while the event is queued or postponed, the event is removed. One
// that is being handled is never interrupted. If the machine is idle and ctx
// cannot be cancelled, or the machine is [Spec.NonBlocking], this one event is
// handled on the caller's goroutine.
func Call[R any, S comparable, D, E any](ctx context.Context, m *Machine[S, D, E], event Requester[R]) (R, error) {
	var zero R
	typedEvent, ok := event.(E)
	if !ok {
		return zero, fmt.Errorf("bad call: the machine's events are of type %v, and %T is not", reflect.TypeFor[E](), event)
	}
	request := event.request()
	if err := m.makeCall(ctx, typedEvent, &request.call); err != nil {
		return zero, err
	}
	return request.value, nil
}

func (m *Machine[S, D, E]) makeCall(ctx context.Context, event E, c *call) error {
	if c.sent {
		return errors.New("bad call: its Request was sent before, and each call needs a new one")
	}
	done := ctx.Done()
	if done != nil && ctx.Err() != nil {
		return getContextError(ctx)
	}
	if caller := getActiveStep(ctx); caller != nil {
		defer caller.removeDependency(c)
		if isCycle := caller.addDependency(c, m); isCycle {
			return ErrSelfCall
		}
	}
	c.sent = true
	if m.canRunInline(done) && m.queue.tryAcquire() {
		m.runInline(func() { m.handleMessage(&message[E]{event: event, call: c, kind: KindCall}) })
	} else if err := m.post(&message[E]{event: event, call: c, kind: KindCall}); err != nil {
		c.sent = false
		return err
	}
	err := c.awaitOutcome(ctx, done)
	if c.flags.Load()&(flagAbandoned|flagOpen) != 0 {
		m.queue.removeCall(c)
	}
	return err
}

// A call is the part of a Request that does not depend on its type. The first
// goroutine to claim it, to answer or to abandon it, decides its one outcome.
type call struct {
	flags    atomic.Uint32
	sent     bool
	answered chan struct{} // made by a caller that has to block
	err      error
	message  any // the *message[E] that holds it in a list, if any; under eventQueue.mu
}

// The bits of call.flags.
const (
	flagClaimed       uint32 = 1 << iota
	flagAbandoned            // the caller claimed it, because its context ended
	flagAnswered             // the outcome is written
	flagCallerBlocked        // the caller waits on call.answered
	flagOpen                 // it may be in eventQueue.openCalls
)

func (c *call) isClaimed() bool   { return c.flags.Load()&flagClaimed != 0 }
func (c *call) isAbandoned() bool { return c.flags.Load()&flagAbandoned != 0 }

// tryClaim sets flagClaimed and extraFlags, unless c is claimed or was not sent.
func (c *call) tryClaim(extraFlags uint32) bool {
	for c.sent {
		flags := c.flags.Load()
		if flags&flagClaimed != 0 {
			break
		}
		if c.flags.CompareAndSwap(flags, flags|flagClaimed|extraFlags) {
			return true
		}
	}
	return false
}

func (c *call) publishOutcome() {
	if c.flags.Add(flagAnswered)&flagCallerBlocked != 0 {
		close(c.answered)
	}
}

func (c *call) fail(err error) bool {
	if !c.tryClaim(0) {
		return false
	}
	c.err = err
	c.publishOutcome()
	return true
}

// awaitOutcome returns the call's error once it has an outcome. done is ctx.Done().
func (c *call) awaitOutcome(ctx context.Context, done <-chan struct{}) error {
	if c.flags.Load()&flagAnswered != 0 {
		return c.err
	}
	c.answered = make(chan struct{})
	if c.flags.Add(flagCallerBlocked)&flagAnswered != 0 {
		return c.err
	}
	select {
	case <-c.answered:
	case <-done:
		if c.tryClaim(flagAbandoned) {
			return getContextError(ctx)
		}
		<-c.answered
	}
	return c.err
}
