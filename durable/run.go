package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/riverqueue/river"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

const (
	defaultWorkers = 100
	defaultGrace   = 5 * time.Second
	defaultKeep    = 24 * time.Hour

	fetchCooldown = 2 * time.Millisecond
	pollInterval  = 100 * time.Millisecond

	// scheduleHorizon is the longest delay for which River makes a job available
	// at once. It is the interval of River's scheduler.
	scheduleHorizon = 5 * time.Second

	cleanupInterval = 30 * time.Second

	// statementTimeout leaves time to renew a lease on another connection.
	statementTimeout = leaseDuration / 2

	// shutdownFlushTimeout is how long Run waits after Store.Grace for pending
	// job updates to commit.
	shutdownFlushTimeout = 10 * time.Second

	// maxDuration replaces longer durations, whose sums would overflow.
	maxDuration = 100 * 365 * 24 * time.Hour
)

// Run works on the jobs of the registered tasks until ctx ends or the store is
// closed, and then returns nil. Any number of processes may run on one store;
// each ignores the jobs of tasks that it has not registered. Run tries for a
// minute to start, and from then on outlasts a database that is down.
//
// On stopping, attempts get [Store.Grace] to finish. Then their contexts are
// cancelled, and their jobs go back to the store without the attempt counting.
// Run does not wait for a function that ignores that.
//
// A task's context has the values of ctx.
func (s *Store) Run(ctx context.Context) error {
	w, err := s.beginRun()
	if err != nil {
		return fmt.Errorf("run: %w", err)
	}
	defer s.endRun()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(s.lifetime, stop)()
	w.stopping = ctx.Done()

	// Leases are renewed until the last attempt has finished.
	leaseCtx, stopRenewals := context.WithCancel(context.WithoutCancel(ctx))
	var loops sync.WaitGroup
	defer loops.Wait()
	defer stopRenewals()
	loops.Go(func() { w.runPeriodically(leaseCtx, renewInterval, "renew leases", w.renewLeases) })
	loops.Go(func() { w.runPeriodically(ctx, scheduleHorizon/2, "release due jobs", w.releaseDueJobs) })
	loops.Go(func() { w.runPeriodically(ctx, time.Hour, "register queues", w.registerQueues) })
	loops.Go(func() { w.runPeriodically(ctx, cleanupInterval, "delete expired jobs", w.deleteExpiredRows) })

	client, err := w.startClient(ctx)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		stop()
		return fmt.Errorf("run: %w", err)
	}
	stopped := make(chan struct{})
	go func() { // not among loops: River blocks updateQueues while it stops
		defer close(stopped)
		w.runPeriodically(ctx, pollInterval, "poll for jobs", func(ctx context.Context) error { return w.updateQueues(ctx, client.Queues()) })
		<-client.Stopped()
	}()
	<-ctx.Done()
	select {
	case <-stopped:
		return nil
	case <-time.After(w.grace + shutdownFlushTimeout):
		return fmt.Errorf("run: the last results were not stored within %v after Store.Grace; their attempts will be made again", shutdownFlushTimeout)
	}
}

// beginRun marks the store as running, and reads its settings.
func (s *Store) beginRun() (*worker, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.lifetime.Err() != nil:
		return nil, errClosed
	case s.runDone != nil:
		return nil, errors.New("the store is running already")
	case s.Grace < 0:
		return nil, fmt.Errorf("bad Store.Grace: %v is negative", s.Grace)
	case s.Keep < 0:
		return nil, fmt.Errorf("bad Store.Keep: %v is negative", s.Keep)
	}
	logger := cmp.Or(s.Logger, slog.Default())
	w := &worker{
		db: s.db, logger: logger, limitedLogger: newRateLimitedLogger(logger), tasks: map[string]*taskRuntime{},
		saveSlots: make(chan struct{}, s.db.maxWriters),
		grace:     min(cmp.Or(s.Grace, defaultGrace), maxDuration), keep: min(cmp.Or(s.Keep, defaultKeep), maxDuration),
	}
	for name, t := range s.tasks {
		if t.call == nil {
			continue
		}
		maxWorkers := cmp.Or(*t.workers, defaultWorkers)
		if maxWorkers < 0 || maxWorkers > river.QueueNumWorkersMax {
			return nil, fmt.Errorf("bad Task.Workers for %s: %d is not from 1 to %d", name, maxWorkers, river.QueueNumWorkersMax)
		}
		w.tasks[name] = &taskRuntime{task: t, config: river.QueueConfig{MaxWorkers: maxWorkers}}
	}
	if len(w.tasks) == 0 {
		return nil, errors.New("no task with a function is registered")
	}
	w.taskNamesJSON = encodeJSON(slices.Sorted(maps.Keys(w.tasks))) // sorted, so that processes lock rows in one order
	s.runDone = make(chan struct{})
	return w, nil
}

func (s *Store) endRun() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.runDone)
	s.runDone = nil
}

// startClient starts River's client, which runs until ctx ends.
func (w *worker) startClient(ctx context.Context) (workerClient, error) {
	config := &river.Config{
		Schema:            w.db.schema,
		Logger:            w.limitedLogger,
		Workers:           river.NewWorkers(),
		Queues:            map[string]river.QueueConfig{},
		PollOnly:          true, // LISTEN does not work through PgBouncer
		FetchCooldown:     fetchCooldown,
		FetchPollInterval: pollInterval,
		SoftStopTimeout:   w.grace,

		JobTimeout:           -1,
		RescueStuckJobsAfter: leaseDuration,

		// The leader would apply its own retention to other programs' jobs.
		CompletedJobRetentionPeriod: -1,
		CancelledJobRetentionPeriod: -1,
		DiscardedJobRetentionPeriod: -1,

		ReindexerIndexNames: slices.DeleteFunc(river.ReindexerIndexNamesDefault(), func(name string) bool {
			return slices.Contains(searchIndexes, name)
		}),
	}
	river.AddWorker(config.Workers, w)
	for name, t := range w.tasks {
		config.Queues[name], t.isAdded = t.config, true
		break // River requires one queue; updateQueues adds the others
	}
	policy := bide.Policy{
		Backoff: backoff.Exponential(50*time.Millisecond, 2).Cap(2 * time.Second).MaxElapsed(time.Minute),
		OnRetry: func(ctx context.Context, r bide.Retry) {
			w.limitedLogger.ErrorContext(ctx, "cannot start the workers yet", "error", r.Err)
		},
	}
	return bide.Get(ctx, policy, func(context.Context) (workerClient, error) {
		client, err := w.db.newWorkerClient(config)
		if err != nil {
			return nil, bide.Permanent(err)
		}
		return client, client.Start(ctx)
	})
}

// runPeriodically calls fn at once, and then after each interval, until ctx ends.
func (w *worker) runPeriodically(ctx context.Context, interval time.Duration, action string, fn func(context.Context) error) {
	for ctx.Err() == nil {
		callCtx, cancel := context.WithTimeout(ctx, statementTimeout)
		if err := fn(callCtx); err != nil && ctx.Err() == nil {
			w.limitedLogger.ErrorContext(ctx, "cannot "+action, "error", err)
		}
		cancel()
		select {
		case <-time.After(interval):
		case <-ctx.Done():
		}
	}
}

// releaseDueJobs makes jobs available shortly before they are due. River's
// leader does so too, but after it is killed there is none for about 20 s.
func (w *worker) releaseDueJobs(ctx context.Context) error {
	_, err := w.db.execSQL(ctx, w.db.workerPool, releaseDueJobsSQL, w.taskNamesJSON, scheduleHorizon.Seconds())
	return err
}

func (w *worker) deleteExpiredRows(ctx context.Context) error {
	_, err := w.db.execSQL(ctx, w.db.workerPool, deleteExpiredLeasesSQL)
	for rowCount := int64(1); rowCount > 0 && err == nil; {
		rowCount, err = w.db.execSQL(ctx, w.db.workerPool, deleteExpiredJobsSQL, w.taskNamesJSON, -w.keep.Seconds())
	}
	return err
}
