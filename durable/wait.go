package durable

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

// A jobWatcher polls for the jobs of all Wait calls with one query.
type jobWatcher struct {
	mu      sync.Mutex
	jobIDs  map[chan struct{}]int64 // by the channel to close; nil while no goroutine polls
	lastErr error
}

// Wait waits until a job has ended, whichever process works on it, and returns
// its [Job.Err]: nil, a *[bide.Error] or [ErrCancelled]. Any other error is the
// wait's own, and says nothing of the job. It outlasts a database that is down.
func (s *Store) Wait(ctx context.Context, id int64) error {
	for {
		job, err := s.Job(ctx, id)
		switch {
		case errors.Is(err, ErrNotFound):
			return err
		case !job.Ended.IsZero():
			return job.Err
		case ctx.Err() != nil:
			err = nil
		}
		ended, stopWatching := s.watchJob(id)
		select {
		case <-ended:
		case <-s.lifetime.Done():
			_ = stopWatching()
			return wrapJobError("wait for", id, errClosed)
		case <-ctx.Done():
			return wrapJobError("wait for", id, errors.Join(ctx.Err(), cmp.Or(stopWatching(), err)))
		}
	}
}

// watchJob returns a channel that is closed once the job has ended or is deleted.
// To stop before that, call stop, which returns the error of the latest poll.
func (s *Store) watchJob(id int64) (ended chan struct{}, stop func() error) {
	w := &s.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.jobIDs == nil {
		w.jobIDs, w.lastErr = map[chan struct{}]int64{}, nil
		go s.pollWatchedJobs()
	}
	ended = make(chan struct{})
	w.jobIDs[ended] = id
	return ended, func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.jobIDs, ended)
		return w.lastErr
	}
}

// pollWatchedJobs runs until no job is watched. It pauses for longer after a slow
// query, so that many waiters cannot saturate the database.
func (s *Store) pollWatchedJobs() {
	w := &s.watcher
	for pause := pollInterval; ; {
		select {
		case <-time.After(pause):
		case <-s.lifetime.Done():
			return
		}
		w.mu.Lock()
		polled := maps.Clone(w.jobIDs)
		if len(polled) == 0 {
			w.jobIDs = nil
			w.mu.Unlock()
			return
		}
		w.mu.Unlock()

		start := time.Now()
		ctx, cancel := context.WithTimeout(s.lifetime, statementTimeout)
		unfinished, err := querySet[int64](ctx, s.db.readPool, s.db.expandSQL(selectUnfinishedJobsSQL), encodeJSON(slices.Collect(maps.Values(polled))))
		cancel()
		pause = min(pollInterval+10*time.Since(start), time.Second)

		w.mu.Lock()
		w.lastErr = err
		for ended, id := range polled {
			if err == nil && !unfinished[id] {
				close(ended)
				delete(w.jobIDs, ended)
			}
		}
		w.mu.Unlock()
	}
}
