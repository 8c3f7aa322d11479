package durable

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/bide/bide"
)

// An attemptResult is zero if the job's context ended before the attempt did.
// Such an attempt does not count.
type attemptResult struct {
	hasSucceeded bool
	hasFailed    bool
	record       record        // after a failure
	outcome      *bide.Outcome // if the job has ended
}

// readWallClock drops the monotonic reading. Stored times have none, and the two
// clocks diverge during a suspend, and on Windows at any time, so a due time that
// mixed them would miss the limit that it was computed for.
func readWallClock() time.Time { return time.Now().Round(0) }

// startAttempt runs the user's function and hooks on a goroutine of their own,
// so that they can neither block a shutdown nor end River's goroutine.
func (t *task) startAttempt(ctx context.Context, job Job, r record, logger *slog.Logger) <-chan attemptResult {
	results := make(chan attemptResult, 1)
	ctx = context.WithValue(ctx, currentKey{}, job)
	if r.Start.IsZero() {
		r.Start = readWallClock()
	}
	go func() {
		var result attemptResult
		defer func() { results <- result }()
		defer bide.CapturePanic(func() {
			if result.outcome != nil {
				t.policy.ReportOutcome(ctx, *result.outcome)
			}
		}, func(p *bide.PanicError) {
			logger.ErrorContext(ctx, "Policy.OnDone panicked", "task", job.Task, "job", job.ID, "error", p)
		})
		bide.CapturePanic(func() { result = t.runAttempt(ctx, job, r) }, func(p *bide.PanicError) {
			err := fmt.Errorf("panic: %w", p)
			r.Attempts++
			r.setError(err, false)
			result = newFinalResult(r, bide.ErrPermanent, err)
		})
	}()
	return results
}

func (t *task) runAttempt(ctx context.Context, job Job, r record) attemptResult {
	policy, progress, start := &t.policy, r.getProgress(), readWallClock()
	var admissionTime atomic.Int64 // in BeforeAttempt and the Throttle; atomic because of Abandon
	attemptErr := bide.RunAttempt(ctx, policy, progress, r.getElapsed(start), func(ctx context.Context) error {
		admissionTime.Store(int64(time.Since(start)))
		return t.call(ctx, job.Args)
	})
	end := readWallClock()
	elapsed := r.getElapsed(end)
	if attemptErr == nil {
		return attemptResult{hasSucceeded: true, outcome: &bide.Outcome{Attempts: r.Attempts + 1, Elapsed: elapsed}}
	}
	if ctx.Err() != nil {
		return attemptResult{}
	}

	took := end.Sub(start) - time.Duration(admissionTime.Load())
	retry, err := progress.Next(policy, bide.Failure{Err: attemptErr, Took: took, Elapsed: elapsed})
	if progress.Attempts > r.Attempts { // else a limit or BeforeAttempt refused the attempt
		r.setProgress(progress)
		r.setError(attemptErr, errors.Is(attemptErr, context.DeadlineExceeded))
	}
	if e, ok := errors.AsType[*bide.Error](err); ok {
		return newFinalResult(r, e.Reason, e.Last)
	}
	r.Due = end.Add(min(retry.Pause, maxDuration))
	if policy.OnRetry != nil {
		job.Attempts, job.Err = retry.Attempt, retry.Err
		policy.OnRetry(context.WithValue(ctx, currentKey{}, job), retry)
	}
	return attemptResult{hasFailed: true, record: r}
}

// newFinalResult gives up. OnDone gets reason and lastErr themselves, of which
// the record has only the text; lastErr is nil if no attempt was made just now.
func newFinalResult(r record, reason, lastErr error) attemptResult {
	r.setReason(reason, readWallClock())
	err := r.getOutcome()
	err.Reason = reason
	if lastErr != nil {
		err.Last = lastErr
	}
	return attemptResult{hasFailed: true, record: r, outcome: &bide.Outcome{Attempts: err.Attempts, Elapsed: err.Elapsed, Err: err}}
}
