package durable

import (
	"errors"
	"sync"
	"time"
)

var errFirst = errors.New("the first attempt fails")

// args are those of every contender's jobs.
type args struct {
	Pause time.Duration
}

func (args) Kind() string { return "flaky" }

// A workload fails each job once, and records how late its retry comes.
type workload struct {
	pauses []time.Duration
	done   chan struct{} // closed at the last success

	mu             sync.Mutex
	createdCount   int
	remainingCount int
	failureTimes   map[int64]time.Time
	lateness       map[time.Duration][]float64
}

func newWorkload(n int, pauses ...time.Duration) *workload {
	return &workload{
		pauses: pauses, remainingCount: n, done: make(chan struct{}),
		failureTimes: map[int64]time.Time{}, lateness: map[time.Duration][]float64{},
	}
}

// newJob takes the pauses in turn.
func (w *workload) newJob() args {
	w.createdCount++
	return args{w.pauses[w.createdCount%len(w.pauses)]}
}

func (w *workload) runAttempt(id int64, a args) error {
	now := time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	failureTime, isRetry := w.failureTimes[id]
	if !isRetry {
		w.failureTimes[id] = now
		return errFirst
	}
	w.lateness[a.Pause] = append(w.lateness[a.Pause], float64(now.Sub(failureTime)-a.Pause))
	if w.remainingCount--; w.remainingCount == 0 {
		close(w.done)
	}
	return nil
}
