package durable

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/bide/bide/internal/redact"
)

// A Store holds jobs, and the tasks that this process has registered. [Open]
// makes one. It is safe for concurrent use. Its fields are read when
// [Store.Run] starts.
type Store struct {
	// Logger receives jobs that give up, crashed workers and database errors.
	// Nil stands for [slog.Default].
	Logger *slog.Logger

	// Grace is the graceful shutdown timeout: how long running attempts may
	// continue once Run is told to stop. Zero stands for 5 seconds.
	Grace time.Duration

	// Keep is the retention period of jobs that succeeded or were cancelled. It
	// applies to the tasks that this process runs. Zero stands for a day.
	Keep time.Duration

	db         *database
	client     *river.Client[*sql.Tx] // on readPool; it writes only through transactions
	writeSlots chan struct{}          // limits callers' writes, so that they cannot starve the workers
	watcher    jobWatcher
	lifetime   context.Context // ends at Close
	cancel     context.CancelFunc

	mu      sync.Mutex
	tasks   map[string]*task
	runDone chan struct{} // closed when Run returns; nil while none runs
}

var errClosed = errors.New("the store is closed")

// Open opens the store at location, which is the path of a SQLite file or a
// postgres:// URL, and creates or migrates its tables. Any number of processes
// may do so at once. Ctx bounds only the opening.
//
// A file that is neither empty nor a store is refused, and left as it is. On
// PostgreSQL the store is the schema "bide", or "bide_jobs" if a role named
// "bide" existed when it was created.
func Open(ctx context.Context, location string) (*Store, error) {
	db, err := openDatabase(ctx, strings.TrimSpace(location))
	if err != nil {
		return nil, fmt.Errorf("open store: %w", err)
	}
	s := &Store{db: db, writeSlots: make(chan struct{}, db.maxWriters), tasks: map[string]*task{}}
	s.client, err = river.NewClient(db.newDriver(db.readPool), &river.Config{
		Schema: db.schema, Logger: discardLogger,
		// This rate-limits River's insert notifications, for which no worker listens.
		FetchCooldown: time.Hour, FetchPollInterval: time.Hour,
		Hooks: []rivertype.Hook{river.HookInsertBeginFunc(releaseIfDueSoon)},
	})
	if err != nil {
		return nil, errors.Join(err, db.closePools())
	}
	s.lifetime, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

var (
	postgresURLPattern = regexp.MustCompile(`(?is)^postgres(?:ql)?://(.*)`)

	// notPathPattern matches other URLs and connection strings, mistyped ones too.
	// As paths they would create a stray store, with a password in its name.
	notPathPattern = regexp.MustCompile(`(?is)^(\w+\s*=|[a-z][a-z0-9+]+:|:memory:)|://`)
)

func openDatabase(ctx context.Context, location string) (*database, error) {
	if match := postgresURLPattern.FindStringSubmatch(location); match != nil {
		return openPostgres(ctx, match[1])
	}
	if location == "" {
		return nil, errors.New("the location is empty: expected the path of a file, or a postgres:// URL")
	}
	if notPathPattern.MatchString(location) || redact.MayContainPassword(location) {
		return nil, errors.New("the location (not shown: it may contain a password) is neither the plain path of a file nor a postgres:// URL")
	}
	db, err := openSQLite(ctx, location)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	return db, nil
}

// DB returns a connection pool on the store's database, for tables of your own
// and for transactions to pass to [InTx]. It is separate from the workers' pool.
// [Store.Close] closes it.
func (s *Store) DB() *sql.DB { return s.db.userPool }

// Close stops [Store.Run], waits for it to return, and closes the database.
// It may be called more than once.
func (s *Store) Close() error {
	s.mu.Lock()
	s.cancel()
	runDone := s.runDone
	s.mu.Unlock()
	if runDone != nil {
		<-runDone
	}
	return s.db.closePools()
}

// runWrite runs one of the caller's writes in a transaction.
func (s *Store) runWrite(ctx context.Context, fn func(*sql.Tx) error) error {
	if s.lifetime.Err() != nil {
		return errClosed
	}
	select {
	case s.writeSlots <- struct{}{}:
		defer func() { <-s.writeSlots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	err := s.db.runTransaction(ctx, fn)
	if getPostgresCode(err) == readOnlyTransaction { // the pool now reconnects, to the new primary
		err = s.db.runTransaction(ctx, fn)
	}
	if isBusy(err) {
		return fmt.Errorf("%w: a transaction is open on the file; inside your own, submit with InTx", err)
	}
	return err
}
