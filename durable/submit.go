package durable

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
)

const maxKeySize = 1 << 10

// An Option changes how [Task.Submit] stores a job.
type Option struct{ apply func(*submission) error }

type submission struct {
	key, args string
	options   river.InsertOpts
	tx        *sql.Tx
}

// Key is an idempotency key, which makes a job unique within its task. While a
// job with that key is waiting, running or kept after success, Submit stores
// nothing and returns that job's ID, whatever the arguments. A job that gave up
// or was cancelled frees its key. A key is text of 1 to 1024 bytes.
func Key(key string) Option {
	return Option{func(s *submission) error {
		if key == "" || len(key) > maxKeySize || !utf8.ValidString(key) || strings.ContainsRune(key, 0) {
			return errors.New("bad key: expected 1 to 1024 bytes of UTF-8, without NUL")
		}
		s.key = key
		s.options.UniqueOpts = river.UniqueOpts{ByArgs: true, ByQueue: true, ByState: rivertype.UniqueOptsByStateDefault()}
		return nil
	}}
}

// InTx stores a job inside tx, so that it exists only if tx commits. The
// transaction must be on the store's database, as those of [Store.DB] are. Use
// it from one goroutine at a time.
func InTx(tx *sql.Tx) Option {
	return Option{func(s *submission) error {
		if tx == nil {
			return errors.New("the transaction is nil")
		}
		s.tx = tx
		return nil
	}}
}

// NotBefore delays a job's first attempt until start, which may be up to 100
// years ahead. The Policy's TotalTimeout counts from that attempt. A time in the
// past, such as the zero Time, is no delay.
func NotBefore(start time.Time) Option {
	return Option{func(s *submission) error {
		delay := time.Until(start)
		if delay > maxDuration {
			return fmt.Errorf("bad NotBefore: %v is more than 100 years ahead", start)
		}
		if delay > 0 {
			s.options.ScheduledAt = start.Add(-min(delay, prefetchTime))
			s.options.Metadata = []byte(encodeJSON(metadata{&record{Due: start.UTC()}}))
		}
		return nil
	}}
}

// releaseIfDueSoon keeps a short delay from waiting for releaseDueJobs.
func releaseIfDueSoon(_ context.Context, job *rivertype.JobInsertParams) error {
	if job.State == rivertype.JobStateScheduled && time.Until(*job.ScheduledAt) <= scheduleHorizon {
		job.State = rivertype.JobStateAvailable
	}
	return nil
}

// Submit stores a job, and returns its ID once the database has it on disk or,
// with [InTx], in the transaction. It refuses arguments that encoding/json
// cannot write and read back, or that take more than 1 MiB.
//
// If ctx ends or the connection breaks during the commit, the job may be stored
// in spite of the error. A [Key] makes it safe to submit again.
func (t *Task[A]) Submit(ctx context.Context, args A, opts ...Option) (id int64, err error) {
	job := &submission{options: river.InsertOpts{Queue: t.name, MaxAttempts: maxCrashes}}
	job.args, err = encodeArgs(args)
	for _, option := range opts {
		if err == nil && option.apply != nil {
			err = option.apply(job)
		}
	}
	if err == nil {
		id, err = t.store.submitJob(ctx, job)
	}
	if err != nil {
		return 0, fmt.Errorf("submit %s: %w", t.name, err)
	}
	return id, nil
}

func (s *Store) submitJob(ctx context.Context, job *submission) (id int64, err error) {
	if job.tx == nil {
		err = s.runWrite(ctx, func(tx *sql.Tx) (err error) {
			id, _, err = s.insertJob(ctx, tx, job)
			return err
		})
		return id, err
	}
	if job.key == "" || !s.db.isPostgres() {
		id, _, err = s.insertJob(ctx, job.tx, job)
		return id, err
	}

	// River locks the row of a job that has the key. Unless rolled back, that lock
	// would block the job's result, and all results batched with it, until tx ends.
	if _, err := job.tx.ExecContext(ctx, "SAVEPOINT bide_submit"); err != nil {
		return 0, err
	}
	id, isDuplicate, err := s.insertJob(ctx, job.tx, job)
	if err != nil {
		return 0, err
	}
	statement := "RELEASE SAVEPOINT bide_submit"
	if isDuplicate {
		statement = "ROLLBACK TO SAVEPOINT bide_submit; " + statement
	}
	_, err = job.tx.ExecContext(context.WithoutCancel(ctx), statement)
	return id, err
}

func (s *Store) insertJob(ctx context.Context, tx *sql.Tx, job *submission) (id int64, isDuplicate bool, err error) {
	e := envelope{Version: inlineFormat, Key: job.key, Args: job.args}
	if len(job.args) > maxInlineArgsSize {
		e.Version, e.Args = externalFormat, ""
	}
	result, err := s.client.InsertTx(ctx, tx, e, &job.options)
	if err != nil {
		return 0, false, err
	}
	if e.Version == externalFormat && !result.UniqueSkippedAsDuplicate {
		// The caller could commit after a cancellation here, and store half a job.
		_, err = s.db.execSQL(context.WithoutCancel(ctx), tx, insertArgsSQL, result.Job.ID, []byte(job.args))
	}
	return result.Job.ID, result.UniqueSkippedAsDuplicate, err
}
