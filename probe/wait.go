package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

// A Check returns nil if its target is ready, and otherwise why it is not. One
// that can never succeed marks its error [bide.Permanent]. It may be called
// again after it has succeeded.
type Check = func(context.Context) error

// Wait probes until all checks succeed together, and returns nil or [Errors].
// A permanent error of one check ends the wait for all.
//
// When the last check succeeds, each check whose success preceded a failure of
// another, or is older than 100ms, is probed again. If one then fails, the wait
// continues within the same limits.
//
// Each check runs in its own [bide.PollUntil] loop and goroutine, so p's hooks
// must be safe for concurrent use. OnDone is called once, with the attempts of
// all checks. PollUntil's defaults apply, with [Schedule] for a zero Backoff and
// five seconds for a zero Timeout.
//
// At most a quarter of the open-file limit of probes run at once. The rest
// queue, and their Timeout starts when they leave the queue.
func Wait(ctx context.Context, p bide.Policy, checks ...Check) error {
	return runWait(ctx, p, checks, (*waiter).waitForAll)
}

// WaitAny is [Wait] until one check succeeds. Without checks it is an error.
func WaitAny(ctx context.Context, p bide.Policy, checks ...Check) error {
	return runWait(ctx, p, checks, (*waiter).waitForAny)
}

// Errors holds, in the order of the checks, nil for each that succeeded and a
// [*bide.Error] for each that did not.
type Errors []error

// Error returns a line for each check that failed.
func (e Errors) Error() string {
	var lines []string
	for i, err := range e {
		if err != nil {
			lines = append(lines, fmt.Sprintf("check %d: %v", i+1, err))
		}
	}
	return strings.Join(lines, "\n")
}

// Unwrap returns the errors that are not nil.
func (e Errors) Unwrap() []error {
	return slices.DeleteFunc(slices.Clone(e), func(err error) bool { return err == nil })
}

// Schedule returns the default backoff of [Wait], "exponential 10ms basis=1.04
// cap=500ms". Each pause is about a twenty-fifth of the elapsed time, so the lag
// stays proportional to the wait. The first minute has 196 probes.
func Schedule() backoff.Schedule {
	return backoff.Exponential(10*time.Millisecond, 1.04).Cap(500 * time.Millisecond)
}

const (
	defaultTimeout = 5 * time.Second

	// maxSuccessAge is how long a success counts as current, if no other check
	// has failed since. It saves a second round when all targets are ready at once.
	maxSuccessAge = 100 * time.Millisecond
)

// A waiter is the state that the checks of one call share.
type waiter struct {
	policy       bide.Policy
	start        time.Time
	semaphore    chan struct{} // limits the probes in progress
	pollers      []*poller
	failureCount atomic.Int64
}

func runWait(ctx context.Context, p bide.Policy, checks []Check, wait func(*waiter, context.Context) error) error {
	w := &waiter{policy: p, start: time.Now(), semaphore: make(chan struct{}, max(getOpenFileLimit()/4, 1))}
	if p.Backoff.IsZero() {
		w.policy.Backoff = Schedule()
	}
	w.policy.Timeout = cmp.Or(p.Timeout, defaultTimeout)
	for _, check := range checks {
		w.pollers = append(w.pollers, &poller{waiter: w, check: check})
	}
	err := p.Err()
	if err == nil {
		err = wait(w, ctx)
	}
	if p.OnDone != nil {
		outcome := bide.Outcome{Elapsed: time.Since(w.start), Err: err}
		for _, poller := range w.pollers {
			outcome.Attempts += poller.attemptCount
		}
		p.OnDone(ctx, outcome)
	}
	return err
}

func (w *waiter) waitForAny(ctx context.Context) error {
	if len(w.pollers) == 0 {
		return errors.New("WaitAny requires at least one check")
	}
	errs := w.runRound(ctx, w.pollers, func(err error) bool { return err == nil })
	if slices.Contains(errs, nil) {
		return nil
	}
	return errs
}

func (w *waiter) waitForAll(ctx context.Context) error {
	// At the deadline each loop ends by itself, with its own reason.
	isPermanent := func(err error) bool { return errors.Is(err, bide.ErrPermanent) }
	for pending, isRecheck := w.pollers, false; len(pending) > 0; isRecheck = true {
		failuresBefore := w.failureCount.Load()
		if errs := w.runRound(ctx, pending, isPermanent); len(errs.Unwrap()) > 0 {
			return errs
		}
		failureCount := w.failureCount.Load()
		if isRecheck && failureCount == failuresBefore {
			break
		}
		pending = slices.DeleteFunc(slices.Clone(w.pollers), func(p *poller) bool {
			return p.failureCountAtSuccess == failureCount && time.Since(p.successTime) <= maxSuccessAge
		})
	}
	return nil
}

// runRound runs the loops of pending concurrently, and cancels them when
// shouldCancel accepts the result of one. It returns every poller's latest result.
func (w *waiter) runRound(ctx context.Context, pending []*poller, shouldCancel func(error) bool) Errors {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var wg sync.WaitGroup
	for _, poller := range pending {
		wg.Go(func() {
			if poller.pollUntilReady(ctx); shouldCancel(poller.err) {
				cancel()
			}
		})
	}
	wg.Wait()
	errs := make(Errors, len(w.pollers))
	for i, poller := range w.pollers {
		errs[i] = poller.err
	}
	return errs
}
