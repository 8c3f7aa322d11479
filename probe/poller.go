package probe

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

// A poller runs the loops of one check: the first, and one for each recheck.
type poller struct {
	waiter *waiter
	check  Check

	deadline       time.Time // of the first loop; zero if it had none
	holdsSlot      bool
	attemptCount   int
	retryCount     int
	rejectionCount atomic.Int64 // under Abandon a check may outlive its attempt

	err                   error // of the latest loop
	successTime           time.Time
	failureCountAtSuccess int64
}

func (p *poller) pollUntilReady(ctx context.Context) {
	policy := p.waiter.policy
	if p.attemptCount > 0 {
		policy = p.subtractUsedLimits(policy)
	}
	policy.OnDone = nil // runWait calls it once for all loops
	policy = policy.AddHooks(bide.Hooks{BeforeAttempt: p.acquireSlot, OnRetry: p.handleRetry, OnDone: p.handleDone})
	_, p.err = bide.PollUntil(ctx, policy, func(ctx context.Context) (struct{}, bool, error) {
		err := p.delayAfterRejection(p.check(ctx))
		return struct{}{}, err == nil, err
	})
}

func (p *poller) acquireSlot(ctx context.Context) error {
	if p.attemptCount == 0 && bide.GetAttemptNumber(ctx) == 1 {
		p.deadline, _ = ctx.Deadline()
	}
	select {
	case p.waiter.semaphore <- struct{}{}:
		p.holdsSlot = true
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p *poller) releaseSlot() {
	if p.holdsSlot {
		p.holdsSlot = false
		<-p.waiter.semaphore
	}
}

func (p *poller) handleRetry(context.Context, bide.Retry) {
	p.releaseSlot()
	p.retryCount++
	p.waiter.failureCount.Add(1)
}

func (p *poller) handleDone(_ context.Context, outcome bide.Outcome) {
	p.releaseSlot()
	p.attemptCount += outcome.Attempts
	if outcome.Err == nil {
		p.successTime, p.failureCountAtSuccess = time.Now(), p.waiter.failureCount.Load()
	}
}

// subtractUsedLimits returns the policy of a recheck. If the limits restarted,
// targets that are never ready together would be probed for ever.
func (p *poller) subtractUsedLimits(policy bide.Policy) bide.Policy {
	if !p.deadline.IsZero() {
		policy.TotalTimeout = max(time.Until(p.deadline), time.Nanosecond)
	}
	if policy.MaxRetryDuration > 0 {
		policy.MaxRetryDuration = max(policy.MaxRetryDuration-time.Since(p.waiter.start), time.Nanosecond)
	}
	if p.retryCount > 0 {
		policy.Backoff = skipPauses(policy.Backoff, p.retryCount)
	}
	return policy
}

// skipPauses returns the rest of schedule after skipCount pauses, for one loop.
func skipPauses(schedule backoff.Schedule, skipCount int) backoff.Schedule {
	var (
		cursor   = schedule.Cursor()
		position int
		pause    time.Duration
		err      error
	)
	return backoff.Func(func(n int) (time.Duration, bool) {
		for ; position < skipCount+n && err == nil; position++ {
			pause, err = cursor.Pause()
		}
		return pause, err == nil
	}).MaxAttempts(backoff.Unlimited)
}
