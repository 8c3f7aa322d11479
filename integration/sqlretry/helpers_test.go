// Package sqlretry_test tests sqlretry against real databases and drivers.
package sqlretry_test

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"
	"go.uber.org/goleak"
	_ "modernc.org/sqlite"

	"github.com/bide/bide"
	"github.com/bide/bide/internal/testserver"
	"github.com/bide/bide/sqlretry"
)

const testTimeout = time.Minute

var serializable = &sql.TxOptions{Isolation: sql.LevelSerializable}

func TestMain(m *testing.M) {
	if err := mysql.SetLogger(new(mysql.NopLogger)); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// A database is one driver on one database.
type database struct {
	driverName, dsn string
	server          *testserver.Server // nil for SQLite
}

// open returns a pool that is closed when the test ends.
func (d database) open(t *testing.T) *sql.DB {
	t.Helper()
	db, err := sql.Open(d.driverName, d.dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

// openWithCounters is open, with a new table that holds the counters 1 and 2.
func (d database) openWithCounters(t *testing.T) *sql.DB {
	t.Helper()
	db := d.open(t)
	execStatements(t, db, "DROP TABLE IF EXISTS counters",
		"CREATE TABLE counters (id integer PRIMARY KEY, total integer NOT NULL)", "INSERT INTO counters VALUES (1, 0), (2, 0)")
	return db
}

func newMySQLDSN(server *testserver.Server, user string) string {
	return fmt.Sprintf("%s:%s@tcp(%s)/mysql", user, testserver.Password, server.Addr)
}

func execStatements(t *testing.T, db *sql.DB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		if _, err := db.ExecContext(t.Context(), statement); err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
	}
}

func incrementCounter(ctx context.Context, tx *sql.Tx, id int) error {
	_, err := tx.ExecContext(ctx, fmt.Sprintf("UPDATE counters SET total = total + 1 WHERE id = %d", id))
	return err
}

func incrementFirstCounter(ctx context.Context, tx *sql.Tx) error {
	return incrementCounter(ctx, tx, 1)
}

func checkFirstCounter(t *testing.T, db *sql.DB, expected int) {
	t.Helper()
	var actual int
	if err := db.QueryRowContext(t.Context(), "SELECT total FROM counters WHERE id = 1").Scan(&actual); err != nil || actual != expected {
		t.Errorf("the counter is %d (error %v), expected %d", actual, err, expected)
	}
}

// runCounted is RunTx at the default isolation level. It also returns the number of attempts.
func runCounted(ctx context.Context, p bide.Policy, db *sql.DB, fn func(context.Context, *sql.Tx) error) (attempts int, err error) {
	p.OnDone = func(_ context.Context, outcome bide.Outcome) { attempts = outcome.Attempts }
	err = sqlretry.RunTx(ctx, p, db, nil, fn)
	return attempts, err
}

// A proxy forwards connections to a server, and can lose the reply to a COMMIT.
type proxy struct {
	// onCommitReply, if set, is called in place of forwarding the reply to a
	// COMMIT. The connection is closed when it returns.
	onCommitReply func()

	mu      sync.Mutex
	clients []net.Conn
}

// open returns a pool whose connections to d go through p.
func (p *proxy) open(t *testing.T, d database) *sql.DB {
	t.Helper()
	address := testserver.Listen(t, "tcp", "127.0.0.1:0", func(client net.Conn) {
		server, err := net.Dial("tcp", d.server.Addr)
		if err != nil {
			t.Error(err)
			return
		}
		p.mu.Lock()
		p.clients = append(p.clients, client)
		p.mu.Unlock()
		p.forwardTraffic(client, server)
	})
	d.dsn = strings.Replace(d.dsn, d.server.Addr, address, 1)
	return d.open(t)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func (p *proxy) forwardTraffic(client, server net.Conn) {
	var commitSent atomic.Bool
	var requests sync.WaitGroup
	defer requests.Wait()
	defer client.Close()
	requests.Go(func() {
		defer server.Close()
		_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
			commitSent.Store(bytes.HasSuffix(bytes.ToUpper(bytes.TrimRight(data, "\x00")), []byte("COMMIT")))
			return server.Write(data)
		}), client)
	})
	_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
		if commitSent.Load() && p.onCommitReply != nil {
			p.onCommitReply()
			return 0, net.ErrClosed
		}
		return client.Write(data)
	}), server)
}

func (p *proxy) closeConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, client := range p.clients {
		client.Close()
	}
}
