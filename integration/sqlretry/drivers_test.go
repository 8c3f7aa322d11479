package sqlretry_test

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/internal/testserver"
	"github.com/bide/bide/sqlretry"
)

func TestPostgres(t *testing.T) {
	server := testserver.Use(t, testserver.Postgres, "fsync=off", "deadlock_timeout=20ms")
	for _, driverName := range []string{"pgx", "postgres"} {
		t.Run(driverName, func(t *testing.T) {
			d := database{driverName, server.URL, server}
			runCommonTests(t, d)
			runServerTests(t, d)
			t.Run("SerializationFailureAtCommit", d.testSerializationFailureAtCommit)
			t.Run("RejectedCommit", d.testRejectedCommit)
			t.Run("TerminatedSession", func(t *testing.T) { d.testTerminatedSession(t, "SELECT pg_terminate_backend(pg_backend_pid())") })
			t.Run("ConnectionLimit", func(t *testing.T) {
				execStatements(t, d.open(t), "DROP ROLE IF EXISTS limited", "CREATE ROLE limited LOGIN CONNECTION LIMIT 1 PASSWORD '"+testserver.Password+"'")
				database{driverName, strings.Replace(server.URL, testserver.User+":", "limited:", 1), server}.testConnectionLimit(t)
			})
		})
	}
	t.Run("IsRetryable", func(t *testing.T) {
		db := database{"pgx", server.URL, server}.openWithCounters(t)
		pool, err := pgxpool.New(t.Context(), server.URL)
		if err != nil {
			t.Fatal(err)
		}
		defer pool.Close()
		attempts := 0
		err = runWithPgx(t.Context(), pool, func(tx pgx.Tx) error {
			if _, err := tx.Exec(t.Context(), "SELECT total FROM counters"); err != nil {
				return err
			}
			if attempts++; attempts == 1 {
				execStatements(t, db, "UPDATE counters SET total = 10")
			}
			_, err := tx.Exec(t.Context(), "UPDATE counters SET total = total + 1")
			return err
		})
		if err != nil || attempts != 2 {
			t.Errorf("returned %v after %d attempts, expected nil after 2", err, attempts)
		}
		checkFirstCounter(t, db, 11)
	})
}

// runWithPgx holds the sample of docs/sql.md.
func runWithPgx(ctx context.Context, pool *pgxpool.Pool, transfer func(pgx.Tx) error) error {
	policy := bide.Policy{RetryIf: sqlretry.IsRetryable, Backoff: backoff.Schedule{}.MaxAttempts(20)}
	err := bide.Do(ctx, policy, func(ctx context.Context) error {
		return pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.Serializable}, transfer)
	})
	return err
}

func TestMariaDB(t *testing.T) {
	server := testserver.Use(t, testserver.MariaDB, "innodb_flush_log_at_trx_commit=0")
	d := database{"mysql", newMySQLDSN(server, testserver.User), server}
	runCommonTests(t, d)
	runServerTests(t, d)
	t.Run("TerminatedSession", func(t *testing.T) { d.testTerminatedSession(t, "KILL CONNECTION_ID()") })
	t.Run("SnapshotIsolation", func(t *testing.T) {
		database{"mysql", d.dsn + "?innodb_snapshot_isolation=ON", server}.testStaleSnapshot(t)
	})
	t.Run("ConnectionLimit", func(t *testing.T) {
		execStatements(t, d.open(t), "CREATE USER 'limited'@'localhost' IDENTIFIED BY '"+testserver.Password+"' WITH MAX_USER_CONNECTIONS 1")
		database{"mysql", strings.TrimSuffix(newMySQLDSN(server, "limited"), "mysql"), server}.testConnectionLimit(t)
	})
}

func TestModerncSQLite(t *testing.T) { runSQLiteTests(t, "sqlite", "_pragma=busy_timeout(0)") }

func runSQLiteTests(t *testing.T, driverName, noBusyTimeout string) {
	newDatabase := func(journalMode string) database {
		d := database{driverName: driverName, dsn: "file:" + filepath.Join(t.TempDir(), "test.db") + "?" + noBusyTimeout}
		execStatements(t, d.open(t), "PRAGMA journal_mode="+journalMode)
		return d
	}
	runCommonTests(t, newDatabase("WAL"))
	t.Run("BusySnapshot", newDatabase("WAL").testStaleSnapshot)
	t.Run("BusyAtCommit", func(t *testing.T) {
		db := newDatabase("DELETE").openWithCounters(t)
		reader, err := db.QueryContext(t.Context(), "SELECT total FROM counters")
		if err != nil || !reader.Next() {
			t.Fatalf("no row: %v", err)
		}
		defer reader.Close()
		var firstErr error
		p := bide.Policy{OnRetry: func(_ context.Context, retry bide.Retry) { firstErr = retry.Err; reader.Close() }}
		if attempts, err := runCounted(t.Context(), p, db, incrementFirstCounter); err != nil || attempts != 2 || !strings.HasPrefix(firstErr.Error(), "commit:") {
			t.Errorf("returned %v after %d attempts and %v, expected nil after one failed commit", err, attempts, firstErr)
		}
		checkFirstCounter(t, db, 1)
	})
}

// testStaleSnapshot writes a row that changed after the transaction read it.
func (d database) testStaleSnapshot(t *testing.T) {
	db := d.openWithCounters(t)
	attempts, err := runCounted(t.Context(), bide.Policy{}, db, func(ctx context.Context, tx *sql.Tx) error {
		if err := tx.QueryRowContext(ctx, "SELECT total FROM counters WHERE id = 1").Scan(new(int)); err != nil {
			return err
		}
		if bide.GetAttemptNumber(ctx) == 1 {
			execStatements(t, db, "UPDATE counters SET total = 10")
		}
		return incrementFirstCounter(ctx, tx)
	})
	if err != nil || attempts != 2 {
		t.Errorf("returned %v after %d attempts, expected nil after 2", err, attempts)
	}
	checkFirstCounter(t, db, 11)
}

// testSerializationFailureAtCommit provokes write skew, which PostgreSQL detects at COMMIT.
func (d database) testSerializationFailureAtCommit(t *testing.T) {
	db := d.openWithCounters(t)
	var written sync.WaitGroup
	written.Add(2)
	firstCommitted := make(chan struct{})
	var commitFailures atomic.Int64
	p := bide.Policy{OnRetry: func(_ context.Context, retry bide.Retry) {
		if strings.HasPrefix(retry.Err.Error(), "commit:") {
			commitFailures.Add(1)
		}
	}}
	run := func(id int) error {
		return sqlretry.RunTx(t.Context(), p, db, serializable, func(ctx context.Context, tx *sql.Tx) error {
			err := errors.Join(tx.QueryRowContext(ctx, "SELECT sum(total) FROM counters").Scan(new(int)), incrementCounter(ctx, tx, id))
			if bide.GetAttemptNumber(ctx) == 1 {
				written.Done()
				written.Wait()
			}
			if id == 1 {
				<-firstCommitted
			}
			return err
		})
	}
	var otherErr error
	go func() { otherErr = run(2); close(firstCommitted) }()
	if err := errors.Join(run(1), otherErr); err != nil || commitFailures.Load() != 1 {
		t.Errorf("returned %v after %d failed commits, expected nil after 1", err, commitFailures.Load())
	}
	checkFirstCounter(t, db, 1)
}

func (d database) testRejectedCommit(t *testing.T) {
	db := d.openWithCounters(t)
	execStatements(t, db, "ALTER TABLE counters ADD EXCLUDE (nullif(total, 0) WITH =) DEFERRABLE INITIALLY DEFERRED")
	for name, statement := range map[string]string{"deferred constraint": "UPDATE counters SET total = 1", "ignored error": "SELECT 1/0"} {
		attempts, err := runCounted(t.Context(), bide.Policy{}, db, func(ctx context.Context, tx *sql.Tx) error {
			_, _ = tx.ExecContext(ctx, statement)
			return nil
		})
		if !errors.Is(err, bide.ErrPermanent) || errors.Is(err, sqlretry.ErrCommitUnknown) || attempts != 1 {
			t.Errorf("%s: returned %v after %d attempts, expected a definite failure after 1", name, err, attempts)
		}
	}
	checkFirstCounter(t, db, 0)
}
