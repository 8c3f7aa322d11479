package durable_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/durable"
	"github.com/bide/bide/internal/testserver"
)

// The test binary is also the worker that gets killed.
const (
	childRole  = "DURABLE_TEST_ROLE"
	childStore = "DURABLE_TEST_STORE"
)

var threeAttempts = bide.Policy{Backoff: backoff.Custom(5*ms, 400*ms), Timeout: time.Minute}

// simulateAttempt is what job n does at each attempt: a tenth never succeed, and most
// of the others fail once or twice.
func simulateAttempt(n, attempts int) error {
	if n%10 == 0 || attempts < n%3 {
		return errFlaky
	}
	return nil
}

// runChild prints a line for each call, and ends when its input does.
func runChild(role, location string) {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	s := must(durable.Open(ctx, location))
	defer s.Close()
	task := must(durable.Register(s, "task", threeAttempts, func(ctx context.Context, n int) error {
		attempts := durable.Current(ctx).Attempts
		fmt.Println("call", n, attempts)
		if role == "late" {
			<-ctx.Done()
			return nil
		}
		if role == "exit" && n == 0 {
			os.Exit(3)
		}
		if role == "exit" {
			time.Sleep(100 * ms)
			return nil
		}
		if role == "hang" && attempts == 2 {
			return waitForCancel(ctx, n)
		}
		time.Sleep(rand.N(40 * ms))
		return simulateAttempt(n, attempts)
	}))
	task.Workers = 21
	switch role {
	case "open":
		must(task.Submit(ctx, 0))
	case "submit":
		for n := 0; ctx.Err() == nil; n++ {
			fmt.Println("stored", must(task.Submit(ctx, n)), n)
		}
	default:
		check(s.Run(ctx))
	}
}

// A process is a child, and all that it has printed.
type process struct {
	*exec.Cmd
	stdin    io.Closer
	out, log logBuffer
	kill     func()
}

func startChild(t *testing.T, role, location string) *process {
	p := &process{Cmd: exec.Command(must(os.Executable()))}
	p.Env = append(os.Environ(), childRole+"="+role, childStore+"="+location)
	p.Stdout, p.Stderr = &p.out, &p.log
	p.stdin = must(p.StdinPipe())
	requireNoError(t, p.Start())
	p.kill = sync.OnceFunc(func() {
		_, _ = p.Process.Kill(), p.Wait()
		if log := p.log.String(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") || strings.Contains(log, testserver.Password) {
			t.Error(log)
		}
	})
	t.Cleanup(p.kill)
	return p
}

func (p *process) waitForOutput(t *testing.T, description string, times int) {
	t.Helper()
	waitUntil(t, "a child prints "+description, func() bool { return strings.Count(p.out.String(), description) >= times })
}

// parseOutput yields the two numbers on each line that the processes printed.
func parseOutput(processes ...*process) func(func(int, int) bool) {
	return func(yield func(int, int) bool) {
		for _, p := range processes {
			for line := range bytes.Lines([]byte(p.out.String())) {
				var word string
				var a, b int
				must(fmt.Sscan(string(line), &word, &a, &b))
				if !yield(a, b) {
					return
				}
			}
		}
	}
}

// verifyJobs waits for every job, and checks its end against outcome and the calls made.
func verifyJobs(t *testing.T, s *durable.Store, ids []int64, processes func() []*process) {
	t.Helper()
	for _, id := range ids {
		_ = waitForJob(t, s, id)
	}
	jobs := listJobs(t, s)
	if len(jobs) != len(ids) {
		t.Fatalf("%d jobs are left of %d", len(jobs), len(ids))
	}
	for _, p := range processes() {
		p.kill()
	}
	calls, reached := make([]int, len(ids)), make([]int, len(ids))
	for n, attempts := range parseOutput(processes()...) {
		calls[n]++
		reached[n] = max(reached[n], attempts+1)
	}
	for n, job := range jobs {
		state, attempts := durable.Succeeded, n%3+1
		if n%10 == 0 {
			state, attempts = durable.GaveUp, 3
		}
		if job.State != state || job.Attempts != attempts || reached[n] != attempts || calls[n] >= attempts+len(processes()) {
			t.Errorf("job %d, after %d calls that reached attempt %d, is %+v", n, calls[n], reached[n], job)
		}
	}
}

func TestKilledAtRandom(t *testing.T) {
	forEachStoreUnlimited(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		ids := submitAll(t, s, must(durable.Register[int](s, "task", threeAttempts, nil)), 2000)
		var workers []*process
		random := rand.New(rand.NewPCG(1, 2))
		for range 20 {
			p := startChild(t, "work", location)
			workers = append(workers, p)
			p.waitForOutput(t, "call", 1+random.IntN(100))
			time.Sleep(time.Duration(random.IntN(50)) * ms)
			p.kill()
		}
		if len(listJobs(t, s, durable.Running)) == 0 {
			t.Error("no kill cut an attempt off")
		}
		workers = append(workers, startChild(t, "work", location))
		verifyJobs(t, s, ids, func() []*process { return workers })
	})
}

func TestSubmitIsStoredOnReturn(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		p := startChild(t, "submit", location)
		p.waitForOutput(t, "stored", 50)
		p.kill()
		s := openStore(t, location)
		for id, n := range parseOutput(p) {
			if job := must(s.Job(t.Context(), int64(id))); string(job.Args) != fmt.Sprint(n) {
				t.Errorf("job %d is %+v", n, job)
			}
		}
	})
}

// The crash comes during the last attempt, the dead worker was the leader, and
// the next leader does not know the task.
func TestCrashDuringLastAttempt(t *testing.T) {
	forEachStoreUnlimited(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		task := must(durable.Register(s, "task", threeAttempts, returnSuccess))
		id, crashingID := must(task.Submit(t.Context(), 0)), must(task.Submit(t.Context(), 10))
		// It is as if this one had been under 24 crashes already.
		must(s.DB().Exec("UPDATE "+getJobTable(location)+" SET attempt = 24 WHERE id = $1", crashingID))
		p := startChild(t, "hang", location)
		p.waitForOutput(t, " 2\n", 2)
		p.kill()
		crash := time.Now()

		otherStore := openStore(t, location)
		log := captureLog(otherStore)
		must(durable.Register(otherStore, "other", bide.Policy{}, returnSuccess))
		runStore(t, otherStore)
		waitForState(t, s, id, durable.Waiting, 2)
		runStore(t, s)
		waitForState(t, s, id, durable.Succeeded, 3)
		// The promise is a minute. This leaves room for a machine that is very busy.
		if took := time.Since(crash); took > 75*time.Second {
			t.Errorf("it ran again after %v", took)
		}
		t.Log("ran again after", time.Since(crash))

		expectGaveUp(t, s, crashingID, durable.ErrCrashed, 2, "flaky")
		if text := log.String(); !strings.Contains(text, "job resumed after its worker died") || !strings.Contains(text, durable.ErrCrashed.Error()) {
			t.Errorf("the log is silent:\n%s", text)
		}
		requireNoError(t, s.Rerun(t.Context(), crashingID))
		waitForState(t, s, crashingID, durable.Succeeded, 1)
	})
}

// expireLeases does what a minute without a worker would.
func expireLeases(s *durable.Store, location string) {
	must(s.DB().Exec("UPDATE " + getJobTable(location) + " SET attempted_at = '2001-01-01 00:00:00.000' WHERE state = 'running'"))
	must(s.DB().Exec("DELETE FROM " + getTable(location, "bide_lease")))
	must(s.DB().Exec("DELETE FROM " + getTable(location, "river_leader")))
}

func TestOnlyTheCauseOfCrashesGivesUp(t *testing.T) {
	forEachStoreUnlimited(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		ids := submitAll(t, s, must(durable.Register[int](s, "task", threeAttempts, nil)), 21)
		// All have crashed together 15 times already, which shortens the test.
		must(s.DB().Exec("UPDATE " + getJobTable(location) + " SET attempt = 15"))
		for range 10 {
			p := startChild(t, "exit", location)
			timer := time.AfterFunc(testTimeout, func() { _ = p.Process.Kill() })
			expectError(t, p.Wait(), "exit status 3")
			timer.Stop()
			expireLeases(s, location)
		}
		startChild(t, "exit", location)
		expectGaveUp(t, s, ids[0], durable.ErrCrashed, 0)
		for _, id := range ids[1:] {
			requireNoError(t, waitForJob(t, s, id))
		}
	})
}

func TestUnknownTaskIsLeft(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		id := must(must(durable.Register[int](s, "theirs", bide.Policy{}, nil)).Submit(t.Context(), 0))
		ours := must(durable.Register(s, "ours", bide.Policy{}, returnSuccess))
		runStore(t, s)
		requireNoError(t, waitForJob(t, s, must(ours.Submit(t.Context(), 0))))
		waitForState(t, s, id, durable.Waiting, 0)

		other := openStore(t, location)
		must(durable.Register(other, "theirs", bide.Policy{}, returnSuccess))
		runStore(t, other)
		waitForState(t, s, id, durable.Succeeded, 1)
	})
}

func TestThreeWorkersOnPostgres(t *testing.T) {
	t.Parallel()
	server := testserver.Use(t, testserver.Postgres, "fsync=off")
	s := openStore(t, server.URL)
	task := must(durable.Register[int](s, "task", threeAttempts, nil))
	workers := []*process{startChild(t, "work", server.URL), startChild(t, "work", server.URL), startChild(t, "work", server.URL)}
	var ids []int64
	// submitUntilShared submits jobs until each of the workers has had a share.
	submitUntilShared := func(workers []*process) {
		for _, p := range workers {
			before := len(p.out.getValues())
			waitUntil(t, "a worker gets its share", func() bool {
				for range 10 {
					ids = append(ids, must(task.Submit(t.Context(), len(ids))))
				}
				return len(p.out.getValues()) > before+20
			})
		}
	}
	submitUntilShared(workers)
	workers[0].kill()
	submitUntilShared(workers[1:])

	requireNoError(t, server.Stop())
	waited := make(chan error)
	go func(id int64) { waited <- s.Wait(t.Context(), id) }(ids[1])
	_, err := task.Submit(t.Context(), -1)
	if err == nil || strings.Contains(err.Error(), testserver.Password) {
		t.Error("with the database down, Submit gave", err)
	}
	time.Sleep(2 * time.Second)
	requireNoError(t, server.Start())
	requireNoError(t, <-waited)
	submitUntilShared(workers[1:])
	verifyJobs(t, s, ids, func() []*process { return workers })
	if n := strings.Count(workers[1].log.String(), "Error fetching jobs"); n == 0 || n > 10 {
		t.Errorf("the outage was logged %d times", n)
	}
}

func TestStopWhileDatabaseIsDown(t *testing.T) {
	t.Parallel()
	server := testserver.Use(t, testserver.Postgres, "fsync=off")
	s := openStore(t, server.URL)
	s.Grace = 100 * ms
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	id := must(must(durable.Register(s, "task", bide.Policy{}, func(context.Context, int) error {
		defer stop()
		return errors.Join(server.Stop(), errFlaky)
	})).Submit(ctx, 0))
	if err := s.Run(ctx); err != nil {
		expectError(t, err, "attempts will be made again")
	}
	<-ctx.Done()
	requireNoError(t, server.Start())

	s = openStore(t, server.URL)
	must(durable.Register(s, "task", bide.Policy{}, returnSuccess))
	runStore(t, s)
	requireNoError(t, waitForJob(t, s, id))
}
