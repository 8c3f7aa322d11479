package durable

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
)

// River's rescuer asks Timeout about each job that has run for leaseDuration. A
// live worker renews a row in bide_lease for such a job, so an attempt may take
// any time. The lease is the job's and not the process's, because a live process
// can lose a job too: the reply to its fetch may never arrive.

const (
	leaseDuration = 20 * time.Second
	renewInterval = time.Second // also how soon a worker detects a cancellation

	// fenceKey is the metadata key of the fencing token that each result carries:
	// the job's attempted_at when it was fetched. The trigger bide_fence ignores a
	// result whose attempt is no longer running. River does so itself from v0.52.
	fenceKey = "bide_fence"
)

var errLeaseLost = errors.New("the job's lease was lost")

// A leaseID identifies one fetch of a job.
type leaseID struct{ jobID, attemptedAt int64 }

func getLeaseID(row *rivertype.JobRow) leaseID { return leaseID{row.ID, row.AttemptedAt.UnixNano()} }

func formatFenceToken(row *rivertype.JobRow) string {
	return row.AttemptedAt.UTC().Format(time.RFC3339Nano)
}

// Middleware holds the job's lease while River calls Timeout and Work.
func (w *worker) Middleware(*rivertype.JobRow) []rivertype.WorkerMiddleware {
	return []rivertype.WorkerMiddleware{river.WorkerMiddlewareFunc(w.holdLease)}
}

func (w *worker) holdLease(ctx context.Context, row *rivertype.JobRow, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	w.leases.Store(getLeaseID(row), cancel)
	defer w.leases.Delete(getLeaseID(row))
	if err := river.MetadataSet(ctx, fenceKey, formatFenceToken(row)); err != nil {
		return err
	}
	return work(ctx)
}

// Timeout is unlimited while a worker holds the job's lease.
func (w *worker) Timeout(job *river.Job[riverArgs]) time.Duration {
	const unlimited = -1
	if _, isLocal := w.leases.Load(getLeaseID(job.JobRow)); isLocal {
		return unlimited
	}
	ctx, cancel := context.WithTimeout(context.Background(), statementTimeout)
	defer cancel()
	var isLeased bool
	if err := w.db.workerPool.QueryRowContext(ctx, w.db.expandSQL(selectLeaseSQL), job.ID).Scan(&isLeased); err != nil {
		w.limitedLogger.Error("cannot read a lease", "job", job.ID, "error", err)
		return unlimited
	}
	switch {
	case isLeased:
		return unlimited
	case job.Attempt < job.MaxAttempts:
		w.logger.Warn("job resumed after its worker died", "task", job.Queue, "job", job.ID)
	default:
		w.logger.Error("job gave up", "task", job.Queue, "job", job.ID, "error", ErrCrashed)
	}
	return leaseDuration
}

// NextRetry is called only by the rescuer, since Work returns no ordinary error.
// The job keeps its position in the queue.
func (w *worker) NextRetry(job *river.Job[riverArgs]) time.Time { return job.ScheduledAt }

// renewLeases extends this process's leases, and cancels the work on a job that
// was rescued or cancelled.
func (w *worker) renewLeases(ctx context.Context) error {
	cancels := map[leaseID]context.CancelCauseFunc{}
	var jobIDs, renewedIDs []int64
	for key, cancel := range w.leases.Range {
		id := key.(leaseID)
		cancels[id], jobIDs = cancel.(context.CancelCauseFunc), append(jobIDs, id.jobID)
	}
	if len(jobIDs) == 0 {
		return nil
	}
	err := queryRows(ctx, w.db.workerPool, func(rows *sql.Rows) error {
		var row rivertype.JobRow
		var isCancelled bool
		if err := rows.Scan(&row.ID, &row.AttemptedAt, &isCancelled); err != nil {
			return err
		}
		if id := getLeaseID(&row); cancels[id] != nil {
			if isCancelled {
				cancels[id](ErrCancelled)
			}
			delete(cancels, id)
			renewedIDs = append(renewedIDs, row.ID)
		}
		return nil
	}, w.db.expandSQL(selectRunningJobsSQL), encodeJSON(jobIDs))
	if err != nil {
		return err
	}
	for _, cancel := range cancels {
		cancel(errLeaseLost)
	}
	if len(renewedIDs) > 0 {
		_, err = w.db.execSQL(ctx, w.db.workerPool, renewLeasesSQL, encodeJSON(renewedIDs), leaseDuration.Seconds())
	}
	return err
}
