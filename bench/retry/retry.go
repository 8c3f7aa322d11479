// Package retry times the retry loop and its timeouts.
package retry

import (
	"context"
	"errors"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/bench/measure"
)

// Run times the group.
func Run(t *measure.Table) {
	// Servers pass contexts that can be cancelled, so the cases do too.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	t.Case("First try succeeds", measureRetries(ctx, bide.Policy{}, 0, time.Millisecond),
		measure.Better(2, "cenkalti"), measure.Better(5, "failsafe"), measure.Allocs(1), measure.Report("eapache"))
	t.Case("The same, with an idle Throttle", measureRetries(ctx, bide.Policy{Throttle: new(bide.Throttle)}, 0, time.Millisecond),
		measure.Better(2, "cenkalti"))
	t.Case("Three failures, zero pause", measureRetries(ctx, bide.Policy{}, 3, 0), measure.Better(3, peers...))
	t.Case("Attempt timeout", measureAttemptTimeout(ctx), measure.Within(1.3, "context.WithTimeout"))
	t.Case("`Within`", measureWithin(ctx), measure.Within(1.3, handWritten))
	t.Case("`Hedge`, the first attempt wins", measureHedge(ctx), measure.Within(1.3, handWritten))
	t.Case("100,000 loops pausing, each", measurePausingLoops(), measure.AtMost(6<<10))
}

var errFlaky = errors.New("flaky")

// flakyFunction fails a number of times before each success.
type flakyFunction struct{ failures, calls int }

//go:noinline
func (f *flakyFunction) call(context.Context) error {
	if f.calls < f.failures {
		f.calls++
		return errFlaky
	}
	f.calls = 0
	return nil
}

// newLoop makes a contender of one call.
func newLoop(name string, call func() error) measure.Loop {
	return measure.Loop{Name: name, Run: func(n int) {
		for range n {
			measure.Check(call())
		}
	}}
}
