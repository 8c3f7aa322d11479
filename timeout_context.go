package bide

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A stoppableTimeoutContext stands between a context and its one child, and ends
// the child as a deadline would. A real deadline can be neither stopped nor
// moved, and a cancelled child would report Canceled, not DeadlineExceeded.
type stoppableTimeoutContext struct {
	context.Context
	start         time.Duration // by readMonotonicClock
	timeout       time.Duration // from start
	timeoutCause  error         // nil if there is only an idle timeout
	idleTimeout   time.Duration
	lastHeartbeat atomic.Int64 // nanoseconds from start

	done       chan struct{}
	endedAs    atomic.Pointer[context.Context] // whose error and cause it reports once done
	endChild   func()
	stopParent func() bool

	mu           sync.Mutex
	timer        *time.Timer // nil once stopped
	expiredCause error
}

func withStoppableTimeouts(parent context.Context, timeout time.Duration, cause error, idleTimeout time.Duration) (context.Context, context.CancelFunc, *stoppableTimeoutContext) {
	c := &stoppableTimeoutContext{
		Context: parent, start: readMonotonicClock(), timeout: timeout, timeoutCause: cause, idleTimeout: idleTimeout,
		done: make(chan struct{}),
	}
	child, cancel := context.WithCancel(c)
	c.mu.Lock()
	defer c.mu.Unlock()
	remaining, _ := c.getNextTimeout(0)
	c.timer = time.AfterFunc(remaining, c.handleTimer)
	return child, cancel, c
}

// getNextTimeout returns the time until the earlier timeout, and its cause.
func (c *stoppableTimeoutContext) getNextTimeout(elapsed time.Duration) (time.Duration, error) {
	untilIdle := c.idleTimeout - max(elapsed-time.Duration(c.lastHeartbeat.Load()), 0)
	if c.timeoutCause != nil && (c.idleTimeout == 0 || c.timeout-elapsed <= untilIdle) {
		return c.timeout - elapsed, c.timeoutCause
	}
	return untilIdle, ErrIdleTimeout
}

// handleTimer sets the timer again if there were heartbeats, which spares each
// of them from doing so.
func (c *stoppableTimeoutContext) handleTimer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer == nil {
		return
	}
	if remaining, cause := c.getNextTimeout(readMonotonicClock() - c.start); remaining > 0 {
		c.timer.Reset(remaining)
	} else {
		c.expireTimeout(cause)
	}
}

func (c *stoppableTimeoutContext) expireTimeout(cause error) {
	expired, cancel := context.WithDeadlineCause(context.WithoutCancel(c.Context), time.Time{}, cause)
	defer cancel()
	c.expiredCause = cause
	c.stopParent()
	c.endAs(expired)
}

// stopTimer stops the timeouts, and returns the cause of one that has already
// expired. A nil c has none.
func (c *stoppableTimeoutContext) stopTimer() error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer != nil {
		c.timer.Stop()
		c.timer = nil
	}
	return c.expiredCause
}

func (c *stoppableTimeoutContext) endAs(ended context.Context) {
	if c.endedAs.CompareAndSwap(nil, &ended) {
		close(c.done)
		c.endChild()
	}
}

// AfterFunc is how package context makes the child follow c.
func (c *stoppableTimeoutContext) AfterFunc(endChild func()) (stop func() bool) {
	c.endChild, c.stopParent = endChild, func() bool { return true }
	if c.Context.Done() != nil {
		c.stopParent = context.AfterFunc(c.Context, func() { c.endAs(c.Context) })
	}
	return c.stopParent
}

func (c *stoppableTimeoutContext) Done() <-chan struct{} { return c.done }

func (c *stoppableTimeoutContext) Err() error {
	if ended := c.endedAs.Load(); ended != nil {
		return (*ended).Err()
	}
	return nil
}

type heartbeatKey struct{}

// Value is also how context.Cause finds the cause.
func (c *stoppableTimeoutContext) Value(key any) any {
	if key == (heartbeatKey{}) && c.idleTimeout > 0 {
		return c
	}
	if ended := c.endedAs.Load(); ended != nil {
		return (*ended).Value(key)
	}
	return c.Context.Value(key)
}

// RecordHeartbeat reports that the attempt to which ctx belongs is making
// progress, and restarts its [Policy.IdleTimeout] and that of every loop around
// it. It is safe for concurrent use, and does nothing without an idle timeout.
func RecordHeartbeat(ctx context.Context) {
	if c, ok := ctx.Value(heartbeatKey{}).(*stoppableTimeoutContext); ok {
		c.lastHeartbeat.Store(int64(readMonotonicClock() - c.start))
		RecordHeartbeat(c.Context)
	}
}
