// Package sqlretry runs a database/sql transaction again after a serialization
// failure, a deadlock, a busy SQLite file, or a connection lost before COMMIT.
// It never repeats a transaction that may have been committed.
//
// It imports no driver, and recognises the errors of pgx, lib/pq,
// go-sql-driver/mysql, modernc.org/sqlite and mattn/go-sqlite3.
package sqlretry

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/bide/bide"
)

// ErrCommitUnknown is matched by the error of a transaction that may or may not
// have been committed, because the connection failed or the context ended
// during COMMIT. Such a transaction is never retried.
var ErrCommitUnknown = errors.New("commit outcome unknown")

const (
	// The default pauses are random, up to 10ms, 20ms and so on.
	defaultScale = 5 * time.Millisecond
	defaultCap   = time.Second

	// defaultMaxAttempts is high because a transaction on a contended row fails
	// about half of its attempts, however healthy the server is.
	defaultMaxAttempts = 50

	// reconnectPause is the least pause, under the default schedule, after the
	// server refused a connection. A restart takes seconds.
	reconnectPause = 500 * time.Millisecond
)

// RunTx calls fn in a transaction and commits it, retrying by p. It rolls back
// if fn returns an error or panics.
//
// fn may run several times, so it must have no effect outside tx. It must
// return the error of any statement that fails, and must not call Commit or
// Rollback. An error of fn is final unless it is a conflict or a lost
// connection, the attempt timed out, or it wraps [bide.ErrNotReady].
// p.RetryIf can decline further errors, but cannot add any.
//
// The default p.Backoff is "exponential 10ms cap=1s random=always", with 50
// attempts unless p has another limit. p.Abandon is refused, because an
// abandoned attempt could commit beside its retry.
func RunTx(ctx context.Context, p bide.Policy, db *sql.DB, opts *sql.TxOptions, fn func(context.Context, *sql.Tx) error) error {
	switch {
	case p.Abandon:
		return errors.New("sqlretry: Policy.Abandon is not supported: an abandoned attempt could commit beside its retry")
	case db == nil:
		return errors.New("sqlretry: db is nil")
	case fn == nil:
		return errors.New("sqlretry: fn is nil")
	}
	t := transaction{db: db, opts: opts, fn: fn}
	if p.Backoff.IsDefault() {
		p.Backoff, t.reconnectPause = p.Backoff.Scale(defaultScale).Cap(defaultCap), reconnectPause
		if !p.Backoff.Limited() && p.TotalTimeout == 0 && p.MaxRetryDuration == 0 {
			p.Backoff = p.Backoff.MaxAttempts(defaultMaxAttempts)
		}
	}
	err := bide.Do(ctx, p, t.runAttempt)
	if errors.Is(err, ErrCommitUnknown) {
		return bide.Permanent(err) // an enclosing loop must not repeat it either
	}
	return err
}

// A transaction holds the arguments of one call of RunTx.
type transaction struct {
	db             *sql.DB
	opts           *sql.TxOptions
	fn             func(context.Context, *sql.Tx) error
	reconnectPause time.Duration
}

// runAttempt runs the transaction once, and marks its error for the loop.
func (t *transaction) runAttempt(ctx context.Context) error {
	tx, err := t.db.BeginTx(ctx, t.opts)
	if err != nil {
		return t.markBeginError(ctx, fmt.Errorf("begin: %w", err))
	}
	defer func() {
		// After a panic. Once ctx has ended, database/sql rolls back by itself.
		if ctx.Err() == nil {
			_ = tx.Rollback()
		}
	}()
	if err := t.fn(ctx, tx); err != nil {
		return rollBackTx(ctx, tx, err)
	}
	return commitTx(ctx, tx)
}

func (t *transaction) markBeginError(ctx context.Context, err error) error {
	switch class := classifyError(err); {
	case class == classConflict, class == classDisconnected, ctx.Err() != nil:
		return err
	case class == classUnavailable:
		return bide.RetryAfter(err, t.reconnectPause)
	case class == classConnectionLimit:
		return bide.MarkThrottled(bide.RetryAfter(err, t.reconnectPause))
	}
	return bide.Permanent(err)
}

// rollBackTx ends tx after fn returned err, and marks err for the loop.
func rollBackTx(ctx context.Context, tx *sql.Tx, err error) error {
	timedOut := ctx.Err() != nil
	rollbackErr := callUntilDone(ctx, tx.Rollback)
	switch class := classifyError(err); {
	case errors.Is(err, ErrCommitUnknown): // from a RunTx inside fn
	case timedOut: // drivers report that in many ways
		return err
	case errors.Is(rollbackErr, sql.ErrTxDone) && ctx.Err() == nil: // fn ended tx, perhaps by committing
	case class == classConflict, errors.Is(err, bide.ErrNotReady):
		return err
	case class.isConnectionFailure() && rollbackErr != nil:
		// Had ROLLBACK succeeded, err would be about another connection, such
		// as that of an HTTP request in fn.
		return err
	}
	return bide.Permanent(err)
}

// commitTx commits tx, and marks any error for the loop.
func commitTx(ctx context.Context, tx *sql.Tx) error {
	if err := ctx.Err(); err != nil {
		return err // COMMIT was not sent
	}
	err := callUntilDone(ctx, tx.Commit)
	switch class := classifyError(err); {
	case err == nil:
		return nil
	case class == classConflict:
		return fmt.Errorf("commit: %w", err)
	case class == classRejected:
		return bide.Permanent(fmt.Errorf("commit: %w", err))
	case errors.Is(err, sql.ErrTxDone) && ctx.Err() == nil:
		err = fmt.Errorf("fn must not call Commit or Rollback: %w", err)
	}
	// Neither driver.ErrBadConn nor pgx's SafeToRetry proves that COMMIT was not
	// sent: lib/pq and pgx return them when the reply is lost.
	return bide.Permanent(fmt.Errorf("%w: %w", ErrCommitUnknown, err))
}

// callUntilDone returns the result of call, or ctx's error if ctx ends first.
// Commit and Rollback take no context, and with lib/pq and MySQL's driver they
// block on a silent connection until the operating system closes it.
func callUntilDone(ctx context.Context, call func() error) error {
	if ctx.Done() == nil {
		return call()
	}
	result := make(chan error, 1)
	go func() { result <- call() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
