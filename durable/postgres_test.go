package durable_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/durable"
	"github.com/bide/bide/internal/testserver"
)

// failOnce makes a job fail once, whichever process runs it.
func failOnce(ctx context.Context, _ int) error {
	if durable.Current(ctx).Attempts == 0 {
		return errFlaky
	}
	return nil
}

var quickRetries = bide.Policy{Backoff: backoff.Constant(ms)}

// submitConcurrently submits count jobs from as many goroutines.
func submitConcurrently(t *testing.T, task *durable.Task[int], count int, opts ...durable.Option) []int64 {
	ids := make([]int64, count)
	var wg sync.WaitGroup
	for i := range ids {
		wg.Go(func() {
			var err error
			if ids[i], err = task.Submit(t.Context(), i, opts...); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	return ids
}

func expectSuccesses(t *testing.T, s *durable.Store, ids []int64) {
	t.Helper()
	for _, id := range ids {
		requireNoError(t, waitForJob(t, s, id))
	}
}

// The old primary stays up, read-only, and keeps its connections.
func TestFailover(t *testing.T) {
	t.Parallel()
	primary := testserver.Use(t, testserver.Postgres, "fsync=off")
	standby := testserver.Use(t, testserver.Standby(primary))
	location := strings.Replace(primary.URL, primary.Addr, primary.Addr+","+standby.Addr, 1)
	worker, submitter := openStore(t, location), openStore(t, location)
	failedOver := make(chan struct{})
	var longCalls atomic.Int32
	long := must(durable.Register(worker, "long", quickRetries, func(context.Context, int) error {
		longCalls.Add(1)
		<-failedOver
		return nil
	}))
	must(durable.Register(worker, "task", quickRetries, failOnce))
	task := must(durable.Register[int](submitter, "task", quickRetries, nil))
	runStore(t, worker)
	expectSuccesses(t, submitter, submitConcurrently(t, task, 30)) // which fills the pools
	longID := must(long.Submit(t.Context(), 0))
	waitForState(t, submitter, longID, durable.Running, 0)

	execSQL(t, primary.URL, "ALTER SYSTEM SET default_transaction_read_only = on")
	execSQL(t, primary.URL, "SELECT pg_reload_conf()")
	primaryDB := must(sql.Open("pgx", primary.URL))
	defer primaryDB.Close()
	waitUntil(t, "the primary is read-only and the standby has its WAL", func() bool {
		return queryInt(t, primaryDB, `SELECT count(*) FROM pg_stat_replication
			WHERE replay_lsn = pg_current_wal_lsn() AND current_setting('transaction_read_only')::bool`) == 1
	})
	requireNoError(t, standby.Promote())
	start := time.Now()
	close(failedOver)

	expectSuccesses(t, submitter, append(submitConcurrently(t, task, 30), longID))
	// The promise is 10 s. This leaves room for a machine that is very busy.
	if took := time.Since(start); took > 20*time.Second || longCalls.Load() != 1 {
		t.Errorf("recovery took %v, and the running job was called %d times", took, longCalls.Load())
	}
	t.Log("recovered in", time.Since(start))
}

// A connection learns that its server has become read-only only from its next reply.
func TestLookupAfterFailoverFindsNewJob(t *testing.T) {
	t.Parallel()
	primary := testserver.Use(t, testserver.Postgres, "fsync=off")
	requireNoError(t, openStore(t, primary.URL).Close()) // so that the backup has the tables
	standby := testserver.Use(t, testserver.Standby(primary))
	reader := openStore(t, strings.Replace(primary.URL, primary.Addr, primary.Addr+","+standby.Addr, 1))
	requireNoError(t, standby.Promote())
	id := must(must(durable.Register[int](openStore(t, standby.URL), "task", quickRetries, nil)).Submit(t.Context(), 0))
	execSQL(t, primary.URL, "ALTER SYSTEM SET default_transaction_read_only = on")
	for range 2 { // pgx pings a connection at its first reuse, and then after a second
		_, err := reader.Job(t.Context(), id)
		expectError(t, err, "no such job")
	}

	execSQL(t, primary.URL, "SELECT pg_reload_conf()")
	waitUntil(t, "the old primary is read-only", func() bool {
		db := must(sql.Open("pgx", primary.URL))
		defer db.Close()
		return queryInt(t, db, "SELECT current_setting('transaction_read_only')::bool::int") == 1
	})
	_, err := reader.Job(t.Context(), id)
	requireNoError(t, err)
}

func TestPgBouncer(t *testing.T) {
	t.Parallel()
	location := newPostgres(t)
	server := must(getPostgres())
	pooler := testserver.Use(t, testserver.PgBouncer(server), "default_pool_size=3")
	location = strings.Replace(location, server.Addr, pooler.Addr, 1)
	openConcurrently(t, location, 21)

	var logs []*logBuffer
	for range 2 {
		s := openStore(t, location)
		logs = append(logs, captureLog(s))
		must(durable.Register(s, "task", quickRetries, failOnce))
		runStore(t, s)
	}
	s := openStore(t, location)
	task := must(durable.Register[int](s, "task", quickRetries, nil))
	ids := append(submitConcurrently(t, task, 100), submitAll(t, s, task, 20)...)
	expectSuccesses(t, s, append(ids, submitConcurrently(t, task, 5, durable.Key("k"))...))
	for _, log := range logs {
		if strings.Contains(log.String(), "SQLSTATE") {
			t.Errorf("a worker logged:\n%s", log)
		}
	}
}

func TestStricterDefaultIsolation(t *testing.T) {
	t.Parallel()
	for _, level := range []string{"repeatable read", "serializable"} {
		t.Run(level, func(t *testing.T) {
			t.Parallel()
			location := newPostgres(t)
			execSQL(t, location, fmt.Sprintf("ALTER DATABASE %s SET default_transaction_isolation = '%s'", must(url.Parse(location)).Path[1:], level))
			openConcurrently(t, location, 4)
			var s *durable.Store
			var task *durable.Task[int]
			var calls atomic.Int32
			for range 2 {
				s = openStore(t, location)
				task = must(durable.Register(s, "task", quickRetries, func(ctx context.Context, n int) error {
					calls.Add(1)
					return failOnce(ctx, n)
				}))
				runStore(t, s)
			}
			var ids []int64
			for key := range 100 {
				pair := submitConcurrently(t, task, 2, durable.Key(fmt.Sprint(key)))
				if pair[0] != pair[1] {
					t.Errorf("key %d gave the IDs %v", key, pair)
				}
				ids = append(ids, pair[0])
			}
			expectSuccesses(t, s, ids)
			if calls.Load() != 200 {
				t.Errorf("%d calls, expected 200", calls.Load())
			}
		})
	}
}

func TestDuplicateKeyInOpenTransactionBlocksNothing(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), openStore(t, newPostgres(t))
	submitted := make(chan struct{})
	keyed := must(durable.Register(s, "keyed", quickRetries, func(ctx context.Context, n int) error {
		<-submitted
		return failOnce(ctx, n)
	}))
	other := must(durable.Register(s, "other", bide.Policy{Backoff: backoff.Constant(time.Second)}, failOnce))
	runStore(t, s)
	id := must(keyed.Submit(ctx, 0, durable.Key("k")))
	waitForState(t, s, id, durable.Running, 0)

	tx := must(s.DB().Begin())
	newID := must(keyed.Submit(ctx, 0, durable.Key("new"), durable.InTx(tx)))
	if duplicateID := must(keyed.Submit(ctx, 0, durable.Key("k"), durable.InTx(tx))); duplicateID != id {
		t.Errorf("the key led to job %d, expected %d", duplicateID, id)
	}
	close(submitted)
	expectSuccesses(t, s, []int64{id, must(other.Submit(ctx, 0))})
	requireNoError(t, tx.Commit())
	requireNoError(t, waitForJob(t, s, newID))
}

// The test servers' role is named bide.
func TestApplicationsRiverTableIsNotShadowed(t *testing.T) {
	t.Parallel()
	const createTable = "CREATE TABLE public.river_job AS SELECT 42 AS id"
	location := newPostgres(t)
	execSQL(t, location, createTable)
	if id := queryInt(t, openStore(t, location).DB(), "SELECT id FROM river_job"); id != 42 {
		t.Errorf("river_job has job %d", id)
	}

	location = restoreFixture(t, "format1-postgres.sql")
	execSQL(t, location, createTable)
	_, err := durable.Open(t.Context(), location)
	expectError(t, err, "SET search_path = public, bide")
	execSQL(t, location, "ALTER ROLE bide IN DATABASE "+must(url.Parse(location)).Path[1:]+" SET search_path = public, bide")
	s := openStore(t, location)
	if id, jobs := queryInt(t, s.DB(), "SELECT id FROM river_job"), listJobs(t, s); id != 42 || len(jobs) != 7 {
		t.Errorf("river_job has job %d, and the store has %d jobs", id, len(jobs))
	}
}

func TestDefaultSchema(t *testing.T) {
	t.Parallel()
	server := testserver.Use(t, testserver.Postgres, "fsync=off")
	execSQL(t, server.URL, "CREATE ROLE app LOGIN SUPERUSER PASSWORD '"+testserver.Password+"'")
	location := strings.Replace(server.URL, "//bide:", "//app:", 1)
	execSQL(t, location, "ALTER ROLE bide RENAME TO other")
	s := openStore(t, location)
	must(must(durable.Register[int](s, "task", bide.Policy{}, nil)).Submit(t.Context(), 0))
	if count := queryInt(t, s.DB(), "SELECT count(*) FROM bide.river_job"); count != 1 {
		t.Errorf("bide.river_job has %d rows", count)
	}
}

func TestMigrationKeepsPrivileges(t *testing.T) {
	t.Parallel()
	ownerLocation := restoreFixture(t, "format1-postgres.sql")
	role := fmt.Sprint("app", nameCounter.Add(1))
	execSQL(t, ownerLocation, fmt.Sprintf(`CREATE USER %[1]s PASSWORD '%[2]s';
		GRANT USAGE ON SCHEMA bide TO %[1]s;
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA bide TO %[1]s;
		GRANT USAGE ON ALL SEQUENCES IN SCHEMA bide TO %[1]s`, role, testserver.Password))
	location := strings.Replace(ownerLocation, "//bide:", "//"+role+":", 1)
	_, err := durable.Open(t.Context(), location)
	expectError(t, err, "requires the owner of the store's tables")

	openStore(t, ownerLocation)
	s := openStore(t, location)
	task := must(durable.Register(s, "large", bide.Policy{}, func(context.Context, string) error { return nil }))
	runStore(t, s)
	requireNoError(t, waitForJob(t, s, must(task.Submit(t.Context(), strings.Repeat("x", 100_000)))))
}
