package durable

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

const (
	// prefetchTime is how long before it is due River may fetch a job. The worker
	// sleeps for the rest, so that the poll interval does not delay a retry.
	prefetchTime = 2 * pollInterval

	// maxHeldPause is the longest pause for which a worker keeps a job. River takes
	// up to 250 ms to store a result, and then a poll to fetch the job again.
	maxHeldPause = 400 * time.Millisecond

	// cancelTimeout is how long Work waits for an attempt whose context has ended.
	cancelTimeout = time.Second

	// A job whose worker has died isolationThreshold times runs beside no other
	// such job, so that only the cause of the crashes reaches maxCrashes. It starts
	// after isolationDelay, by when River has stored the others' results.
	isolationThreshold = 5
	isolationDelay     = time.Second
)

// A worker is River's one Worker, for all the tasks of a Run.
type worker struct {
	db            *database
	tasks         map[string]*taskRuntime
	taskNamesJSON string
	grace, keep   time.Duration
	stopping      <-chan struct{}
	logger        *slog.Logger
	limitedLogger *slog.Logger // for what may happen many times a second

	leases        sync.Map // leaseID to context.CancelCauseFunc
	isolationLock sync.Mutex
	saveSlots     chan struct{} // limits concurrent saveRecord calls
}

// Work returns nil for a success and otherwise a snooze, which River does not
// count as one of its attempts, and turns into a cancellation if one is requested.
func (w *worker) Work(ctx context.Context, job *river.Job[riverArgs]) error {
	t := w.tasks[job.Queue]
	if !t.beginJob() {
		return river.JobSnooze(0)
	}
	defer t.endJob()

	e, r, err := decodeRow(job.JobRow)
	if err != nil {
		w.limitedLogger.ErrorContext(ctx, "job left for a program that can read it", "task", job.Queue, "job", job.ID, "error", err)
		return river.JobSnooze(time.Minute)
	}
	if err := w.db.loadArgs(ctx, job.ID, &e); err != nil {
		w.limitedLogger.ErrorContext(ctx, "cannot read a job's arguments", "task", job.Queue, "job", job.ID, "error", err)
		return river.JobSnooze(time.Second)
	}
	if crashCount := maxCrashes - 1 - (job.MaxAttempts - job.Attempt); crashCount >= isolationThreshold {
		if !w.isolationLock.TryLock() {
			return river.JobSnooze(isolationDelay + rand.N(scheduleHorizon-isolationDelay))
		}
		defer w.isolationLock.Unlock()
		w.sleepUntil(ctx, time.Now().Add(isolationDelay))
	}
	return w.runAttempts(ctx, t, job.JobRow, e, r)
}

// runAttempts makes attempts until the job ends, or goes back to the store.
func (w *worker) runAttempts(ctx context.Context, t *taskRuntime, row *rivertype.JobRow, e envelope, r record) error {
	var due time.Time
	if getDueTime(row, &r).Equal(r.Due) {
		due = r.Due
	}
	for w.sleepUntil(ctx, due) {
		result := waitForAttempt(ctx, t.startAttempt(ctx, newJob(row, e, &r), r, w.logger))
		if result.hasSucceeded {
			return nil
		}
		if !result.hasFailed {
			break
		}
		r, due = result.record, result.record.Due
		if r.Reason != "" {
			w.saveFinalRecord(ctx, row, &r)
			break
		}
		if err := river.MetadataSet(ctx, recordKey, r); err != nil {
			return err
		}
		if time.Until(due) > maxHeldPause || t.isContended(row.AttemptedAt.Sub(row.ScheduledAt)) || !w.saveRecord(ctx, row, &r) {
			break
		}
	}
	return river.JobSnooze(max(time.Until(due), prefetchTime) - prefetchTime)
}

// saveFinalRecord discards the job. It continues after ctx has ended, because a
// job that went back to the store would repeat its last attempt.
func (w *worker) saveFinalRecord(ctx context.Context, row *rivertype.JobRow, r *record) {
	saveCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(shutdownFlushTimeout/2, cancel) })()
	if w.saveRecord(saveCtx, row, r) {
		w.logger.ErrorContext(ctx, "job gave up", "task", row.Queue, "job", row.ID, "error", r.getOutcome())
	}
}

// saveRecord stores r where a result of Work cannot: before a retry for which the
// worker keeps the job, and on giving up, since River discards a job only after
// its own last attempt. It reports whether r is stored and the job not cancelled.
func (w *worker) saveRecord(ctx context.Context, row *rivertype.JobRow, r *record) bool {
	var attemptError sql.NullString
	if r.Reason != "" {
		attemptError.String, attemptError.Valid = encodeJSON(rivertype.AttemptError{At: r.Due, Attempt: r.Attempts, Error: r.getOutcome().Error()}), true
	}
	// Queueing here keeps the wait out of the timeout, and the pool free for leases.
	select {
	case w.saveSlots <- struct{}{}:
		defer func() { <-w.saveSlots }()
	case <-ctx.Done():
		return false
	}
	policy := bide.Policy{
		Backoff: backoff.Constant(pollInterval).MaxAttempts(backoff.Unlimited),
		Timeout: statementTimeout,
		RetryIf: func(err error) bool { return !errors.Is(err, sql.ErrNoRows) },
		OnRetry: func(ctx context.Context, retry bide.Retry) {
			w.limitedLogger.ErrorContext(ctx, "cannot store a failed attempt", "error", retry.Err)
		},
	}
	isCancelled, err := bide.Get(ctx, policy, func(ctx context.Context) (isCancelled bool, err error) {
		err = w.db.workerPool.QueryRowContext(ctx, w.db.expandSQL(saveRecordSQL),
			row.ID, encodeJSON(r), formatFenceToken(row), attemptError).Scan(&isCancelled)
		return isCancelled, err
	})
	return err == nil && !isCancelled
}

// sleepUntil reports whether an attempt may start at due.
func (w *worker) sleepUntil(ctx context.Context, due time.Time) bool {
	// The timer uses the monotonic clock, and may expire before the wall clock reaches due.
	for remaining := time.Until(due); remaining > 0; remaining = time.Until(due) {
		select {
		case <-time.After(remaining):
		case <-w.stopping:
			return false
		case <-ctx.Done():
			return false
		}
	}
	select {
	case <-w.stopping:
		return false
	default:
		return ctx.Err() == nil
	}
}

// waitForAttempt returns the zero result if none comes within cancelTimeout of
// the end of ctx.
func waitForAttempt(ctx context.Context, results <-chan attemptResult) attemptResult {
	select {
	case result := <-results:
		return result
	case <-ctx.Done():
	}
	select {
	case result := <-results:
		return result
	case <-time.After(cancelTimeout):
		return attemptResult{}
	}
}
