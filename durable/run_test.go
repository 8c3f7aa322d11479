package durable_test

import (
	"bytes"
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/durable"
	"github.com/bide/bide/internal/testserver"
)

func TestStop(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		s.Grace = time.Second
		log := captureLog(s)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var started atomic.Int32
		oneAttempt := bide.Policy{Backoff: parseSchedule("immediate max-attempts=1")}
		task := must(durable.Register(s, "task", oneAttempt, func(attempt context.Context, n int) error {
			if started.Add(1) == 3 {
				stop()
			}
			switch n {
			case 0: // finishes within the grace period
				<-ctx.Done()
				return attempt.Err()
			case 1:
				return waitForCancel(attempt, n)
			}
			<-t.Context().Done() // River would wait for ever
			return nil
		}))
		ids := submitAll(t, s, task, 3)
		requireNoError(t, s.Run(ctx))
		for i, expected := range []durable.State{durable.Succeeded, durable.Waiting, durable.Waiting} {
			if job := must(s.Job(t.Context(), ids[i])); job.State != expected || job.Err != nil {
				t.Errorf("job %d is %+v\n%s", i, job, log)
			}
		}

		// The attempts that were cut off did not count.
		s = openStore(t, location)
		must(durable.Register(s, "task", oneAttempt, returnSuccess))
		runStore(t, s)
		for _, id := range ids {
			waitForState(t, s, id, durable.Succeeded, 1)
		}
	})
}

func TestCloseStopsRun(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		type key struct{}
		s := openStore(t, location)
		log := captureLog(s)
		seen := make(chan any, 1)
		task := must(durable.Register(s, "task", bide.Policy{}, func(ctx context.Context, _ int) error {
			if durable.Current(ctx).Attempts == 0 {
				return errFlaky
			}
			seen <- ctx.Value(key{})
			return nil
		}))
		id := must(task.Submit(t.Context(), 0))
		done := make(chan error)
		go func() { done <- s.Run(context.WithValue(t.Context(), key{}, "value")) }()
		if v := <-seen; v != "value" {
			t.Error("the task's context holds", v)
		}
		requireNoError(t, s.Close())
		if job := must(openStore(t, location).Job(t.Context(), id)); job.State != durable.Succeeded {
			t.Errorf("Close returned with the job %s", job.State)
		}
		requireNoError(t, <-done)
		if strings.Contains(log.String(), "level=INFO") {
			t.Errorf("River's info messages are in the log:\n%s", log)
		}
	})
}

func TestWorkersBoundsAttempts(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		var now atomic.Int32
		full := make(chan struct{}, 12)
		task := must(durable.Register(s, "task", bide.Policy{}, func(context.Context, int) error {
			defer now.Add(-1)
			if n := now.Add(1); n > 3 {
				t.Error(n, "attempts at once")
			} else if n == 3 {
				full <- struct{}{}
			}
			time.Sleep(200 * ms)
			return nil
		}))
		task.Workers = 3
		ids := submitAll(t, s, task, cap(full))
		runStore(t, s)
		for _, id := range ids {
			requireNoError(t, waitForJob(t, s, id))
		}
		if len(full) == 0 {
			t.Error("never three attempts at once")
		}
	})
}

func TestShortPausesDoNotStarveOtherJobs(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		task := must(durable.Register(s, "task", bide.Policy{Backoff: parseSchedule("constant 20ms max-attempts=unlimited")}, func(_ context.Context, n int) error {
			if n >= 0 {
				return errFlaky
			}
			return nil
		}))
		task.Workers = 4
		runStore(t, s)
		for range task.Workers {
			id := must(task.Submit(t.Context(), 0))
			waitUntil(t, "it has been retried", func() bool { return must(s.Job(t.Context(), id)).Attempts > 1 })
		}
		requireNoError(t, waitForJob(t, s, must(task.Submit(t.Context(), -1))))
	})
}

// A worker that was silent for so long that its job went to another must not
// write over that one's work.
func TestLostLease(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		s.Grace = testTimeout
		var ended atomic.Int32
		task := must(durable.Register(s, "task", bide.Policy{Backoff: parseSchedule("immediate")}, func(ctx context.Context, n int) error {
			defer ended.Add(1)
			must(s.DB().Exec("UPDATE "+getJobTable(location)+" SET attempt = 2, attempted_at = '2999-01-01 00:00:00.000' WHERE id = $1", durable.Current(ctx).ID))
			switch n {
			case 0:
				return bide.Permanent(errFlaky)
			case 1:
				return bide.RetryAfter(errFlaky, time.Hour)
			case 2:
				return nil
			case 3:
				return errFlaky // and a pause short enough for the worker to keep the job
			}
			return waitForCancel(ctx, n)
		}))
		submitAll(t, s, task, 5)
		stop := runStore(t, s)
		waitUntil(t, "all attempts have ended", func() bool { return ended.Load() >= 5 })
		stop()
		var untouched int
		requireNoError(t, s.DB().QueryRow("SELECT count(*) FROM "+getJobTable(location)+" WHERE state = 'running' AND attempt = 2 AND errors IS NULL").Scan(&untouched))
		if jobs := listJobs(t, s); untouched != 5 || ended.Load() != 5 || slices.ContainsFunc(jobs, func(j durable.Job) bool { return j.Attempts != 0 }) {
			t.Errorf("the jobs are %+v", jobs)
		}
	})
}

// By default River would time it out after a minute. The leader, which is another
// client, must not rescue it.
func TestLongAttempt(t *testing.T) {
	forEachStoreUnlimited(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		leader := openStore(t, location)
		must(durable.Register(leader, "other", bide.Policy{}, returnSuccess))
		runStore(t, leader)
		waitUntil(t, "a leader is elected", func() bool {
			return queryInt(t, s.DB(), "SELECT count(*) FROM "+getTable(location, "river_leader")) == 1
		})
		var calls atomic.Int32
		task := must(durable.Register(s, "task", bide.Policy{Backoff: parseSchedule("immediate max-attempts=1")}, func(ctx context.Context, _ int) error {
			calls.Add(1)
			if deadline, exists := ctx.Deadline(); exists {
				t.Error("the attempt has a deadline in", time.Until(deadline))
			}
			select {
			case <-time.After(52 * time.Second): // the lease, and the interval of the rescuer
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}))
		runStore(t, s)
		requireNoError(t, waitForJob(t, s, must(task.Submit(t.Context(), 0))))
		if calls.Load() != 1 {
			t.Error(calls.Load(), "calls")
		}
	})
}

// River's scheduler runs only on the leader, whose lease here outlives the test.
func TestLongPauseNeedsNoLeader(t *testing.T) {
	forEachStoreUnlimited(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		must(s.DB().Exec("INSERT INTO " + getTable(location, "river_leader") +
			" (leader_id, elected_at, expires_at) VALUES ('dead', '2001-01-01 00:00:00.000', '2999-01-01 00:00:00.000')"))
		task := must(durable.Register(s, "task", bide.Policy{Backoff: parseSchedule("constant 6s")}, func(ctx context.Context, _ int) error {
			if durable.Current(ctx).Attempts == 0 {
				return errFlaky
			}
			return nil
		}))
		runStore(t, s)
		requireNoError(t, waitForJob(t, s, must(task.Submit(t.Context(), 0))))
	})
}

// Behind a backlog, a worker goes on before its failure is stored.
func TestStopStoresEveryFailure(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		s.Grace = testTimeout
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var calls atomic.Int32
		task := must(durable.Register(s, "task", bide.Policy{Backoff: parseSchedule("constant 1h")}, func(context.Context, int) error {
			if calls.Add(1) == 50 {
				stop()
			}
			return errFlaky
		}))
		submitAll(t, s, task, 100)
		time.Sleep(200 * ms)
		requireNoError(t, s.Run(ctx))
		var stored int
		waiting := listJobs(t, s, durable.Waiting)
		for _, job := range waiting {
			stored += job.Attempts
		}
		if len(waiting) != 100 || stored != int(calls.Load()) {
			t.Errorf("%d jobs wait, with %d attempts of %d", len(waiting), stored, calls.Load())
		}
	})
}

// A job that went back to the store instead would repeat its last attempt.
func TestGiveUpIsStoredAfterGrace(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		s.Grace = ms
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var rowLock sync.WaitGroup
		defer rowLock.Wait()
		policy := bide.Policy{OnDone: func(attemptCtx context.Context, _ bide.Outcome) {
			tx := must(s.DB().Begin())
			must(tx.Exec("UPDATE " + getJobTable(location) + " SET priority = 1"))
			rowLock.Go(func() {
				stop()
				<-attemptCtx.Done()
				time.Sleep(200 * ms)
				check(tx.Rollback())
			})
		}}
		task := must(durable.Register(s, "task", policy, func(context.Context, int) error { return bide.Permanent(errFlaky) }))
		id := must(task.Submit(t.Context(), 0))
		requireNoError(t, s.Run(ctx))
		if job := must(s.Job(t.Context(), id)); job.State != durable.GaveUp || job.Attempts != 1 {
			t.Errorf("the job is %+v", job)
		}
	})
}

// A pause gives River's count of attempts back, so the job's next fetch has the
// same number. An update that is made again, because its reply was lost, must
// not take the job back to an earlier attempt.
func TestLostReplyIsNotAppliedTwice(t *testing.T) {
	t.Parallel()
	location := newPostgres(t)
	server := must(getPostgres())
	var hasDroppedReply atomic.Bool
	advanced := make(chan struct{})
	signalAdvanced := sync.OnceFunc(func() { close(advanced) })
	defer signalAdvanced()
	proxy := testserver.Listen(t, "tcp", "127.0.0.1:0", func(client net.Conn) {
		upstream := must(net.Dial("tcp", server.Addr))
		defer upstream.Close()
		var dropsReplies atomic.Bool
		go func() {
			defer client.Close()
			copyChunks(upstream, func(p []byte) {
				if !dropsReplies.Load() {
					_, _ = client.Write(p)
				} else {
					<-advanced
					client.Close()
				}
			})
		}()
		copyChunks(client, func(p []byte) {
			if bytes.Contains(p, []byte(`snoozes`)) && !hasDroppedReply.Swap(true) {
				dropsReplies.Store(true)
			}
			_, _ = upstream.Write(p)
		})
	})

	policy := bide.Policy{Backoff: parseSchedule("constant 500ms max-attempts=3")}
	first := openStore(t, strings.Replace(location, server.Addr, proxy, 1))
	first.Grace = testTimeout
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	task := must(durable.Register(first, "task", policy, func(context.Context, int) error {
		stop() // so that it makes only this attempt
		return errFlaky
	}))
	id := must(task.Submit(t.Context(), 0))
	ran := make(chan error, 1)
	go func() { ran <- first.Run(ctx) }()
	second := openStore(t, location)
	waitForState(t, second, id, durable.Waiting, 1)

	var seen recorder[int]
	must(durable.Register(second, "task", policy, func(ctx context.Context, _ int) error {
		if seen.addValue(durable.Current(ctx).Attempts) == 2 {
			signalAdvanced()
			if err := <-ran; err != nil { // Run waits for the update
				t.Error(err)
			}
		}
		return errFlaky
	}))
	runStore(t, second)
	expectGaveUp(t, second, id, backoff.ErrMaxAttempts, 3)
	if actual := seen.getValues(); !slices.Equal(actual, []int{1, 2}) {
		t.Errorf("attempts began after %v failures, expected 1 and 2", actual)
	}
}

func copyChunks(from net.Conn, to func([]byte)) {
	p := make([]byte, 64<<10)
	for n, err := from.Read(p); err == nil; n, err = from.Read(p) {
		to(p[:n])
	}
}
