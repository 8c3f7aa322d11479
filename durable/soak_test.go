package durable_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/durable"
	"github.com/bide/bide/internal/soak"
)

// TestSoak keeps a store open and its workers going through errors, timeouts,
// panics, cancellations, restarts and broken connections.
func TestSoak(t *testing.T) {
	duration := soak.Length(t) / time.Duration(len(stores))
	for _, store := range stores {
		t.Run(store.name, func(t *testing.T) {
			location := store.create(t)
			s := openStore(t, location)
			s.Grace = ms
			policy := bide.Policy{Backoff: parseSchedule("exponential 1ms basis=4 max-attempts=5"), Timeout: 20 * ms}
			task := must(durable.Register(s, "task", policy, func(ctx context.Context, n int) error {
				switch rand.N(10) {
				case 0:
					panic("boom")
				case 1:
					return waitForCancel(ctx, n)
				case 2, 3, 4, 5:
					return errFlaky
				}
				return nil
			}))
			stop := runStore(t, s)
			runRound := func() {
				ids := submitAll(t, s, task, 50)
				_ = s.Cancel(t.Context(), ids[rand.N(len(ids))]) // it may have ended
				if rand.N(3) == 0 {
					stop()
					if strings.HasPrefix(location, "postgres:") {
						must(s.DB().Exec(`SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
							WHERE datname = current_database() AND pid <> pg_backend_pid()`))
					}
					stop = runStore(t, s)
				}
				for _, id := range ids {
					err := waitForJob(t, s, id)
					if _, gaveUp := errors.AsType[*bide.Error](err); err != nil && !gaveUp && !errors.Is(err, durable.ErrCancelled) {
						t.Fatal(err)
					}
					waitUntil(t, "the job is deleted", func() bool { return s.Delete(t.Context(), id) == nil })
				}
			}
			runRound()
			before := soak.Measure()
			for start := time.Now(); time.Since(start) < duration; {
				runRound()
			}
			// Pools of connections may have filled meanwhile.
			after := soak.Measure()
			t.Logf("from %+v to %+v", before, after)
			if after.Goroutines > before.Goroutines+20 || after.Files > before.Files+20 || after.Heap > before.Heap+8<<20 {
				t.Error("something leaks")
			}
		})
	}
}
