package adapters

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // registers the driver

	"github.com/bide/bide"
	"github.com/bide/bide/bench/measure"
	"github.com/bide/bide/internal/testserver"
	"github.com/bide/bide/sqlretry"
)

const (
	goroutineCount = 20
	incrementCount = 2000

	// cockroach-go's ExecuteTx retries from a savepoint, which on PostgreSQL
	// keeps the stale snapshot, so it never recovers from a conflict there.
	noPauseName = "loop with no pause"
)

var serializable = &sql.TxOptions{Isolation: sql.LevelSerializable}

type txFunc = func(context.Context, *sql.Tx) error

// A txRunner runs fn in a serializable transaction until that commits.
type txRunner func(ctx context.Context, db *sql.DB, fn txFunc) error

func runWithBide(ctx context.Context, db *sql.DB, fn txFunc) error {
	return sqlretry.RunTx(ctx, bide.Policy{}, db, serializable, fn)
}

func runWithoutPause(ctx context.Context, db *sql.DB, fn txFunc) error {
	for {
		tx := measure.Must(db.BeginTx(ctx, serializable))
		err := fn(ctx, tx)
		if err == nil {
			err = tx.Commit()
		} else {
			measure.Check(tx.Rollback())
		}
		if !sqlretry.IsRetryable(err) {
			return err
		}
	}
}

func measureContention(t *measure.Table) {
	server := measure.Must(testserver.Postgres())
	defer server.Close()
	db := measure.Must(sql.Open("pgx", server.URL))
	defer db.Close()
	db.SetMaxIdleConns(goroutineCount)
	runIncrements(db, runWithBide) // opens the connections

	abortCounts := map[string][]float64{}
	newTrial := func(name string, run txRunner) measure.Trial {
		return measure.Trial{Name: name, Run: func() float64 {
			elapsed, abortCount := runIncrements(db, run)
			abortCounts[name] = append(abortCounts[name], float64(abortCount))
			return float64(elapsed)
		}}
	}
	times := measure.Sample(3, measure.Nanoseconds, newTrial(measure.Bide, runWithBide), newTrial(noPauseName, runWithoutPause))
	var aborts []measure.Result
	for _, result := range times {
		aborts = append(aborts, measure.Result{Name: result.Name, Value: measure.Median(abortCounts[result.Name]), Unit: measure.Count})
	}
	t.Case("20 goroutines, 2,000 serializable increments of one row: aborted transactions", aborts, measure.Better(2, noPauseName))
	t.Case("The same: time", times, measure.Within(1, noPauseName))
}

// runIncrements panics unless every increment commits exactly once.
func runIncrements(db *sql.DB, run txRunner) (elapsed time.Duration, abortCount int64) {
	measure.Must(db.Exec("DROP TABLE IF EXISTS counter; CREATE TABLE counter AS SELECT 0 AS total"))
	var attemptCount atomic.Int64
	increment := func(ctx context.Context, tx *sql.Tx) error {
		attemptCount.Add(1)
		var total int
		if err := tx.QueryRowContext(ctx, "SELECT total FROM counter").Scan(&total); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, "UPDATE counter SET total = $1", total+1)
		return err
	}
	start := time.Now()
	var goroutines sync.WaitGroup
	for range goroutineCount {
		goroutines.Go(func() {
			for range incrementCount / goroutineCount {
				measure.Check(run(context.Background(), db, increment))
			}
		})
	}
	goroutines.Wait()
	elapsed = time.Since(start)

	var total int
	if measure.Check(db.QueryRow("SELECT total FROM counter").Scan(&total)); total != incrementCount {
		panic(fmt.Sprintf("the counter is %d, expected %d", total, incrementCount))
	}
	return elapsed, attemptCount.Load() - incrementCount
}
