package durable

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/bide/bide"
)

// A database is the connection pools of a store, and its SQL dialect.
type database struct {
	workerPool *sql.DB       // for River, the workers and the Store's writes
	readPool   *sql.DB       // for the Store's reads, which never wait for a writer
	userPool   *sql.DB       // for Store.DB
	pgxPool    *pgxpool.Pool // under workerPool; nil on SQLite
	maxWriters int           // how many of the Store's writes may use workerPool at once

	schema    string // empty on SQLite
	newDriver func(*sql.DB) riverdriver.Driver[*sql.Tx]
	dialect   *strings.Replacer // expands the {macros} in a statement
}

// A workerClient is what Run uses of a river.Client.
type workerClient interface {
	Start(context.Context) error
	Stopped() <-chan struct{}
	Queues() *river.QueueBundle
}

func (db *database) newWorkerClient(config *river.Config) (workerClient, error) {
	if db.isPostgres() { // riverdatabasesql would decode and encode every result's JSON again
		return river.NewClient(riverpgxv5.New(db.pgxPool), config)
	}
	return river.NewClient(db.newDriver(db.workerPool), config)
}

// These are the statements for which River has no call. None sets attempt or
// attempted_at, by which River tells the attempts at a job apart. {in ids} and
// {in tasks} test for membership in the JSON array $1, {now+$2} adds seconds to
// the database's clock, and {no index} keeps SQLite off an index on a column.
const (
	// This takes one index lookup for each task that has an available job.
	selectActiveTasksSQL = `WITH RECURSIVE active(name) AS (
			SELECT (SELECT queue FROM {schema}river_job WHERE state = 'available' ORDER BY queue LIMIT 1)
			UNION ALL
			SELECT (SELECT queue FROM {schema}river_job WHERE state = 'available' AND queue > name ORDER BY queue LIMIT 1)
			FROM active WHERE name IS NOT NULL)
		SELECT name FROM active WHERE name IS NOT NULL`

	selectUnfinishedJobsSQL = `SELECT id FROM {schema}river_job WHERE id {in ids} AND finalized_at IS NULL`

	selectRunningJobsSQL = `SELECT id, attempted_at, metadata -> 'cancel_attempted_at' IS NOT NULL
		FROM {schema}river_job WHERE id {in ids} AND {no index}state = 'running'`

	// This stores the record $2 if the job is still on the attempt that began
	// at $3. With an error in $4 it also discards the job.
	saveRecordSQL = `UPDATE {schema}river_job SET
			metadata = {set record $2},
			errors = CASE WHEN CAST($4 AS text) IS NOT NULL THEN {append $4} ELSE errors END,
			state = CASE WHEN CAST($4 AS text) IS NOT NULL THEN 'discarded' ELSE state END,
			finalized_at = CASE WHEN CAST($4 AS text) IS NOT NULL THEN {now} END
		WHERE id = $1 AND state = 'running' AND {attempted at $3}
		RETURNING metadata -> 'cancel_attempted_at' IS NOT NULL`

	resetRecordSQL = `UPDATE {schema}river_job SET metadata = {remove record}, max_attempts = attempt + $2
		WHERE id = $1 AND state IN ('discarded', 'cancelled')`

	registerQueuesSQL = `INSERT INTO {schema}river_queue (name, updated_at) SELECT name, {now} FROM ({select tasks}) AS tasks WHERE true
		ON CONFLICT (name) DO UPDATE SET updated_at = excluded.updated_at`

	releaseDueJobsSQL = `UPDATE {schema}river_job SET state = 'available' WHERE id IN (
		SELECT id FROM {schema}river_job
		WHERE state IN ('scheduled', 'retryable') AND queue {in tasks} AND priority = 1 AND scheduled_at <= {now+$2}
		LIMIT 10000 {skip locked})`

	deleteExpiredJobsSQL = `DELETE FROM {schema}river_job WHERE id IN (
		SELECT id FROM {schema}river_job
		WHERE state IN ('completed', 'cancelled') AND {no index}queue {in tasks} AND finalized_at < {now+$2}
		LIMIT 1000 {skip locked})`
)

// These statements use only this package's tables.
const (
	renewLeasesSQL = `INSERT INTO {schema}bide_lease SELECT id, {now+$2} FROM ({select ids}) AS ids WHERE true
		ON CONFLICT (job_id) DO UPDATE SET expires_at = excluded.expires_at`
	selectLeaseSQL         = `SELECT EXISTS (SELECT 1 FROM {schema}bide_lease WHERE job_id = $1 AND expires_at > {now})`
	deleteExpiredLeasesSQL = `DELETE FROM {schema}bide_lease WHERE expires_at < {now}`
	insertArgsSQL          = `INSERT INTO {schema}bide_args VALUES ($1, $2)`
	selectArgsSQL          = `SELECT args FROM {schema}bide_args WHERE job_id = $1`
)

func (db *database) expandSQL(statement string) string { return db.dialect.Replace(statement) }

func (db *database) isPostgres() bool { return db.pgxPool != nil }

func (db *database) closePools() error {
	err := errors.Join(db.userPool.Close(), db.readPool.Close(), db.workerPool.Close())
	if db.isPostgres() { // this waits for running statements, which a network failure can block
		_, _ = bide.Within(context.Background(), time.Second, func(context.Context) (any, error) { db.pgxPool.Close(); return nil, nil })
	}
	return err
}

// An executor is a *sql.DB or a *sql.Tx.
type executor interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// execSQL returns the number of rows that statement changed.
func (db *database) execSQL(ctx context.Context, e executor, statement string, args ...any) (rowCount int64, err error) {
	result, err := e.ExecContext(ctx, db.expandSQL(statement), args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// runTransaction calls fn in a transaction, and commits if it succeeds. River's
// statements assume read committed, whatever the database's default.
func (db *database) runTransaction(ctx context.Context, fn func(*sql.Tx) error) error {
	tx, err := db.workerPool.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it fails after a commit, or adds nothing to fn's error
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// queryRows calls scan for each row of the result.
func queryRows(ctx context.Context, pool *sql.DB, scan func(*sql.Rows) error, query string, args ...any) error {
	rows, err := pool.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// querySet returns the values in a result of one column.
func querySet[T comparable](ctx context.Context, pool *sql.DB, query string, args ...any) (map[T]bool, error) {
	set := map[T]bool{}
	return set, queryRows(ctx, pool, func(rows *sql.Rows) error {
		var value T
		err := rows.Scan(&value)
		set[value] = true
		return err
	}, query, args...)
}

// encodeJSON is for statement parameters, whose types cannot fail to encode.
func encodeJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}
