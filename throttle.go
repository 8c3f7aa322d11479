package bide

import (
	"container/list"
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// A Throttle is an adaptive client-side rate limiter: it finds the rate that a
// server accepts, and keeps its callers to it. Share one among all calls that
// count towards the same rate limit, through [Policy.Throttle].
//
// It delays nothing until an attempt returns an error marked by
// [MarkThrottled]. From then on it paces all attempts, first ones too, in
// arrival order. It keeps probing for a higher rate, and stops pacing once it
// has delayed no attempt for ten seconds. Time in its queue is outside
// [Policy.Timeout] and inside [Policy.TotalTimeout].
//
// A [RetryAfter] of up to two minutes on a throttled error holds every caller.
// A longer one reports an exhausted quota rather than a rate, and the Throttle
// ignores it: each caller gets the server's answer, and its own Policy decides
// whether to wait that long.
//
// The zero Throttle is ready to use. It has no goroutine, is safe for
// concurrent use, and must not be copied.
type Throttle struct {
	isPacing atomic.Bool  // written under mu
	unpaced  trafficMeter // attempts admitted while not pacing

	mu           sync.Mutex
	controller   rateController
	queue        list.List // of *throttleWaiter; only the first one runs a timer
	lastPermitAt time.Time
	holdUntil    time.Time
	nextExpiry   time.Time     // at or before each deadline in queue that follows holdUntil; zero if there is none
	lastDelayAt  time.Time     // when pacing last had an effect
	latency      time.Duration // moving average over paced attempts that succeeded or were interrupted
}

const (
	// maxThrottleHold is the longest RetryAfter that holds all callers. It equals
	// httpretry's default MaxRetryAfter, so that by default no caller is held for
	// a pause that the rejected caller refused.
	maxThrottleHold = 2 * time.Minute

	// throttleIdleAfter is how long pacing must have had no effect before it ends.
	throttleIdleAfter = 10 * time.Second

	// timerTolerance is how much timer lateness later permits make up for, which
	// rates above the timer resolution need. Shorter delays count as none.
	timerTolerance = 5 * time.Millisecond

	// latencySmoothing is the inverse of a new sample's weight in Throttle.latency.
	latencySmoothing = 8

	// maxInterruptedLatency keeps one hung attempt from shedding calls that have time left.
	maxInterruptedLatency = time.Second
)

// A throttlePermit identifies one attempt to the Throttle that admitted it.
type throttlePermit struct {
	sequence uint64 // from 1; 0 if the Throttle was not pacing
	issuedAt time.Time
}

type throttleWaiter struct {
	deadline time.Time     // zero if there is none
	wakeup   chan struct{} // capacity 1
}

func (w *throttleWaiter) notify() {
	select {
	case w.wakeup <- struct{}{}:
	default:
	}
}

func (w *throttleWaiter) expiresBy(t time.Time) bool {
	return !w.deadline.IsZero() && !w.deadline.After(t)
}

// GetRate returns the current limit in attempts a second, or +Inf while t is
// not pacing.
func (t *Throttle) GetRate() float64 {
	if t == nil {
		return math.Inf(1)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.isPacing.Load() {
		return math.Inf(1)
	}
	return t.controller.getRate()
}

// GetQueueLength returns the number of attempts that are waiting to start.
func (t *Throttle) GetQueueLength() int {
	if t == nil {
		return 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.queue.Len()
}

// tryAcquire returns a permit if t is nil or not pacing. Otherwise the caller
// must call acquire.
func (t *Throttle) tryAcquire() (throttlePermit, bool) {
	return throttlePermit{}, t == nil || !t.isPacing.Load()
}

// acquire waits for a permit, in arrival order. It returns ctx.Err() if ctx
// ends first, and context.DeadlineExceeded as soon as a hold is known to
// outlast the deadline of ctx, or if the permit would come too late to be used.
func (t *Throttle) acquire(ctx context.Context) (throttlePermit, error) {
	if permit, ok := t.tryAcquire(); ok {
		return permit, nil
	}
	waiter := &throttleWaiter{wakeup: make(chan struct{}, 1)}
	waiter.deadline, _ = ctx.Deadline()

	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.removeWaiter(t.queue.PushBack(waiter))
	t.recordDeadline(waiter)
	for arrivedAt := time.Now(); ; {
		if err := ctx.Err(); err != nil {
			return throttlePermit{}, err
		}
		if waiter.expiresBy(t.holdUntil) {
			return throttlePermit{}, context.DeadlineExceeded
		}
		var timer <-chan time.Time
		if t.queue.Front().Value == waiter {
			now := time.Now()
			if t.shouldShed(waiter, arrivedAt, now) {
				return throttlePermit{}, context.DeadlineExceeded
			}
			dueAt := getLaterTime(t.lastPermitAt.Add(t.controller.getInterval()), t.holdUntil)
			if !dueAt.After(now) {
				return t.issuePermit(arrivedAt, dueAt, now), nil
			}
			timer = time.After(dueAt.Sub(now))
		}
		t.mu.Unlock()
		select {
		case <-timer:
		case <-waiter.wakeup:
		case <-ctx.Done():
		}
		t.mu.Lock()
	}
}

// shouldShed reports whether the first waiter should give its permit to the next
// one. While calls arrive faster than the limit, each reaches the front of a
// FIFO queue just before its deadline, and without shedding all would time out.
func (t *Throttle) shouldShed(waiter *throttleWaiter, arrivedAt, now time.Time) bool {
	return t.queue.Len() > 1 && waiter.expiresBy(now.Add(min(2*t.latency, now.Sub(arrivedAt))))
}

func (t *Throttle) issuePermit(arrivedAt, dueAt, now time.Time) throttlePermit {
	t.lastPermitAt = getLaterTime(getLaterTime(dueAt, arrivedAt), now.Add(-timerTolerance))
	if dueAt.Sub(arrivedAt) > timerTolerance {
		t.lastDelayAt = now
	}
	return t.controller.issuePermit(now)
}

func (t *Throttle) recordDeadline(waiter *throttleWaiter) {
	if t.nextExpiry.IsZero() || waiter.expiresBy(t.nextExpiry) {
		t.nextExpiry = waiter.deadline
	}
}

func (t *Throttle) removeWaiter(element *list.Element) {
	wasFirst := element == t.queue.Front()
	t.queue.Remove(element)
	if wasFirst {
		t.notifyFirstWaiter()
	}
}

func (t *Throttle) notifyFirstWaiter() {
	if first := t.queue.Front(); first != nil {
		first.Value.(*throttleWaiter).notify()
	}
}

// recordAccepted reports that the attempt of permit succeeded.
func (t *Throttle) recordAccepted(permit throttlePermit) { t.recordAdmitted(permit, true) }

// recordFailed reports that the attempt of permit returned an error that is not
// throttled. It passed the server's rate limiter as a success does; otherwise a
// job that gets mostly 404s could never raise the rate.
func (t *Throttle) recordFailed(permit throttlePermit) { t.recordAdmitted(permit, false) }

// recordInterrupted reports that the attempt of permit ended with its context,
// so the server may or may not have admitted it. Its duration is a lower bound of
// the latency, without which shouldShed would never begin while no attempt succeeds.
func (t *Throttle) recordInterrupted(permit throttlePermit) {
	if permit.sequence == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.latency += max(min(time.Since(permit.issuedAt), maxInterruptedLatency)-t.latency, 0) / latencySmoothing
}

func (t *Throttle) recordAdmitted(permit throttlePermit, hasSucceeded bool) {
	if t == nil {
		return
	}
	if !t.isPacing.Load() {
		t.unpaced.recordEvent()
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if hasSucceeded && permit.sequence > 0 {
		t.latency += (now.Sub(permit.issuedAt) - t.latency) / latencySmoothing
	}
	t.controller.recordAdmitted(permit)
	if t.queue.Len() == 0 && now.Sub(t.lastDelayAt) >= throttleIdleAfter {
		t.isPacing.Store(false)
	}
	t.notifyFirstWaiter()
}

// recordRejected reports that the attempt of permit returned a throttled
// error, with retryAfter or 0.
func (t *Throttle) recordRejected(permit throttlePermit, retryAfter time.Duration) {
	if t == nil || retryAfter > maxThrottleHold {
		return
	}
	retryAfter = max(retryAfter, 0)
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if t.isPacing.Swap(true) {
		t.controller.recordRejected(permit, retryAfter)
	} else {
		admittedCount, window := t.unpaced.takeRecentEvents(now)
		t.controller.startPacing(admittedCount, window, now, retryAfter)
		t.lastPermitAt = now
	}
	if retryAfter > 0 {
		t.extendHold(now.Add(retryAfter))
	}
	t.lastDelayAt = getLaterTime(now, t.holdUntil)
	t.notifyFirstWaiter()
}

// extendHold delays all permits until end, and wakes the waiters whose
// deadlines that passes.
func (t *Throttle) extendHold(end time.Time) {
	t.holdUntil = getLaterTime(t.holdUntil, end)
	if t.nextExpiry.IsZero() || t.nextExpiry.After(end) {
		return // a scan for each of a round's rejections would take quadratic time
	}
	t.nextExpiry = time.Time{}
	for element := t.queue.Front(); element != nil; element = element.Next() {
		if waiter := element.Value.(*throttleWaiter); waiter.expiresBy(end) {
			waiter.notify()
		} else {
			t.recordDeadline(waiter)
		}
	}
}

func getLaterTime(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
