package sqlretry_test

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"strings"
	"sync"
	"testing"

	"github.com/bide/bide"
	"github.com/bide/bide/internal/testserver"
	"github.com/bide/bide/sqlretry"
)

// runServerTests runs the tests that apply to every database with a server.
func runServerTests(t *testing.T, d database) {
	t.Run("Deadlock", d.testDeadlock)
	t.Run("ConnectionLostBeforeCommit", d.testConnectionLostBeforeCommit)
	t.Run("CommitReplyLost", d.testCommitReplyLost)
	t.Run("ContextEndsDuringCommit", d.testContextEndsDuringCommit)
	t.Run("WrongPassword", d.testWrongPassword)
	t.Run("Restart", d.testRestart)
}

func (d database) testDeadlock(t *testing.T) {
	db := d.openWithCounters(t)
	var locked, goroutines sync.WaitGroup
	var attempts [2]int
	locked.Add(2)
	for i := range 2 {
		goroutines.Go(func() {
			var err error
			attempts[i], err = runCounted(t.Context(), bide.Policy{}, db, func(ctx context.Context, tx *sql.Tx) error {
				err := incrementCounter(ctx, tx, 1+i)
				if bide.GetAttemptNumber(ctx) == 1 {
					locked.Done()
					locked.Wait()
				}
				if err != nil {
					return err
				}
				return incrementCounter(ctx, tx, 2-i)
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	goroutines.Wait()
	if attempts[0]+attempts[1] < 3 {
		t.Errorf("made %v attempts, expected a retry", attempts)
	}
	checkFirstCounter(t, db, 2)
}

func (d database) testConnectionLostBeforeCommit(t *testing.T) {
	db, p := d.openWithCounters(t), new(proxy)
	attempts, err := runCounted(t.Context(), bide.Policy{}, p.open(t, d), func(ctx context.Context, tx *sql.Tx) error {
		if err := incrementFirstCounter(ctx, tx); err != nil {
			return err
		}
		if bide.GetAttemptNumber(ctx) == 1 {
			p.closeConnections()
		}
		return tx.QueryRowContext(ctx, "SELECT 1").Scan(new(int))
	})
	if err != nil || attempts != 2 {
		t.Errorf("returned %v after %d attempts, expected nil after 2", err, attempts)
	}
	checkFirstCounter(t, db, 1)
}

func (d database) testTerminatedSession(t *testing.T, terminateStatement string) {
	db := d.openWithCounters(t)
	attempts, err := runCounted(t.Context(), bide.Policy{}, db, func(ctx context.Context, tx *sql.Tx) error {
		err := incrementFirstCounter(ctx, tx)
		if err == nil && bide.GetAttemptNumber(ctx) == 1 {
			_, err = tx.ExecContext(ctx, terminateStatement)
		}
		return err
	})
	if err != nil || attempts != 2 {
		t.Errorf("returned %v after %d attempts, expected nil after 2", err, attempts)
	}
	checkFirstCounter(t, db, 1)
}

func (d database) testCommitReplyLost(t *testing.T) {
	db, proxied := d.openWithCounters(t), (&proxy{onCommitReply: func() {}}).open(t, d)
	err := bide.Do(t.Context(), bide.Policy{}, func(ctx context.Context) error { // an enclosing loop stops too
		return sqlretry.RunTx(ctx, bide.Policy{}, proxied, nil, incrementFirstCounter)
	})
	if !errors.Is(err, sqlretry.ErrCommitUnknown) || sqlretry.IsRetryable(err) {
		t.Errorf("returned %v, expected ErrCommitUnknown", err)
	}
	checkFirstCounter(t, db, 1)
}

func (d database) testContextEndsDuringCommit(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	db, p := d.openWithCounters(t), &proxy{onCommitReply: func() { cancel(); <-t.Context().Done() }}
	attempts, err := runCounted(ctx, bide.Policy{}, p.open(t, d), incrementFirstCounter)
	if !errors.Is(err, sqlretry.ErrCommitUnknown) || !errors.Is(err, context.Canceled) || attempts != 1 {
		t.Errorf("returned %v after %d attempts, expected ErrCommitUnknown and Canceled after 1", err, attempts)
	}
	checkFirstCounter(t, db, 1)
}

func (d database) testWrongPassword(t *testing.T) {
	d.dsn = strings.Replace(d.dsn, testserver.Password, "wrong", 1)
	if attempts, err := runCounted(t.Context(), bide.Policy{}, d.open(t), incrementFirstCounter); !errors.Is(err, bide.ErrPermanent) || attempts != 1 {
		t.Errorf("returned %v after %d attempts, expected ErrPermanent after 1", err, attempts)
	}
}

// testRestart stops the server during a transaction, and starts it after a refused connection.
func (d database) testRestart(t *testing.T) {
	db := d.openWithCounters(t)
	p := bide.Policy{TotalTimeout: testTimeout, OnRetry: func(_ context.Context, retry bide.Retry) {
		if retry.Attempt == 2 {
			if err := d.server.Launch(); err != nil {
				t.Error(err)
			}
		}
	}}
	attempts, err := runCounted(t.Context(), p, db, func(ctx context.Context, tx *sql.Tx) error {
		if bide.GetAttemptNumber(ctx) == 1 {
			if err := d.server.Stop(); err != nil {
				return err
			}
		}
		return incrementFirstCounter(ctx, tx)
	})
	if err != nil || attempts < 3 {
		t.Fatalf("returned %v after %d attempts, expected nil after at least 3", err, attempts)
	}
	checkFirstCounter(t, db, 1)
}

// testConnectionLimit requires a user who may have one connection.
func (d database) testConnectionLimit(t *testing.T) {
	otherPool := d.open(t)
	execStatements(t, otherPool, "SELECT 1")
	p := bide.Policy{Throttle: new(bide.Throttle)}
	p.OnRetry = func(context.Context, bide.Retry) {
		if math.IsInf(p.Throttle.GetRate(), 1) {
			t.Error("the Throttle is not pacing")
		}
		otherPool.Close()
	}
	if attempts, err := runCounted(t.Context(), p, d.open(t), func(context.Context, *sql.Tx) error { return nil }); err != nil || attempts < 2 {
		t.Errorf("returned %v after %d attempts, expected nil after a retry", err, attempts)
	}
}
