package durable_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/riverdriver/riversqlite"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/durable"
)

func TestArgumentsArriveUnchanged(t *testing.T) {
	type args struct {
		Text  string
		Big   uint64
		Bytes []byte
		Raw   json.RawMessage
	}
	forEachStore(t, func(t *testing.T, location string) {
		sent := args{"'\"\\\x00 \uFFFD \\ufffd 💥 /* TEMPLATE: schema */ @id ?1 $1", math.MaxUint64, []byte{0, 255},
			json.RawMessage(`{"z":1.50,"a":"<&>","z":1e400}`)}
		large := args{Text: strings.Repeat("x", 1<<20-100), Raw: json.RawMessage("0")}
		s := openStore(t, location)
		var actual recorder[args]
		task := must(durable.Register(s, "task", bide.Policy{}, func(_ context.Context, a args) error { actual.addValue(a); return nil }))
		runStore(t, s)
		for i, expected := range []args{sent, large} {
			requireNoError(t, waitForJob(t, s, must(task.Submit(t.Context(), expected))))
			if fmt.Sprint(actual.getValues()[i]) != fmt.Sprint(expected) {
				t.Errorf("got %.200v", actual.getValues()[i])
			}
		}
	})
}

func TestSubmitRefuses(t *testing.T) {
	t.Parallel()
	type node struct {
		Next *node
		Any  any
		Err  error
	}
	s := openStore(t, newSQLite(t))
	task := must(durable.Register[*node](s, "task", bide.Policy{}, nil))
	submit := func(n *node, opts ...durable.Option) error {
		_, err := task.Submit(t.Context(), n, opts...)
		return err
	}
	cycle := new(node)
	cycle.Next = cycle
	expectError(t, submit(cycle), "cannot encode")
	expectError(t, submit(&node{Any: math.NaN()}), "cannot encode")
	expectError(t, submit(&node{Any: func() {}}), "cannot encode")
	expectError(t, submit(&node{Err: errFlaky}), "could not be read back")
	expectError(t, submit(&node{Any: "a\xffb"}), "not UTF-8")
	expectError(t, submit(&node{Any: json.RawMessage("\"\xff\"")}), "not UTF-8")
	expectError(t, submit(&node{Any: map[string]any{"id": int64(1<<53 + 1)}}), "rounded")
	expectError(t, submit(&node{Any: strings.Repeat("x", 1<<20)}), "limit is 1 MiB")
	for _, key := range []string{"", "\x00", "\xff", strings.Repeat("k", 1025)} {
		expectError(t, submit(nil, durable.Key(key)), "bad key")
	}
	expectError(t, submit(nil, durable.InTx(nil)), "transaction is nil")
	if jobs := listJobs(t, s); len(jobs) > 0 {
		t.Error("stored:", jobs)
	}
	requireNoError(t, submit(nil, durable.Option{}))
	requireNoError(t, submit(&node{Any: struct{ Z, M, A any }{int64(1 << 53), math.Pi / 10, "12345678901234567890"}}))
	_, err := must(durable.Register[int64](s, "typed", bide.Policy{}, nil)).Submit(t.Context(), 1<<53+1)
	requireNoError(t, err)
	requireNoError(t, s.Close())
	expectError(t, submit(nil), "closed")
	expectError(t, s.Run(t.Context()), "closed")
}

func TestKey(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		ctx, s := t.Context(), openStore(t, location)
		task := must(durable.Register(s, "task", bide.Policy{}, func(_ context.Context, n int) error {
			if n < 0 {
				return bide.Permanent(errFlaky)
			}
			return nil
		}))
		other := must(durable.Register[int](s, "other", bide.Policy{}, nil))

		var ids recorder[int64]
		var wg sync.WaitGroup
		for n := range 20 {
			wg.Go(func() { ids.addValue(must(task.Submit(ctx, n, durable.Key("k")))) })
		}
		wg.Wait()
		must(task.Submit(ctx, 0, durable.Key("K")))
		must(other.Submit(ctx, 0, durable.Key("k")))
		must(task.Submit(ctx, 0))
		must(task.Submit(ctx, 0))
		jobs := listJobs(t, s)
		if len(jobs) != 5 || jobs[0].Key != "k" || fmt.Sprint(ids.getValues()) != "["+strings.TrimSpace(strings.Repeat(fmt.Sprint(jobs[0].ID, " "), 20))+"]" {
			t.Fatalf("got the IDs %v and the jobs %v", ids.getValues(), jobs)
		}

		runStore(t, s)
		requireNoError(t, waitForJob(t, s, jobs[0].ID))
		if id := must(task.Submit(ctx, 0, durable.Key("k"))); id != jobs[0].ID {
			t.Error("success freed the key")
		}
		failed := must(task.Submit(ctx, -1, durable.Key("f")))
		expectGaveUp(t, s, failed, bide.ErrPermanent, 1)
		requireNoError(t, waitForJob(t, s, must(task.Submit(ctx, 1, durable.Key("f")))))
		expectError(t, s.Rerun(ctx, failed), "a later job has its key")
		expectGaveUp(t, s, failed, bide.ErrPermanent, 1)
	})
}

func TestInTx(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		ctx, s := t.Context(), openStore(t, location)
		var actual recorder[int]
		task := must(durable.Register(s, "task", bide.Policy{}, func(_ context.Context, n int) error { actual.addValue(n); return nil }))
		runStore(t, s)

		tx := must(s.DB().Begin())
		id := must(task.Submit(ctx, 1, durable.InTx(tx)))
		if _, err := s.Job(ctx, id); !errors.Is(err, durable.ErrNotFound) {
			t.Error("before the commit, Job gave", err)
		}
		requireNoError(t, tx.Rollback())
		_, err := task.Submit(ctx, 1, durable.InTx(tx))
		expectError(t, err, sql.ErrTxDone.Error())

		tx = must(s.DB().Begin())
		id = must(task.Submit(ctx, 2, durable.InTx(tx)))
		requireNoError(t, tx.Commit())
		requireNoError(t, waitForJob(t, s, id))
		if fmt.Sprint(actual.getValues()) != "[2]" {
			t.Error("it ran", actual.getValues())
		}
	})
}

func TestPlainSubmitInsideTransactionDoesNotHang(t *testing.T) {
	t.Parallel()
	s := openStore(t, newSQLite(t))
	task := must(durable.Register(s, "task", bide.Policy{}, returnSuccess))
	tx := must(s.DB().Begin())
	_, err := task.Submit(t.Context(), 0)
	expectError(t, err, "submit with InTx")
	requireNoError(t, tx.Rollback())
	must(task.Submit(t.Context(), 0))
}

func TestListRerunDelete(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		const n = 210 // more than a page
		ctx, s := t.Context(), openStore(t, location)
		var fixed atomic.Bool
		task := must(durable.Register(s, "task", bide.Policy{Backoff: parseSchedule("immediate max-attempts=2")}, func(ctx context.Context, _ int) error {
			if fixed.Load() && durable.Current(ctx).Attempts == 1 {
				return nil
			}
			return errFlaky
		}))
		ids := submitAll(t, s, task, n)
		expectError(t, s.Rerun(ctx, ids[0]), `its state is "waiting"; Rerun requires "gave up" or "cancelled"`)
		runStore(t, s)
		for _, id := range ids {
			expectGaveUp(t, s, id, backoff.ErrMaxAttempts, 2)
		}
		expectError(t, s.Cancel(ctx, ids[0]), "gave up already")

		fixed.Store(true)
		var i int
		for job, err := range s.Jobs(ctx, durable.GaveUp) {
			requireNoError(t, err)
			if job.ID != ids[i] || job.Task != "task" || string(job.Args) != fmt.Sprint(i) || job.Ended.Before(job.Submitted) || !job.Due.IsZero() {
				t.Fatalf("job %d is %+v", i, job)
			}
			if i++; i%2 == 0 {
				requireNoError(t, s.Rerun(ctx, job.ID))
			} else {
				requireNoError(t, s.Delete(ctx, job.ID))
			}
		}
		for i := 1; i < n; i += 2 {
			waitForState(t, s, ids[i], durable.Succeeded, 2)
		}
		if left := len(listJobs(t, s)); i != n || left != n/2 {
			t.Errorf("listed %d, and left %d", i, left)
		}

		_, err := s.Job(ctx, ids[0])
		for _, err := range []error{err, s.Wait(ctx, ids[0]), s.Rerun(ctx, ids[0]), s.Cancel(ctx, ids[0]), s.Delete(ctx, ids[0])} {
			if !errors.Is(err, durable.ErrNotFound) {
				t.Error("a deleted job gave", err)
			}
		}
		for _, err = range s.Jobs(ctx, "failed") {
		}
		expectError(t, err, `unknown state "failed": expected one of ["cancelled" "gave up"`)
	})
}

func TestCancel(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		ctx, s, otherStore := t.Context(), openStore(t, location), openStore(t, location)
		started := make(chan struct{}, 2)
		running := must(durable.Register(s, "running", bide.Policy{}, func(ctx context.Context, n int) error {
			started <- struct{}{}
			return waitForCancel(ctx, n)
		}))
		pausing := must(durable.Register(s, "pausing", bide.Policy{Backoff: parseSchedule("constant 1h")}, returnFailure))
		spinning := must(durable.Register(s, "spinning", bide.Policy{Backoff: parseSchedule("constant 5ms max-attempts=unlimited")}, returnFailure))
		runStore(t, s)
		ids := []int64{must(running.Submit(ctx, 0)), must(pausing.Submit(ctx, 0)), must(spinning.Submit(ctx, 0))}
		<-started
		waitForState(t, s, ids[1], durable.Waiting, 1)
		expectError(t, s.Delete(ctx, ids[0]), "cancel it first")
		for _, id := range ids {
			requireNoError(t, otherStore.Cancel(ctx, id))
			if err := waitForJob(t, otherStore, id); !errors.Is(err, durable.ErrCancelled) {
				t.Errorf("job %d ended with %v", id, err)
			}
			requireNoError(t, s.Cancel(ctx, id))
		}
		requireNoError(t, s.Rerun(ctx, ids[0]))
		<-started
		requireNoError(t, s.Cancel(ctx, ids[0]))
	})
}

func TestCancelledAttemptIsNotRetried(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		var calls atomic.Int32
		var ids []int64
		for _, pause := range []time.Duration{0, time.Hour} {
			policy := bide.Policy{Backoff: backoff.Constant(pause)}
			task := must(durable.Register(s, "after-"+pause.String(), policy, func(ctx context.Context, _ int) error {
				calls.Add(1)
				return errors.Join(s.Cancel(ctx, durable.Current(ctx).ID), errFlaky)
			}))
			ids = append(ids, must(task.Submit(t.Context(), 0)))
		}
		runStore(t, s)
		for _, id := range ids {
			if err := waitForJob(t, s, id); !errors.Is(err, durable.ErrCancelled) || calls.Load() > 2 {
				t.Errorf("job %d ended with %v, after %d calls in all", id, err, calls.Load())
			}
		}
	})
}

// River's notice of the cancellation would reach the new attempt.
func TestRerunRightAfterCancel(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		ctx, s := t.Context(), openStore(t, location)
		var again atomic.Bool
		task := must(durable.Register(s, "task", bide.Policy{Backoff: parseSchedule("constant 1h")}, func(ctx context.Context, _ int) error {
			if !again.Load() {
				return errFlaky
			}
			time.Sleep(200 * ms)
			return ctx.Err()
		}))
		ids := submitAll(t, s, task, 20)
		runStore(t, s)
		for _, id := range ids {
			waitForState(t, s, id, durable.Waiting, 1)
		}
		again.Store(true)
		for _, id := range ids {
			requireNoError(t, errors.Join(s.Cancel(ctx, id), s.Rerun(ctx, id)))
			time.Sleep(10 * ms)
		}
		for _, id := range ids {
			requireNoError(t, waitForJob(t, s, id))
		}
	})
}

// The rescuer reads the time of the cancellation, and so must be able to.
func TestCancelCrashedJob(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		id := must(must(durable.Register(s, "task", bide.Policy{}, returnSuccess)).Submit(t.Context(), 0))
		must(s.DB().Exec("UPDATE " + getJobTable(location) + " SET state = 'running', attempt = 1, attempted_at = '2001-01-01 00:00:00.000'"))
		requireNoError(t, s.Cancel(t.Context(), id))
		runStore(t, s)
		waitForState(t, s, id, durable.Cancelled, 0)
	})
}

func newRiverClient(s *durable.Store, location string) *river.Client[*sql.Tx] {
	if strings.HasPrefix(location, "postgres:") {
		return must(river.NewClient(riverdatabasesql.New(s.DB()), &river.Config{Schema: "bide_jobs"}))
	}
	return must(river.NewClient(riversqlite.New(s.DB()), &river.Config{}))
}

// The "Retry" of River's UI makes this call.
func TestRiversRetry(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		ctx, s := t.Context(), openStore(t, location)
		client := newRiverClient(s, location)
		task := must(durable.Register(s, "task", bide.Policy{Backoff: parseSchedule("constant 1h max-attempts=2")}, returnFailure))
		runStore(t, s)
		id := must(task.Submit(ctx, 0))
		for range 2 {
			waitForState(t, s, id, durable.Waiting, 1)
			must(client.JobRetry(ctx, id)) // ends the pause
			expectGaveUp(t, s, id, backoff.ErrMaxAttempts, 2)
			errs := must(client.JobGet(ctx, id)).Errors
			expectError(t, errors.New(errs[len(errs)-1].Error), "(max-attempts reached): flaky")
			must(client.JobRetry(ctx, id)) // restarts the job
		}
	})
}

// An idle task's queue is not polled. It must resume for a job, unless River's UI
// has paused it.
func TestIdleTaskResumes(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		ctx, s := t.Context(), openStore(t, location)
		active := must(durable.Register(s, "active", bide.Policy{}, returnSuccess))
		paused := must(durable.Register(s, "paused", bide.Policy{}, returnSuccess))
		runStore(t, s)
		client := newRiverClient(s, location)
		waitUntil(t, "the queue is paused", func() bool { return client.QueuePause(ctx, "paused", nil) == nil })
		time.Sleep(4 * time.Second)
		id := must(paused.Submit(ctx, 0))
		requireNoError(t, waitForJob(t, s, must(active.Submit(ctx, 0))))
		if job := must(s.Job(ctx, id)); job.State != durable.Waiting {
			t.Errorf("the paused task's job is %s", job.State)
		}
		requireNoError(t, client.QueueResume(ctx, "paused", nil))
		requireNoError(t, waitForJob(t, s, id))
	})
}

func TestWaitEnds(t *testing.T) {
	t.Parallel()
	s := openStore(t, newSQLite(t))
	id := must(must(durable.Register[int](s, "task", bide.Policy{}, nil)).Submit(t.Context(), 0))
	ctx, cancel := context.WithTimeout(t.Context(), 30*ms)
	defer cancel()
	err := s.Wait(ctx, id)
	if _, gaveUp := errors.AsType[*bide.Error](err); gaveUp || !errors.Is(err, context.DeadlineExceeded) {
		t.Error("got", err)
	}
	time.AfterFunc(30*ms, func() { s.Close() })
	expectError(t, s.Wait(t.Context(), id), "the store is closed")
	if job := durable.Current(t.Context()); job.ID != 0 {
		t.Error("outside a task, Current gave", job)
	}
}

// River would delete a job that gave up after seven days.
func TestWhatGaveUpStays(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		task := must(durable.Register(s, "task", bide.Policy{}, func(_ context.Context, n int) error {
			if n == 0 {
				return bide.Permanent(errFlaky)
			}
			return nil
		}))
		ids := submitAll(t, s, task, 3)
		stop := runStore(t, s)
		expectGaveUp(t, s, ids[0], bide.ErrPermanent, 1)
		requireNoError(t, errors.Join(waitForJob(t, s, ids[1]), waitForJob(t, s, ids[2])))
		stop()
		must(s.DB().Exec("UPDATE "+getJobTable(location)+" SET finalized_at = '2001-01-01 00:00:00.000' WHERE id <> $1", ids[2]))

		stop = runStore(t, s)
		waitUntil(t, "the old success is deleted", func() bool { return len(listJobs(t, s)) == 2 })
		stop()
		s.Keep = time.Nanosecond
		runStore(t, s)
		waitUntil(t, "the new success is deleted", func() bool { return len(listJobs(t, s)) == 1 })
		expectGaveUp(t, s, ids[0], bide.ErrPermanent, 1, "flaky")
	})
}

func TestKeepAppliesToOwnTasks(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		long, short := openStore(t, location), openStore(t, location)
		long.Keep, short.Keep = 30*24*time.Hour, time.Nanosecond
		must(durable.Register[int](short, "long", bide.Policy{}, nil))
		for name, s := range map[string]*durable.Store{"long": long, "short": short} {
			task := must(durable.Register(s, name, bide.Policy{}, returnSuccess))
			stop := runStore(t, s)
			id := must(task.Submit(t.Context(), 0))
			if err := waitForJob(t, s, id); !errors.Is(err, durable.ErrNotFound) { // short may have deleted it
				requireNoError(t, err)
			}
			stop()
		}
		runStore(t, short)
		waitUntil(t, "a job is deleted", func() bool { return len(listJobs(t, long)) < 2 })
		if jobs := listJobs(t, long); len(jobs) != 1 || jobs[0].Task != "long" {
			t.Errorf("the remaining jobs are %+v", jobs)
		}
	})
}

// Polling for SQLite's lock, a transaction would seldom find it free.
func TestBusyWorkersLetTransactionsIn(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		var calls atomic.Int64
		task := must(durable.Register(s, "task", bide.Policy{Backoff: parseSchedule("immediate max-attempts=unlimited")}, func(context.Context, int) error {
			calls.Add(1)
			return errFlaky
		}))
		task.Workers, s.Grace = 10, testTimeout
		submitAll(t, s, task, 30)
		runStore(t, s)
		for range 5 {
			before := calls.Load()
			waitUntil(t, "the workers have had a turn", func() bool { return calls.Load() > before+20 })
			submitAll(t, s, task, 1)
		}
		if jobs := listJobs(t, s); len(jobs) != 35 {
			t.Error(len(jobs), "jobs")
		}
	})
}
