package durable

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
	sqlite3 "modernc.org/sqlite/lib"
)

// wrapJobError translates River's and the database's errors, and adds the action.
func wrapJobError(action string, id int64, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, river.ErrNotFound):
		err = ErrNotFound
	case errors.Is(err, rivertype.ErrJobRunning):
		err = errors.New("it is running: cancel it first")
	case getPostgresCode(err) == uniqueViolation || getSQLiteCode(err) == sqlite3.SQLITE_CONSTRAINT_UNIQUE:
		err = errors.New("a later job has its key")
	}
	return fmt.Errorf("%s job %d: %w", action, id, err)
}

// Job looks a job up.
func (s *Store) Job(ctx context.Context, id int64) (job Job, err error) {
	row, err := s.client.JobGet(ctx, id)
	if s.db.isPostgres() && errors.Is(err, river.ErrNotFound) {
		// If that came from a former primary, its reply has shown it to be read-only.
		row, err = s.client.JobGet(ctx, id)
	}
	if err == nil {
		job, err = s.db.readJob(ctx, row)
	}
	return job, wrapJobError("look up", id, err)
}

// Jobs yields the jobs that are in any of the given states, or all jobs, oldest
// first. An error ends the sequence. The loop may rerun or delete what it gets.
func (s *Store) Jobs(ctx context.Context, in ...State) iter.Seq2[Job, error] {
	return func(yield func(Job, error) bool) {
		if err := s.listJobs(ctx, in, yield); err != nil {
			yield(Job{}, fmt.Errorf("list jobs: %w", err))
		}
	}
}

func (s *Store) listJobs(ctx context.Context, states []State, yield func(Job, error) bool) error {
	const pageSize = 200
	page := river.NewJobListParams().First(pageSize).States()
	if len(states) > 0 {
		riverStates, err := getRiverStates(states)
		if err != nil {
			return err
		}
		// Through the index on state, SQLite would sort all remaining jobs for each page.
		page = page.Where(s.db.expandSQL("{no index}state IN ('" + strings.Join(riverStates, "', '") + "')"))
	}
	for {
		result, err := s.client.JobList(ctx, page)
		if err != nil {
			return err
		}
		for _, row := range result.Jobs {
			if job, err := s.db.readJob(ctx, row); err != nil || !yield(job, nil) {
				return err
			}
		}
		if len(result.Jobs) < pageSize {
			return nil
		}
		page = page.After(result.LastCursor)
	}
}

func getRiverStates(states []State) (riverStates []string, err error) {
	validStates := slices.Compact(slices.Sorted(maps.Values(statesByRiverState)))
	for _, state := range states {
		if !slices.Contains(validStates, state) {
			return nil, fmt.Errorf("unknown state %q: expected one of %q", state, validStates)
		}
	}
	for riverState, state := range statesByRiverState {
		if slices.Contains(states, state) {
			riverStates = append(riverStates, string(riverState))
		}
	}
	return riverStates, nil
}

// Cancel ends a job that is waiting. Of one that is running, in whichever
// process, it cancels the context within about a second, and no retry follows;
// that attempt may yet succeed. It is an error if the job has succeeded or given up.
func (s *Store) Cancel(ctx context.Context, id int64) error {
	return wrapJobError("cancel", id, s.runWrite(ctx, func(tx *sql.Tx) error {
		row, err := s.client.JobCancelTx(ctx, tx, id)
		if err != nil {
			return err
		}
		if state := statesByRiverState[row.State]; state == Succeeded || state == GaveUp {
			return fmt.Errorf("it %s already", state)
		}
		return nil
	}))
}

// Rerun restarts a job that gave up or was cancelled, under the same ID: its
// schedule and all its limits begin again. It is an error if a later job has
// taken its [Key].
func (s *Store) Rerun(ctx context.Context, id int64) error {
	return wrapJobError("rerun", id, s.runWrite(ctx, func(tx *sql.Tx) error {
		rowCount, err := s.db.execSQL(ctx, tx, resetRecordSQL, id, maxCrashes)
		if err != nil {
			return err
		}
		if rowCount > 0 {
			_, err = s.client.JobRetryTx(ctx, tx, id)
			return err
		}
		row, err := s.client.JobGetTx(ctx, tx, id)
		if err != nil {
			return err
		}
		return fmt.Errorf("its state is %q; Rerun requires %q or %q", statesByRiverState[row.State], GaveUp, Cancelled)
	}))
}

// Delete removes a job that is not running.
func (s *Store) Delete(ctx context.Context, id int64) error {
	return wrapJobError("delete", id, s.runWrite(ctx, func(tx *sql.Tx) error {
		_, err := s.client.JobDeleteTx(ctx, tx, id)
		return err
	}))
}
