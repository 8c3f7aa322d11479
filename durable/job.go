package durable

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/riverqueue/river/rivertype"
)

// The errors that callers can tell apart.
var (
	// ErrNotFound says that no job has the ID, perhaps because it ended longer
	// ago than [Store.Keep].
	ErrNotFound = errors.New("no such job")

	// ErrCancelled is the outcome of a job that was cancelled.
	ErrCancelled = errors.New("job cancelled")

	// ErrCrashed is the reason for giving up on a job whose worker died under
	// it 25 times, since the job may be the cause.
	ErrCrashed = errors.New("its worker crashed too often")
)

// maxCrashes is River's MaxAttempts. Only a crash uses one up: a pause is a
// snooze, which River does not count.
const maxCrashes = 25

// A State is the status of a job.
type State string

// The states. The last three are final, unless the job is rerun.
const (
	Waiting   State = "waiting" // for its next attempt, or for a worker
	Running   State = "running" // a worker has it, for an attempt or the last moments of a pause
	Succeeded State = "succeeded"
	GaveUp    State = "gave up"
	Cancelled State = "cancelled"
)

var statesByRiverState = map[rivertype.JobState]State{
	rivertype.JobStateAvailable: Waiting,
	rivertype.JobStatePending:   Waiting,
	rivertype.JobStateRetryable: Waiting,
	rivertype.JobStateScheduled: Waiting,
	rivertype.JobStateRunning:   Running,
	rivertype.JobStateCompleted: Succeeded,
	rivertype.JobStateDiscarded: GaveUp,
	rivertype.JobStateCancelled: Cancelled,
}

// A Job is a stored call of a task, as of the time it was read.
type Job struct {
	ID       int64
	Task     string
	Key      string // empty without [Key]
	Args     json.RawMessage
	State    State
	Attempts int // how many have ended

	// Err is a *[bide.Error] if the job gave up, [ErrCancelled] if it was
	// cancelled, nil if it succeeded, and until then the last attempt's error,
	// if any. Of an attempt's error only the text is stored, up to 8 KiB.
	Err error

	Submitted time.Time
	Due       time.Time // of the next attempt; zero unless Waiting
	Ended     time.Time // zero unless the state is final
}

func (db *database) readJob(ctx context.Context, row *rivertype.JobRow) (Job, error) {
	e, r, decodeErr := decodeRow(row)
	if err := db.loadArgs(ctx, row.ID, &e); err != nil {
		return Job{}, err
	}
	job := newJob(row, e, &r)
	if job.Err == nil && job.State != Succeeded {
		job.Err = decodeErr
	}
	return job, nil
}

func newJob(row *rivertype.JobRow, e envelope, r *record) Job {
	job := Job{
		ID: row.ID, Task: row.Queue, Key: e.Key, State: statesByRiverState[row.State],
		Attempts: r.Attempts, Err: r.getLastError(), Submitted: row.CreatedAt,
	}
	if e.Args != "" {
		job.Args = json.RawMessage(e.Args)
	}
	if row.FinalizedAt != nil {
		job.Ended = *row.FinalizedAt
	}
	switch job.State {
	case Waiting:
		job.Due = getDueTime(row, r)
	case Succeeded:
		job.Attempts, job.Err = r.Attempts+1, nil
	case Cancelled:
		job.Err = ErrCancelled
	case GaveUp:
		outcome := r.getOutcome()
		if r.Reason == "" { // River's rescuer gave up
			outcome.Reason, outcome.Elapsed = ErrCrashed, r.getElapsed(job.Ended)
		}
		job.Err = outcome
	}
	return job
}

// getDueTime returns the time of a job's next attempt. Workers have River fetch a job
// a little before it; one that is to be fetched much earlier was brought
// forward with River's own tools.
func getDueTime(row *rivertype.JobRow, r *record) time.Time {
	if r.Due.IsZero() || r.Due.Sub(row.ScheduledAt) > 2*prefetchTime {
		return row.ScheduledAt
	}
	return r.Due
}

type currentKey struct{}

// Current returns the job on whose behalf a task's function, or a hook of its
// Policy, was given ctx. For any other context it returns the zero Job.
func Current(ctx context.Context) Job {
	job, _ := ctx.Value(currentKey{}).(Job)
	return job
}
