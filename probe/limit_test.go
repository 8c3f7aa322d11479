//go:build unix

package probe_test

import (
	"context"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/probe"
)

func TestQueueingIsNotPartOfTheTimeout(t *testing.T) {
	var original syscall.Rlimit
	requireNoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &original))
	requireNoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 400, Max: original.Max}))
	defer func() { requireNoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &original)) }()
	synctest.Test(t, func(t *testing.T) {
		var running atomic.Int64
		start := time.Now()
		requireNoError(t, probe.Wait(t.Context(), bide.Policy{}, slices.Repeat([]probe.Check{func(ctx context.Context) error {
			defer running.Add(-1)
			if n := running.Add(1); n > 100 {
				t.Errorf("%d probes at once", n)
			}
			time.Sleep(2 * time.Second)
			return ctx.Err()
		}}, 1000)...))
		// Ten batches, and a recheck of the first nine.
		assertBetween(t, "took", time.Since(start), 38*time.Second, 38*time.Second)
	})
}
