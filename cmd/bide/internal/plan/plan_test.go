package plan

import (
	"context"
	"flag"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/cmd/bide/internal/ui"
)

func TestMain(m *testing.M) {
	// A default, which -rapid.seed on the command line overrides.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func drawSeconds(t *rapid.T, name string, lower, upper int) time.Duration {
	return time.Duration(rapid.IntRange(lower, upper).Draw(t, name)) * time.Second
}

var policies = rapid.Custom(func(t *rapid.T) bide.Policy {
	s := backoff.Exponential(drawSeconds(t, "first", 1, 3), 2).Cap(drawSeconds(t, "cap", 3, 60)).
		Jitter(drawSeconds(t, "jitter", 0, 1)).Random(backoff.Random(rapid.IntRange(0, 5).Draw(t, "random")))
	return bide.Policy{
		Backoff:      rapid.SampledFrom([]backoff.Schedule{s, s.MaxAttempts(0), s.MaxRetries(9), s.MaxElapsed(time.Minute).MaxAttempts(300)}).Draw(t, "limit"),
		Timeout:      drawSeconds(t, "timeout", 0, 4),
		TotalTimeout: drawSeconds(t, "total", 0, 2) * 45,
		Timing:       bide.Timing(rapid.IntRange(0, 1).Draw(t, "timing")),
		LastChance:   drawSeconds(t, "last chance", 0, 4),
	}
})

// runRealClient runs a real loop against the scenario's server, and returns when
// its attempts started.
func runRealClient(ctx context.Context, p bide.Policy, outage time.Duration) (starts []time.Duration, err error) {
	start := time.Now()
	err = bide.Do(ctx, p, func(ctx context.Context) error {
		starts = append(starts, time.Since(start))
		if time.Since(start) >= outage {
			return nil
		}
		if p.Timeout > 0 {
			<-ctx.Done()
		}
		return errFailed
	})
	return starts, err
}

func TestSimulationAgreesWithDo(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		p := policies.Draw(r, "policy")
		sc := scenario{clients: 30, outage: drawSeconds(r, "outage", 1, 100), seed: 7}
		result, err := sc.simulate(p)
		if err != nil {
			r.Fatal(err)
		}

		var mu sync.Mutex
		var attempts, failureCount int
		var recoveryDelay []time.Duration
		load := map[time.Duration]int{}
		synctest.Test(t, func(t *testing.T) {
			var wg sync.WaitGroup
			for client := range sc.clients {
				wg.Go(func() {
					starts, err := runRealClient(t.Context(), sc.seedPolicy(p, client), sc.outage)
					mu.Lock()
					defer mu.Unlock()
					attempts += len(starts)
					for _, at := range starts[min(1, len(starts)):] {
						load[at.Truncate(result.window)]++
					}
					if err != nil {
						failureCount++
					} else {
						recoveryDelay = append(recoveryDelay, slices.Max(starts)-sc.outage)
					}
				})
			}
			wg.Wait()
		})

		if result.attempts != attempts || result.failureCount != failureCount || len(result.load) != len(load) ||
			slices.ContainsFunc(result.load, func(w window) bool { return load[w.start] != w.retries }) {
			r.Fatalf("simulated %+v; real loops made %d attempts, %d gave up, and the load was %v", result, attempts, failureCount, load)
		}
		if slices.Sort(recoveryDelay); len(recoveryDelay) > 0 && (result.recoveryDelay.median != recoveryDelay[(len(recoveryDelay)-1)/2] || result.recoveryDelay.maximum != recoveryDelay[len(recoveryDelay)-1]) {
			r.Fatalf("simulated %+v; real loops had the recovery delays %v", result.recoveryDelay, recoveryDelay)
		}
	})
}

func TestBoundsContainDo(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		p := policies.Draw(r, "policy")
		b := computeBounds(p, 1000)
		var starts []time.Duration
		p.Backoff = p.Backoff.Seed(rapid.Uint64().Draw(r, "seed"))
		synctest.Test(t, func(t *testing.T) { starts, _ = runRealClient(t.Context(), p, maxDuration) })

		if len(starts) < b.slowest.attempts || b.fastest.reason != nil && len(starts) > b.fastest.attempts {
			r.Fatalf("%d attempts; the bounds are %v and %v", len(starts), b.slowest, b.fastest)
		}
		for i, row := range b.rows {
			if i+1 >= len(starts) {
				if row.isCertain {
					r.Fatalf("retry %d is certain, and was not made", i+1)
				}
			} else if at := starts[i+1]; at < row.start.lower || at > row.start.upper {
				r.Fatalf("retry %d came at %v, outside %v", i+1, at, row.start)
			}
		}
	})
}

func TestOutputFitsWidth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		width := rapid.IntRange(1, 250).Draw(t, "width")
		outage := rapid.SampledFrom([]time.Duration{1, time.Second, time.Minute, maxDuration}).Draw(t, "outage")
		var reports []report
		for _, p := range rapid.SliceOfN(policies, 1, 4).Draw(t, "policies") {
			p.Backoff = p.Backoff.MaxRetries(40)
			r, err := newReport(p, 20, scenario{clients: 20, outage: outage})
			if err != nil {
				t.Fatal(err)
			}
			reports = append(reports, r)
		}
		text := renderReports(reports, width, ui.Terminal{})
		if width >= minColumnWidth && strings.Contains(text, "…") {
			t.Fatalf("truncated at %d columns:\n%s", width, text)
		}
		for line := range strings.SplitSeq(text, "\n") {
			if ui.GetWidth(line) > width {
				t.Fatalf("wider than %d: %s", width, line)
			}
		}
	})
}

func TestAllocationsDoNotGrowWithAttempts(t *testing.T) {
	countAllocations := func(pause time.Duration) float64 {
		p := bide.Policy{Backoff: backoff.Constant(pause).MaxAttempts(backoff.Unlimited)}
		return testing.AllocsPerRun(1, func() { _, _ = scenario{clients: 100, outage: time.Minute}.simulate(p) })
	}
	if baselineCount, scaledCount := countAllocations(time.Second), countAllocations(10*time.Millisecond); scaledCount > baselineCount+5 {
		t.Errorf("%v allocations, and %v with a hundred times the attempts", baselineCount, scaledCount)
	}
}
