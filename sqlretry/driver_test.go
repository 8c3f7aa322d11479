package sqlretry_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A stateError is a server's error, as pgx and lib/pq return it.
type stateError string

func (e stateError) Error() string    { return "SQLSTATE " + string(e) }
func (e stateError) SQLState() string { return string(e) }

const errSerialization = stateError("40001")

// A stubDriver is a connector, connection and transaction that runs under
// synctest. The tests with real databases are in integration/sqlretry.
type stubDriver struct {
	connectErr       error
	commit, rollback func() error // nil succeeds
}

func (d *stubDriver) Connect(context.Context) (driver.Conn, error) { return d, d.connectErr }
func (d *stubDriver) Driver() driver.Driver                        { return nil }
func (d *stubDriver) Prepare(string) (driver.Stmt, error)          { return nil, errors.ErrUnsupported }
func (d *stubDriver) Close() error                                 { return nil }
func (d *stubDriver) Begin() (driver.Tx, error)                    { return d, nil }
func (d *stubDriver) Commit() error                                { return callIfSet(d.commit) }
func (d *stubDriver) Rollback() error                              { return callIfSet(d.rollback) }

func callIfSet(call func() error) error {
	if call == nil {
		return nil
	}
	return call()
}

func (d *stubDriver) open(t *testing.T) *sql.DB {
	db := sql.OpenDB(d)
	t.Cleanup(func() { db.Close() })
	return db
}
