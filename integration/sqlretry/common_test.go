package sqlretry_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/sqlretry"
)

// runCommonTests runs the tests that apply to every database.
func runCommonTests(t *testing.T, d database) {
	t.Run("Contention", d.testContention)
	t.Run("FunctionErrorIsFinal", d.testFunctionErrorIsFinal)
	t.Run("Panic", d.testPanic)
	t.Run("TimeoutBeforeCommit", d.testTimeoutBeforeCommit)
	t.Run("FunctionCommits", d.testFunctionCommits)
}

func (d database) testContention(t *testing.T) {
	const goroutineCount, incrementCount = 8, 20
	db := d.openWithCounters(t)
	db.SetMaxIdleConns(goroutineCount)
	var goroutines sync.WaitGroup
	for range goroutineCount {
		goroutines.Go(func() {
			for range incrementCount {
				err := sqlretry.RunTx(t.Context(), bide.Policy{TotalTimeout: testTimeout}, db, serializable, func(ctx context.Context, tx *sql.Tx) error {
					var total int
					if err := tx.QueryRowContext(ctx, "SELECT total FROM counters WHERE id = 1").Scan(&total); err != nil {
						return err
					}
					_, err := tx.ExecContext(ctx, fmt.Sprintf("UPDATE counters SET total = %d WHERE id = 1", total+1))
					return err
				})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	goroutines.Wait()
	checkFirstCounter(t, db, goroutineCount*incrementCount)
}

func (d database) testFunctionErrorIsFinal(t *testing.T) {
	db := d.openWithCounters(t)
	_, constraintErr := db.ExecContext(t.Context(), "INSERT INTO counters VALUES (1, 0)")
	// The connection errors are those of another connection than the transaction's.
	for _, expected := range []error{errors.New("insufficient funds"), sql.ErrNoRows, constraintErr,
		io.EOF, driver.ErrBadConn, context.DeadlineExceeded, &net.OpError{Op: "dial", Err: io.EOF}} {
		attempts, err := runCounted(t.Context(), bide.Policy{RetryIf: func(error) bool { return true }}, db, func(ctx context.Context, tx *sql.Tx) error {
			return errors.Join(incrementFirstCounter(ctx, tx), expected)
		})
		if !errors.Is(err, expected) || attempts != 1 {
			t.Errorf("returned %v after %d attempts, expected %v after 1", err, attempts, expected)
		}
	}
	checkFirstCounter(t, db, 0)
}

func (d database) testPanic(t *testing.T) {
	db := d.openWithCounters(t)
	defer func() {
		if value, inUse := recover(), db.Stats().InUse; value != "failure" || inUse != 0 {
			t.Errorf("recovered %v with %d connections in use, expected the panic value and 0", value, inUse)
		}
		checkFirstCounter(t, db, 0)
	}()
	t.Error(sqlretry.RunTx(t.Context(), bide.Policy{}, db, nil, func(ctx context.Context, tx *sql.Tx) error {
		if err := incrementFirstCounter(ctx, tx); err != nil {
			return err
		}
		panic("failure")
	}))
}

func (d database) testTimeoutBeforeCommit(t *testing.T) {
	db := d.openWithCounters(t)
	attempts, err := runCounted(t.Context(), bide.Policy{Timeout: time.Second}, db, func(ctx context.Context, tx *sql.Tx) error {
		err := incrementFirstCounter(ctx, tx)
		if bide.GetAttemptNumber(ctx) == 1 {
			<-ctx.Done()
		}
		return err
	})
	if err != nil || attempts < 2 {
		t.Errorf("returned %v after %d attempts, expected nil after a retry", err, attempts)
	}
	checkFirstCounter(t, db, 1)
}

func (d database) testFunctionCommits(t *testing.T) {
	db := d.openWithCounters(t)
	for _, result := range []error{nil, driver.ErrBadConn} {
		attempts, err := runCounted(t.Context(), bide.Policy{}, db, func(ctx context.Context, tx *sql.Tx) error {
			return errors.Join(incrementFirstCounter(ctx, tx), tx.Commit(), result)
		})
		if err == nil || attempts != 1 || result == nil && !strings.Contains(err.Error(), "must not call Commit") {
			t.Errorf("returned %v after %d attempts, expected an error after 1", err, attempts)
		}
	}
	checkFirstCounter(t, db, 2)
}
