package durable

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

// applicationID, "bide" in ASCII, marks a store in the file's header.
const applicationID = 0x62696465

// A transaction takes the write lock at once, because one that upgrades from
// reading fails without waiting. A commit waits for the disk, which on macOS
// requires fullfsync.
const sqliteSettings = "_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)"

// The trigger bide_fence is described at fenceKey. A foreign key would not
// cascade on a connection that has not enabled foreign keys.
const sqliteMigrationSQL = `
	CREATE TABLE bide_lease (job_id integer PRIMARY KEY, expires_at text NOT NULL);
	CREATE TABLE bide_args (job_id integer PRIMARY KEY, args blob NOT NULL);
	CREATE TABLE bide_schema (version integer PRIMARY KEY);
	INSERT INTO bide_schema VALUES (2);

	CREATE TRIGGER bide_delete_args AFTER DELETE ON river_job
	BEGIN DELETE FROM bide_args WHERE job_id = OLD.id; END;

	CREATE TRIGGER bide_fence BEFORE UPDATE OF metadata ON river_job
	WHEN NEW.metadata ->> 'bide_fence' IS NOT OLD.metadata ->> 'bide_fence'
		AND (OLD.state <> 'running' OR julianday(OLD.attempted_at) <> julianday(NEW.metadata ->> 'bide_fence'))
	BEGIN SELECT RAISE(IGNORE); END`

var sqliteDialect = strings.NewReplacer(
	"{schema}", "",
	"{now}", "datetime('now', 'subsec')",
	"{now+$2}", "datetime('now', 'subsec', $2 || ' seconds')",
	"{select ids}", "SELECT value AS id FROM json_each($1)",
	"{in ids}", "IN (SELECT value FROM json_each($1))",
	"{select tasks}", "SELECT value AS name FROM json_each($1)",
	"{in tasks}", "IN (SELECT value FROM json_each($1))",
	"{no index}", "+",
	"{skip locked}", "",
	"{set record $2}", "jsonb_set(metadata, '$.bide', jsonb($2))",
	"{attempted at $3}", "julianday(attempted_at) = julianday($3)",
	"{append $4}", "jsonb_insert(coalesce(errors, '[]'), '$[#]', json($4))",
	"{remove record}", "jsonb_remove(metadata, '$.bide')",
	"{has table $1}", "SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = $1)",
	"{lock schema}", "SELECT 1", // every transaction holds the write lock
	"{migrate to 2}", sqliteMigrationSQL,
)

var errNotStore = errors.New("the file is not a store of this package")

func openSQLite(ctx context.Context, path string) (*database, error) {
	// Connections are opened later too, perhaps after a change of directory.
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return nil, err
	}
	connector, err := newSQLiteConnector(path, "")
	if err != nil {
		return nil, err
	}
	db := &database{
		workerPool: sql.OpenDB(connector), readPool: sql.OpenDB(connector), maxWriters: 1, dialect: sqliteDialect,
		newDriver: func(pool *sql.DB) riverdriver.Driver[*sql.Tx] { return riversqlite.New(pool) },
	}
	db.workerPool.SetMaxOpenConns(1) // waiting for a connection is quicker than polling for the lock
	db.readPool.SetMaxOpenConns(readPoolSize)
	db.userPool = sql.OpenDB(queueingConnector{connector, db.workerPool})

	// The switch to WAL fails without waiting if another process is making it.
	policy := bide.Policy{Backoff: backoff.Constant(20 * time.Millisecond).Random(backoff.RandomAlways), MaxRetryDuration: time.Minute, RetryIf: isBusy}
	_, statErr := os.Stat(path)
	err = bide.Do(ctx, policy, func(ctx context.Context) error { return initializeSQLite(ctx, path, db, statErr != nil) })
	if e, ok := errors.AsType[*bide.Error](err); ok && errors.Is(e.Reason, bide.ErrPermanent) {
		err = e.Last
	}
	if err != nil {
		return nil, errors.Join(err, db.closePools())
	}
	return db, nil
}

func newSQLiteConnector(path, settings string) (driver.Connector, error) {
	path = "/" + strings.TrimPrefix(filepath.ToSlash(path), "/") // C:\x is file:///C:/x
	uri := url.URL{Scheme: "file", Path: path, RawQuery: sqliteSettings + settings}
	return sqlite.NewConnector(uri.String())
}

func initializeSQLite(ctx context.Context, path string, db *database, isNew bool) error {
	if err := ensureApplicationID(ctx, path, db); err != nil {
		if getSQLiteCode(err) == sqlite3.SQLITE_NOTADB {
			return errNotStore
		}
		return err
	}
	if isNew {
		// Arguments may be secrets; the WAL inherits the file's mode. Some file
		// systems have no modes.
		_ = os.Chmod(path, 0o600)
	}
	if _, err := db.workerPool.ExecContext(ctx, "PRAGMA journal_mode = WAL"); err != nil {
		return err
	}
	return db.migrateSchema(ctx)
}

// ensureApplicationID sets applicationID in an empty file, and refuses any other
// file that lacks it.
// It reads the header through SQLite, because closing a file opened otherwise
// would drop the locks of every connection in this process.
func ensureApplicationID(ctx context.Context, path string, db *database) error {
	const pragma = "PRAGMA application_id"
	var id int
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return errors.New("not a regular file")
	}
	if err == nil && info.Size() > 0 && hasWAL(path) {
		// A connection that may write would checkpoint the WAL into the file.
		connector, err := newSQLiteConnector(path, "&mode=ro")
		if err != nil {
			return err
		}
		readOnlyPool := sql.OpenDB(connector)
		defer readOnlyPool.Close()
		if err := readOnlyPool.QueryRowContext(ctx, pragma).Scan(&id); err != nil || id == applicationID {
			return err
		}
		return errNotStore
	}
	return db.runTransaction(ctx, func(tx *sql.Tx) error {
		if err := tx.QueryRowContext(ctx, pragma).Scan(&id); err != nil || id == applicationID {
			return err
		}
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		if info.Size() > 0 {
			return errNotStore
		}
		_, err = tx.ExecContext(ctx, fmt.Sprint(pragma, " = ", applicationID))
		return err
	})
}

// hasWAL reports whether the file that path resolves to has a write-ahead log.
func hasWAL(path string) bool {
	path, err := filepath.EvalSymlinks(path)
	if err == nil {
		_, err = os.Stat(path + "-wal")
	}
	return err == nil
}

func getSQLiteCode(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code()
	}
	return sqlite3.SQLITE_OK
}

func isBusy(err error) bool { return getSQLiteCode(err)&0xff == sqlite3.SQLITE_BUSY }
