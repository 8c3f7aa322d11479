package plan

import (
	"errors"
	"math"
	"time"

	"github.com/bide/bide"
)

// maxAttempts limits the simulated attempts of one run.
const maxAttempts = 1_000_000

const maxDuration = time.Duration(math.MaxInt64)

var errFailed = errors.New("failed")

// A simulatedRun applies a policy to failing attempts, in simulated time.
type simulatedRun struct {
	policy   bide.Policy
	progress bide.Progress
	now      time.Duration // when the next attempt starts, or when it gave up
}

// failAttempt fails the next attempt, immediately or by its timeout, and advances
// the clock past the pause. It returns the reason if the policy gives up.
func (r *simulatedRun) failAttempt(timesOut bool) error {
	var attemptDuration time.Duration
	if timesOut {
		attemptDuration = r.policy.Timeout
	}
	if r.policy.TotalTimeout > 0 {
		attemptDuration = min(attemptDuration, r.policy.TotalTimeout-r.now)
	}
	r.advanceClock(attemptDuration)
	retry, err := r.progress.Next(&r.policy, bide.Failure{Err: errFailed, Took: attemptDuration, Elapsed: r.now})
	if err != nil {
		loopErr, _ := errors.AsType[*bide.Error](err)
		return loopErr.Reason
	}
	r.advanceClock(retry.Pause)
	return nil
}

func (r *simulatedRun) advanceClock(d time.Duration) { r.now += min(d, maxDuration-r.now) }
