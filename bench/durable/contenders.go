package durable

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/bench/measure"
	"github.com/bide/bide/durable"
)

var (
	ctx           = context.Background()
	discardLogger = slog.New(slog.DiscardHandler)
)

// A store is a kind of database.
type store struct {
	name           string
	roundCount     int
	bideTable      string
	createDatabase func() (location string)
	openRiver      func(location, contender string, w *workload) *queue
}

func (s store) openQueue(contender string, w *workload) *queue {
	if contender == measure.Bide {
		return openBide(s.createDatabase(), s.bideTable, w)
	}
	return s.openRiver(s.createDatabase(), contender, w)
}

// A queue is one contender on one database.
type queue struct {
	db     *sql.DB
	table  string
	work   *workload
	submit func(args)
	start  func()
	close  func()
}

func newSQLiteStore(dir string) store {
	var count int
	return store{
		name: "SQLite", roundCount: 3, bideTable: "river_job",
		createDatabase: func() string {
			count++
			return filepath.Join(dir, fmt.Sprint(count, ".db"))
		},
		openRiver: func(path, contender string, w *workload) *queue {
			db := measure.Must(sql.Open("sqlite", path+
				"?_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)"))
			db.SetMaxOpenConns(1)
			return openRiver(riversqlite.New(db), db, contender, w, func() {})
		},
	}
}

func newPostgresStore(url string) store {
	var count int
	return store{
		name: "PostgreSQL", roundCount: 5, bideTable: "bide_jobs.river_job",
		createDatabase: func() string {
			count++
			admin := measure.Must(sql.Open("pgx", url))
			defer admin.Close()
			measure.Must(admin.Exec(fmt.Sprint("CREATE DATABASE run", count)))
			return strings.Replace(url, "/postgres?", fmt.Sprint("/run", count, "?"), 1)
		},
		openRiver: func(url, contender string, w *workload) *queue {
			pool := measure.Must(pgxpool.New(ctx, url+"&pool_max_conns=10"))
			return openRiver(riverpgxv5.New(pool), stdlib.OpenDBFromPool(pool), contender, w, pool.Close)
		},
	}
}

func openBide(location, table string, w *workload) *queue {
	s := measure.Must(durable.Open(ctx, location))
	s.Logger = discardLogger
	tasks := map[time.Duration]*durable.Task[args]{}
	for _, p := range w.pauses {
		tasks[p] = measure.Must(durable.Register(s, "after-"+p.String(), bide.Policy{Backoff: backoff.Constant(p), Timeout: time.Minute},
			func(ctx context.Context, a args) error { return w.runAttempt(durable.Current(ctx).ID, a) }))
	}
	return &queue{
		db: s.DB(), table: table, work: w,
		submit: func(a args) { measure.Must(tasks[a.Pause].Submit(ctx, a)) },
		start:  func() { go func() { measure.Check(s.Run(ctx)) }() },
		close:  func() { measure.Check(s.Close()) },
	}
}

type riverWorker struct {
	river.WorkerDefaults[args]
	*workload
}

func (w *riverWorker) Work(_ context.Context, job *river.Job[args]) error {
	return w.runAttempt(job.ID, job.Args)
}

func (*riverWorker) NextRetry(job *river.Job[args]) time.Time { return time.Now().Add(job.Args.Pause) }

func openRiver[Tx any](driver riverdriver.Driver[Tx], db *sql.DB, contender string, w *workload, closePool func()) *queue {
	measure.Must(measure.Must(rivermigrate.New(driver, &rivermigrate.Config{Logger: discardLogger})).Migrate(ctx, rivermigrate.DirectionUp, nil))
	config := &river.Config{
		Logger:  discardLogger,
		Workers: river.NewWorkers(),
		Queues:  map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 100}},
	}
	if contender == tunedRiver {
		config.FetchCooldown, config.FetchPollInterval = 2*time.Millisecond, 20*time.Millisecond
		for _, index := range []string{"river_job_args_index", "river_job_metadata_index"} {
			measure.Must(db.Exec("DROP INDEX IF EXISTS " + index))
		}
	}
	river.AddWorker(config.Workers, &riverWorker{workload: w})
	client := measure.Must(river.NewClient(driver, config))
	return &queue{
		db: db, table: "river_job", work: w,
		submit: func(a args) { measure.Must(client.Insert(ctx, a, nil)) },
		start:  func() { measure.Check(client.Start(ctx)) },
		close: func() {
			measure.Check(client.Stop(ctx))
			measure.Check(db.Close())
			closePool()
		},
	}
}

// insertJobs submits one job, and copies its row, which is much quicker.
func (q *queue) insertJobs(count int) {
	q.submit(q.work.newJob())
	measure.Must(q.db.Exec(fmt.Sprintf(`
		WITH RECURSIVE copy(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM copy WHERE i < %[2]d)
		INSERT INTO %[1]s (args, kind, max_attempts, metadata, queue, state, scheduled_at)
		SELECT args, kind, max_attempts, metadata, queue, state, scheduled_at FROM copy, %[1]s WHERE id = 1`, q.table, count)))
}

func (q *queue) countSuccesses() (n int) {
	measure.Check(q.db.QueryRow("SELECT count(*) FROM " + q.table + " WHERE state = 'completed'").Scan(&n))
	return n
}
