package plan

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bide/bide"
)

const (
	maxClients       = 10_000_000
	maxTotalAttempts = 500_000_000
)

// A scenario describes clients that all make their first attempt as an outage
// begins. Attempts that start during the outage fail: by their timeout if they
// have one, otherwise immediately. Later attempts succeed immediately.
type scenario struct {
	clients int
	outage  time.Duration
	seed    int
}

// A simulationResult aggregates the outcomes of a scenario's clients.
type simulationResult struct {
	scenario
	attempts      int
	failureCount  int
	window        time.Duration  // the size of each window of load
	load          []window       // in order, without the empty ones
	recoveryDelay recoveryDelays // of the clients that succeeded
}

// A window holds the retries that started in it. First attempts are left out:
// they are the same under every policy.
type window struct {
	start   time.Duration
	retries int
}

// recoveryDelays holds percentiles of the time from the end of the outage to a
// client's success.
type recoveryDelays struct{ median, p99, maximum time.Duration }

// seedPolicy returns p with a seed that is unique to client.
func (s scenario) seedPolicy(p bide.Policy, client int) bide.Policy {
	p.Backoff = p.Backoff.Seed(uint64(s.seed)<<32 | uint64(client))
	return p
}

// simulate runs the clients sequentially, because they are independent.
func (s scenario) simulate(p bide.Policy) (*simulationResult, error) {
	result := &simulationResult{scenario: s, window: chooseWindowSize(s.outage)}
	if p.Attempts() == 0 {
		result.failureCount = s.clients
		return result, nil
	}
	outageRetryCounts := make([]int, (s.outage-1)/result.window+1)
	var successTimes []time.Duration
	for client := range s.clients {
		r, failed := simulatedRun{policy: s.seedPolicy(p, client)}, false
		for !failed && r.now < s.outage {
			if r.progress.Attempts == maxAttempts {
				return nil, newAttemptLimitError(r)
			}
			if r.progress.Attempts > 0 {
				outageRetryCounts[r.now/result.window]++
			}
			failed = r.failAttempt(true) != nil
		}
		result.attempts += r.progress.Attempts
		if failed {
			result.failureCount++
		} else {
			result.attempts++
			successTimes = append(successTimes, r.now)
		}
		// A million attempts are a large enough sample to estimate the total.
		if estimatedAttempts := float64(result.attempts) / float64(client+1) * float64(s.clients); result.attempts > maxAttempts && estimatedAttempts > maxTotalAttempts {
			return nil, fmt.Errorf("too large to simulate: about %s attempts, and the limit is %s: use fewer clients or a shorter outage",
				formatThousands(int(estimatedAttempts)), formatThousands(maxTotalAttempts))
		}
	}
	result.aggregateResults(outageRetryCounts, successTimes)
	return result, nil
}

func newAttemptLimitError(r simulatedRun) error {
	if r.now == 0 {
		return errors.New("cannot be simulated: with no pauses and no limit on attempts, simulated time never advances")
	}
	return fmt.Errorf("too large to simulate: one client makes over %s attempts: use longer pauses or a shorter outage", formatThousands(maxAttempts))
}

// chooseWindowSize returns the largest round duration that divides outage into at
// least 30 windows, or a millisecond.
func chooseWindowSize(outage time.Duration) time.Duration {
	for _, w := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second, 100 * time.Millisecond, 10 * time.Millisecond} {
		if outage/w >= 30 {
			return w
		}
	}
	return time.Millisecond
}

func (result *simulationResult) aggregateResults(outageRetryCounts []int, successTimes []time.Duration) {
	addRetries := func(start time.Duration, retries int) {
		if last := len(result.load) - 1; last >= 0 && result.load[last].start == start {
			result.load[last].retries += retries
		} else if retries > 0 {
			result.load = append(result.load, window{start, retries})
		}
	}
	for i, retries := range outageRetryCounts {
		addRetries(time.Duration(i)*result.window, retries)
	}
	slices.Sort(successTimes)
	for _, at := range successTimes {
		addRetries(at.Truncate(result.window), 1)
	}
	if n := len(successTimes); n > 0 {
		percentile := func(p int) time.Duration { return successTimes[(n*p+99)/100-1] - result.outage }
		result.recoveryDelay = recoveryDelays{percentile(50), percentile(99), percentile(100)}
	}
}

// findPeak returns the earliest of the busiest windows that end after from.
func (result *simulationResult) findPeak(from time.Duration) (busiest window) {
	for _, w := range result.load {
		if w.start > from-result.window && w.retries > busiest.retries {
			busiest = w
		}
	}
	return busiest
}
