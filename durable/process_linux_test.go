package durable_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/durable"
)

func TestSuspendedWorkerCannotOverwriteLaterAttempt(t *testing.T) {
	t.Parallel()
	location := newPostgres(t)
	s := openStore(t, location)
	started, released := make(chan struct{}), make(chan struct{})
	id := must(must(durable.Register(s, "task", threeAttempts, func(context.Context, int) error {
		close(started)
		<-released
		return errFlaky
	})).Submit(t.Context(), 0))
	p := startChild(t, "late", location)
	p.waitForOutput(t, "call", 1)
	requireNoError(t, p.Process.Signal(syscall.SIGSTOP))
	expireLeases(s, location)
	runStore(t, s)
	<-started

	// The child's attempt succeeds, and its Run returns once River has sent that.
	requireNoError(t, errors.Join(p.Process.Signal(syscall.SIGCONT), p.stdin.Close(), p.Wait()))
	if job := must(s.Job(t.Context(), id)); job.State != durable.Running {
		t.Errorf("the job is %+v", job)
	}
	requireNoError(t, s.Cancel(t.Context(), id))
	close(released)
}

// The tests below read the process's counters, and so do not run in parallel.

func countOpenFiles() int { return len(must(os.ReadDir("/proc/self/fd"))) }

func getIOCounter(name string) (count int) {
	_, text, _ := strings.Cut(string(must(os.ReadFile("/proc/self/io"))), name+":")
	must(fmt.Sscan(text, &count))
	return count
}

func TestIdleTasksAreNotPolled(t *testing.T) {
	location := newPostgres(t)
	s := openStore(t, location)
	for i := range 300 {
		must(durable.Register(s, fmt.Sprint("task", i), bide.Policy{}, returnSuccess))
	}
	runStore(t, s)
	waitUntil(t, "every queue is registered", func() bool {
		return queryInt(t, s.DB(), "SELECT count(*) FROM "+getTable(location, "river_queue")) == 300
	})
	const duration = 2 * time.Second
	before := getIOCounter("syscw")
	time.Sleep(duration)
	if count := getIOCounter("syscw") - before; count > 300 {
		t.Errorf("the process made %d writes in %v", count, duration)
	}
}

func TestManyWaitersShareConnections(t *testing.T) {
	s := openStore(t, newSQLite(t))
	task := must(durable.Register(s, "task", bide.Policy{}, returnSuccess))
	ids := submitAll(t, s, task, 100)
	filesBefore := countOpenFiles()
	var waiters sync.WaitGroup
	var doneCount atomic.Int32
	const waiterCount = 5000 // the race detector allows 8,128 goroutines
	for i := range waiterCount {
		waiters.Go(func() {
			defer doneCount.Add(1)
			if err := s.Wait(t.Context(), ids[i%len(ids)]); err != nil {
				t.Error(err)
			}
		})
	}
	runStore(t, s)
	var maxFiles int
	waitUntil(t, "every Wait has returned", func() bool {
		maxFiles = max(maxFiles, countOpenFiles())
		return doneCount.Load() == waiterCount
	})
	waiters.Wait()
	if maxFiles > filesBefore+10 {
		t.Errorf("open files rose from %d to %d", filesBefore, maxFiles)
	}
}

func TestRunningJobsDoNotRereadTheirArguments(t *testing.T) {
	const jobCount, argsSize = 20, 1_000_000
	s := openStore(t, newSQLite(t))
	s.Grace = ms
	var started atomic.Int32
	task := must(durable.Register(s, "task", bide.Policy{}, func(ctx context.Context, _ string) error {
		started.Add(1)
		return waitForCancel(ctx, 0)
	}))
	for range jobCount {
		must(task.Submit(t.Context(), strings.Repeat("x", argsSize)))
	}
	runStore(t, s)
	waitUntil(t, "every job runs", func() bool { return started.Load() == jobCount })
	before := getIOCounter("rchar")
	time.Sleep(2500 * ms) // longer than the intervals of the leases and of River's cancellation poll
	if count := getIOCounter("rchar") - before; count > argsSize {
		t.Errorf("the process read %d bytes", count)
	}
}
