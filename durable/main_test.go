package durable_test

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/bide/bide"
	"github.com/bide/bide/durable"
	"github.com/bide/bide/internal/testserver"
)

// These tests run in real time, since the databases and River's leader keep it.
// They bound times from below exactly, and from above with much room.

// testTimeout bounds every wait.
const testTimeout = 150 * time.Second

func TestMain(m *testing.M) {
	if role := os.Getenv(childRole); role != "" {
		runChild(role, os.Getenv(childStore))
		return
	}
	// Most tests do little but wait, so more should run at once than there are cores.
	check(flag.Set("test.parallel", "200"))
	flag.Parse()
	goleak.VerifyTestMain(postgresCleanup{m})
}

type postgresCleanup struct{ *testing.M }

func (m postgresCleanup) Run() int {
	defer func() {
		if postgresStarted.Load() {
			server, _ := getPostgres()
			check(server.Close())
		}
	}()
	return m.M.Run()
}

var (
	postgresStarted atomic.Bool
	nameCounter     atomic.Int32

	getPostgres = sync.OnceValues(func() (*testserver.Server, error) {
		server, err := testserver.Postgres("fsync=off", "max_connections=500")
		postgresStarted.Store(err == nil)
		return server, err
	})
)

// getEmptyStoreFile saves each test the migrations, which take SQLite seconds
// under the race detector.
var getEmptyStoreFile = sync.OnceValue(func() []byte {
	dir := must(os.MkdirTemp("", "durable-test"))
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "jobs.db")
	check(must(durable.Open(context.Background(), path)).Close())
	return must(os.ReadFile(path))
})

func newSQLite(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "jobs.db")
	requireNoError(t, os.WriteFile(path, getEmptyStoreFile(), 0o600))
	return path
}

// forEachUncreatedStore is forEachStore for a test of the first Open.
func forEachUncreatedStore(t *testing.T, test func(t *testing.T, location string)) {
	forEachStore(t, func(t *testing.T, location string) {
		if !strings.HasPrefix(location, "postgres:") {
			requireNoError(t, os.Remove(location))
		}
		test(t, location)
	})
}

func newPostgres(t testing.TB) string {
	server, err := getPostgres()
	if errors.Is(err, testserver.ErrAbsent) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	requireNoError(t, err)
	admin := must(sql.Open("pgx", server.URL))
	defer admin.Close()
	name := fmt.Sprint("test", nameCounter.Add(1))
	must(admin.Exec("CREATE DATABASE " + name))
	return strings.Replace(server.URL, "/postgres?", "/"+name+"?", 1)
}

var stores = []struct {
	name   string
	create func(testing.TB) string
}{{"sqlite", newSQLite}, {"postgres", newPostgres}}

// testSlots limits the quick tests that run at once, so that they do not starve each other.
var testSlots = make(chan struct{}, 6)

// forEachStore runs a test on a new store of each kind.
func forEachStore(t *testing.T, test func(t *testing.T, location string)) {
	forEachStoreUnlimited(t, func(t *testing.T, location string) {
		testSlots <- struct{}{}
		t.Cleanup(func() { <-testSlots })
		test(t, location)
	})
}

// forEachStoreUnlimited is for tests that wait for the rescuer, and so must not queue.
func forEachStoreUnlimited(t *testing.T, test func(t *testing.T, location string)) {
	t.Parallel()
	for _, s := range stores {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			test(t, s.create(t))
		})
	}
}

// getTable qualifies the name of a table in a new store.
func getTable(location, name string) string {
	if strings.HasPrefix(location, "postgres:") {
		return "bide_jobs." + name // the test servers have a role named bide
	}
	return name
}

func getJobTable(location string) string { return getTable(location, "river_job") }

// execSQL runs statements on a PostgreSQL connection of their own.
func execSQL(t testing.TB, url, statements string) {
	t.Helper()
	db := must(sql.Open("pgx", url))
	defer db.Close()
	_, err := db.Exec(statements)
	requireNoError(t, err)
}

func queryInt(t testing.TB, db *sql.DB, query string) (value int) {
	t.Helper()
	requireNoError(t, db.QueryRow(query).Scan(&value))
	return value
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t testing.TB, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("got %v, expected an error that says %q", err, expected)
	}
}

func openStore(t testing.TB, location string) *durable.Store {
	t.Helper()
	s, err := durable.Open(t.Context(), location)
	requireNoError(t, err)
	s.Logger = slog.New(slog.DiscardHandler)
	t.Cleanup(func() { requireNoError(t, s.Close()) })
	return s
}

// runStore runs s until the test ends or stop is called, which waits for Run.
func runStore(t testing.TB, s *durable.Store) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- s.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}

// waitForJob returns a job's outcome.
func waitForJob(t testing.TB, s *durable.Store, id int64) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	err := s.Wait(ctx, id)
	if ctx.Err() != nil {
		t.Fatalf("the job did not end: %+v", must(s.Job(t.Context(), id)))
	}
	return err
}

// expectGaveUp waits for a job to give up for reason, with a last error that says last.
func expectGaveUp(t testing.TB, s *durable.Store, id int64, reason error, attempts int, last ...string) {
	t.Helper()
	err := waitForJob(t, s, id)
	e, is := errors.AsType[*bide.Error](err)
	if !is || !errors.Is(e.Reason, reason) || e.Attempts != attempts {
		t.Fatalf("got %v, expected it to give up after %d attempts with %q", err, attempts, reason)
	}
	for _, expected := range last {
		expectError(t, e.Last, expected)
	}
}

func waitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(10*time.Millisecond + time.Since(start)/100) {
		if time.Since(start) > testTimeout {
			t.Fatal("timed out waiting until", description)
		}
	}
}

// waitForState waits until a job is in a state with so many attempts.
func waitForState(t testing.TB, s *durable.Store, id int64, state durable.State, attempts int) (job durable.Job) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("job %d is %+v", id, job)
		}
	}()
	waitUntil(t, fmt.Sprintf("job %d is %s after %d attempts", id, state, attempts), func() bool {
		job = must(s.Job(t.Context(), id))
		return job.State == state && job.Attempts == attempts
	})
	return job
}

func listJobs(t testing.TB, s *durable.Store, in ...durable.State) (jobs []durable.Job) {
	t.Helper()
	for job, err := range s.Jobs(t.Context(), in...) {
		requireNoError(t, err)
		jobs = append(jobs, job)
	}
	return jobs
}

// submitAll submits 0 to n-1 in one transaction.
func submitAll(t testing.TB, s *durable.Store, task *durable.Task[int], n int) (ids []int64) {
	tx := must(s.DB().Begin())
	for i := range n {
		ids = append(ids, must(task.Submit(t.Context(), i, durable.InTx(tx))))
	}
	requireNoError(t, tx.Commit())
	return ids
}

var errFlaky = errors.New("flaky")

func returnSuccess(context.Context, int) error { return nil }
func returnFailure(context.Context, int) error { return errFlaky }

func waitForCancel(ctx context.Context, _ int) error {
	<-ctx.Done()
	return ctx.Err()
}

// A recorder records values from any goroutine.
type recorder[T any] struct {
	mu     sync.Mutex
	values []T
}

func (t *recorder[T]) addValue(v T) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.values = append(t.values, v)
	return len(t.values)
}

func (t *recorder[T]) getValues() []T {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.values)
}

// A logBuffer is a log to read back.
type logBuffer struct{ recorder[string] }

func (j *logBuffer) Write(p []byte) (int, error) { j.addValue(string(p)); return len(p), nil }
func (j *logBuffer) String() string              { return strings.Join(j.getValues(), "") }

func captureLog(s *durable.Store) *logBuffer {
	j := new(logBuffer)
	s.Logger = slog.New(slog.NewTextHandler(j, nil))
	return j
}
