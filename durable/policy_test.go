package durable_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/durable"
)

const ms = time.Millisecond

func parseSchedule(text string) backoff.Schedule { return must(backoff.Parse(text)) }

// TestSameAsDo gives each policy to Do and to a store, which is restarted after
// every failure, and expects the same pauses and the same end.
func TestSameAsDo(t *testing.T) {
	returnError := func(err error) func(context.Context, int) error {
		return func(context.Context, int) error { return err }
	}
	cases := map[string]struct {
		policy bide.Policy
		fn     func(context.Context, int) error
	}{
		"five-by-default": {bide.Policy{Backoff: parseSchedule("constant 1ms")}, returnFailure},
		"max-attempts":    {bide.Policy{Backoff: parseSchedule("exponential 1ms max-attempts=7")}, returnFailure},
		"no-attempt":      {bide.Policy{Backoff: parseSchedule("constant 1ms max-attempts=0")}, returnFailure},
		"max-retries":     {bide.Policy{Backoff: parseSchedule("linear 150ms max-retries=2")}, returnFailure},
		"max-elapsed":     {bide.Policy{Backoff: parseSchedule("exponential 2ms max-elapsed=14ms")}, returnFailure},
		"list":            {bide.Policy{Backoff: parseSchedule("custom 9ms 8ms 7ms")}, returnFailure},
		"decorrelated":    {bide.Policy{Backoff: parseSchedule("exponential 1ms cap=90ms random=decorrelated seed=7 max-attempts=6")}, returnFailure},
		"increasing":      {bide.Policy{Backoff: parseSchedule("linear 9ms random=increasing seed=3")}, returnFailure},
		"func": {bide.Policy{Backoff: backoff.Func(func(n int) (time.Duration, bool) {
			return time.Duration(n) * ms, n < 3
		})}, returnFailure},
		"pause-past-total": {bide.Policy{Backoff: parseSchedule("custom 1ms 2h"), TotalTimeout: time.Hour}, returnFailure},
		"permanent":        {bide.Policy{Backoff: parseSchedule("immediate")}, returnError(fmt.Errorf("post: %w", bide.Permanent(errFlaky)))},
		"retry-if":         {bide.Policy{Backoff: parseSchedule("immediate"), RetryIf: func(err error) bool { return err != errFlaky }}, returnFailure}, //nolint:errorlint // == must work
		"retry-after":      {bide.Policy{Backoff: parseSchedule("constant 1ms cap=2ms max-elapsed=70ms")}, returnError(bide.RetryAfter(errFlaky, 30*ms))},
		"inner-loop": {bide.Policy{Backoff: parseSchedule("immediate max-attempts=2")},
			returnError(&bide.Error{Attempts: 1, Last: bide.Permanent(errFlaky), Reason: bide.ErrPermanent})},
		"max-retry-duration": {bide.Policy{Backoff: parseSchedule("custom 1ms 2h"), MaxRetryDuration: time.Hour}, returnFailure},
		"reset-backoff": {bide.Policy{Backoff: parseSchedule("linear 1ms max-attempts=3")}, func(ctx context.Context, _ int) error {
			if bide.GetAttemptNumber(ctx) == 3 {
				return bide.ResetBackoff(errFlaky)
			}
			return errFlaky
		}},
		"idle-timeout": {bide.Policy{Backoff: parseSchedule("immediate max-attempts=2"), IdleTimeout: 20 * ms}, waitForCancel},
		"timeout":      {bide.Policy{Backoff: parseSchedule("immediate max-attempts=3"), Timeout: 20 * ms}, waitForCancel},
	}
	forEachStore(t, func(t *testing.T, location string) {
		actual, ids := map[string]*recorder[string]{}, map[string]int64{}
		for name := range cases {
			actual[name] = new(recorder[string])
		}
		recordRetry := func(to *recorder[string], r bide.Retry) { to.addValue(fmt.Sprint(r.Attempt, r.Pause, r.Err)) }
		for restarts := 0; ; restarts++ {
			s := openStore(t, location)
			ctx, stop := context.WithTimeout(t.Context(), 3*time.Second)
			for name, c := range cases {
				c.policy.OnRetry = func(_ context.Context, r bide.Retry) {
					recordRetry(actual[name], r)
					stop()
				}
				task := must(durable.Register(s, name, c.policy, c.fn))
				if restarts == 0 {
					ids[name] = must(task.Submit(t.Context(), 0))
				}
			}
			requireNoError(t, s.Run(ctx))
			stop()
			left := listJobs(t, s, durable.Waiting, durable.Running)
			requireNoError(t, s.Close())
			if len(left) == 0 {
				break
			} else if restarts > 200 {
				t.Fatal("these never end:", left)
			}
		}

		s := openStore(t, location)
		for name, c := range cases {
			var expected recorder[string]
			c.policy.OnRetry = func(_ context.Context, r bide.Retry) { recordRetry(&expected, r) }
			inProcess, _ := errors.AsType[*bide.Error](bide.Do(context.Background(), c.policy, func(ctx context.Context) error { return c.fn(ctx, 0) }))
			expectGaveUp(t, s, ids[name], inProcess.Reason, inProcess.Attempts)
			stored, _ := errors.AsType[*bide.Error](waitForJob(t, s, ids[name]))
			if name == "timeout" {
				expectError(t, stored.Last, bide.ErrTimeout.Error())
			} else if fmt.Sprint(stored.Last) != fmt.Sprint(inProcess.Last) || !slices.Equal(actual[name].getValues(), expected.getValues()) {
				t.Errorf("%s: got %q and %v, but Do gives %q and %v", name, actual[name].getValues(), stored, expected.getValues(), inProcess)
			}
		}
	})
}

// River would run a job with a NextRetry in the past after attempt⁴ seconds,
// and end after 25 attempts.
func TestManyQuickRetries(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		task := must(durable.Register(s, "task", bide.Policy{Backoff: parseSchedule("immediate max-attempts=60")}, returnFailure))
		task.Workers = 1 // so that the two jobs take turns, through the store
		ids := submitAll(t, s, task, 2)
		runStore(t, s)
		for _, id := range ids {
			expectGaveUp(t, s, id, backoff.ErrMaxAttempts, 60)
		}

		// River's own count, which has 16 bits on PostgreSQL, does not grow.
		var count int
		requireNoError(t, s.DB().QueryRow("SELECT max(attempt) FROM "+getJobTable(location)).Scan(&count))
		if count != 1 {
			t.Errorf("River counts %d attempts", count)
		}
	})
}

func TestRetriesAreOnTime(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		// They are slept by the worker, polled for, and released by the scheduler.
		pauses := []time.Duration{50 * ms, 50 * ms, 50 * ms, 300 * ms, 300 * ms, 300 * ms, time.Second, 5500 * ms}
		s := openStore(t, location)
		var calls recorder[time.Time]
		task := must(durable.Register(s, "task", bide.Policy{Backoff: backoff.Custom(pauses...)}, func(context.Context, int) error {
			calls.addValue(time.Now().Round(0)) // a store keeps wall-clock time
			return errFlaky
		}))
		runStore(t, s)
		expectGaveUp(t, s, must(task.Submit(t.Context(), 0)), backoff.ErrNoMorePauses, len(pauses)+1)
		at := calls.getValues()
		for i, pause := range pauses {
			if late := at[i+1].Sub(at[i]) - pause; late < 0 || late > 10*time.Second {
				t.Errorf("the retry after %v came %v late", pause, late)
			}
		}
	})
}

// measureDueTime returns how long after the start and the end of its first attempt a job is due.
func measureDueTime(t *testing.T, location string, p bide.Policy, err error) (afterStart, afterEnd time.Duration) {
	s := openStore(t, location)
	defer s.Close()
	var at recorder[time.Time]
	task := must(durable.Register(s, fmt.Sprint("task", nameCounter.Add(1)), p, func(context.Context, int) error {
		at.addValue(time.Now())
		time.Sleep(300 * ms)
		at.addValue(time.Now())
		return err
	}))
	defer runStore(t, s)()
	job := waitForState(t, s, must(task.Submit(t.Context(), 0)), durable.Waiting, 1)
	expectError(t, job.Err, "flaky")
	return job.Due.Sub(at.getValues()[0]), job.Due.Sub(at.getValues()[1])
}

func TestLongPauses(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		hourly := parseSchedule("constant 1h")
		if _, d := measureDueTime(t, location, bide.Policy{Backoff: hourly}, errFlaky); d < time.Hour || d > time.Hour+time.Minute {
			t.Errorf("relative: due %v after the attempt's end", d)
		}
		if d, _ := measureDueTime(t, location, bide.Policy{Backoff: hourly, Timing: bide.Absolute}, errFlaky); d > time.Hour || d < time.Hour-time.Minute {
			t.Errorf("absolute: due %v after the attempt's start", d)
		}
		if _, d := measureDueTime(t, location, bide.Policy{}, bide.RetryAfter(errFlaky, 48*time.Hour)); d < 48*time.Hour || d > 61*time.Hour {
			t.Errorf("RetryAfter: due after %v", d)
		}
		p := bide.Policy{Backoff: hourly, TotalTimeout: 30 * time.Minute, LastChance: 10 * time.Minute}
		if d, _ := measureDueTime(t, location, p, errFlaky); d > 20*time.Minute || d < 19*time.Minute {
			t.Errorf("LastChance: due after %v", d)
		}
		p = bide.Policy{Backoff: parseSchedule("constant 1s max-attempts=unlimited")}
		if _, d := measureDueTime(t, location, p, bide.RetryAfter(errFlaky, 1<<63-1)); d < 99*365*24*time.Hour {
			t.Errorf("the longest pause: due after %v", d)
		}
	})
}

func TestZeroPolicyDefaults(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		var pauses, timeouts recorder[time.Duration]
		policy := bide.Policy{OnRetry: func(_ context.Context, r bide.Retry) { pauses.addValue(r.Pause) }}
		task := must(durable.Register(s, "task", policy, func(ctx context.Context, _ int) error {
			deadline, _ := ctx.Deadline()
			if timeouts.addValue(time.Until(deadline)) == 1 {
				return errFlaky
			}
			return bide.RetryAfter(errFlaky, 72*time.Hour)
		}))
		runStore(t, s)
		expectGaveUp(t, s, must(task.Submit(t.Context(), 0)), bide.ErrTotalTimeout, 2)
		if p, d := pauses.getValues()[0], timeouts.getValues()[0]; p < 500*ms || p > time.Second || d < 4*time.Minute || d > 5*time.Minute {
			t.Errorf("the first pause is %v, and the timeout %v", p, d)
		}
	})
}

func TestTotalTimeout(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		var cause recorder[error]
		slow := must(durable.Register(s, "slow", bide.Policy{TotalTimeout: 50 * ms}, func(ctx context.Context, n int) error {
			defer func() { cause.addValue(context.Cause(ctx)) }()
			return waitForCancel(ctx, n)
		}))
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		policy := bide.Policy{Backoff: parseSchedule("constant 10ms"), TotalTimeout: 3 * time.Second, OnRetry: func(context.Context, bide.Retry) { stop() }}
		late := must(durable.Register(s, "late", policy, returnFailure))

		// The clock starts with the first attempt, not with Submit.
		id := must(slow.Submit(t.Context(), 0))
		time.Sleep(100 * ms)
		done := make(chan error)
		go func() { done <- s.Run(ctx) }()
		expectGaveUp(t, s, id, bide.ErrTotalTimeout, 1)
		if !errors.Is(cause.getValues()[0], bide.ErrTotalTimeout) {
			t.Error("the attempt's context ended with", cause.getValues()[0])
		}

		// It runs on while no worker does.
		id = must(late.Submit(t.Context(), 0))
		requireNoError(t, <-done)
		time.Sleep(policy.TotalTimeout)
		runStore(t, s)
		expectGaveUp(t, s, id, bide.ErrTotalTimeout, 1, "flaky")
	})
}

func TestStricterPolicyApplies(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		before := openStore(t, location)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		policy := bide.Policy{Backoff: parseSchedule("constant 10ms"), OnRetry: func(context.Context, bide.Retry) { stop() }}
		id := must(must(durable.Register(before, "task", policy, returnFailure)).Submit(ctx, 0))
		requireNoError(t, before.Run(ctx))

		s := openStore(t, location)
		must(durable.Register(s, "task", bide.Policy{Backoff: parseSchedule("constant 10ms max-attempts=1")}, returnSuccess))
		runStore(t, s)
		expectGaveUp(t, s, id, backoff.ErrMaxAttempts, 1)
	})
}

func TestFunctionThatIgnoresItsContext(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		policy := bide.Policy{Backoff: parseSchedule("immediate max-attempts=2"), Timeout: 10 * ms}
		late := must(durable.Register(s, "late", policy, func(ctx context.Context, _ int) error {
			<-ctx.Done()
			return nil
		}))
		policy.Abandon = true
		ignoresContext := must(durable.Register(s, "ignore-context", policy, func(context.Context, int) error {
			<-t.Context().Done()
			return nil
		}))
		runStore(t, s)
		requireNoError(t, waitForJob(t, s, must(late.Submit(t.Context(), 0))))
		expectGaveUp(t, s, must(ignoresContext.Submit(t.Context(), 0)), backoff.ErrMaxAttempts, 2, "attempt timed out")
	})
}

func TestPanicGivesUp(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		raisePanic := func(context.Context, int) error { panic("boom") }
		s := openStore(t, location)
		log := captureLog(s)
		tasks := map[*durable.Task[int]]string{
			must(durable.Register(s, "plain", bide.Policy{}, raisePanic)):                                                       "panic: boom",
			must(durable.Register(s, "apart", bide.Policy{Abandon: true}, raisePanic)):                                          "panic: boom",
			must(durable.Register(s, "hook", bide.Policy{RetryIf: func(error) bool { panic("hook") }}, returnFailure)):          "panic: hook",
			must(durable.Register(s, "exit", bide.Policy{}, func(context.Context, int) error { runtime.Goexit(); return nil })): "Goexit",
		}
		stop := runStore(t, s)
		for task, expected := range tasks {
			expectGaveUp(t, s, must(task.Submit(t.Context(), 0)), bide.ErrPermanent, 1, expected, "policy_test.go")
		}
		stop()
		if n := strings.Count(log.String(), `level=ERROR msg="job gave up"`); n != len(tasks) {
			t.Errorf("the log has %d of them:\n%s", n, log)
		}
	})
}

// PostgreSQL refuses NUL in JSON, and one bad record would fail its whole batch.
func TestAnyErrorTextIsStored(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		task := must(durable.Register(s, "task", bide.Policy{}, func(context.Context, int) error {
			return bide.Permanent(errors.New("'\"\\\x00\xff\u2028" + strings.Repeat("é", 1<<20)))
		}))
		runStore(t, s)
		_, text, _ := strings.Cut(fmt.Sprint(waitForJob(t, s, must(task.Submit(t.Context(), 0)))), "(not retryable): ")
		if !strings.HasPrefix(text, "'\"\\\uFFFD\uFFFD\néé") || !strings.HasSuffix(text, "…") || len(text) > 9000 {
			t.Errorf("got %d bytes: %.20q", len(text), text)
		}
	})
}

func TestRegisterRefuses(t *testing.T) {
	t.Parallel()
	s := openStore(t, newSQLite(t))
	register := func(name string, p bide.Policy) error {
		_, err := durable.Register(s, name, p, returnSuccess)
		return err
	}
	expectError(t, register("task", bide.Policy{Budget: new(bide.Budget)}), "Policy.Budget")
	expectError(t, register("task", bide.Policy{StopRetries: make(chan struct{})}), "Policy.StopRetries")
	expectError(t, register("task", bide.Policy{Timeout: -1}), "Policy.Timeout")
	expectError(t, register("task", bide.Policy{Backoff: backoff.Constant(-1)}), "Policy.Backoff")
	for _, name := range []string{"", "Mail", "a b", "a.b", "a|b", "-a", "a\n", "';--", strings.Repeat("a", 65)} {
		expectError(t, register(name, bide.Policy{}), "bad name")
	}
	type hidden struct{ _, _ string }
	_, err := durable.Register[*hidden](s, "task", bide.Policy{}, nil)
	expectError(t, err, "no exported field")
	must(durable.Register[time.Time](s, "time", bide.Policy{}, nil))
	must(durable.Register[struct{}](s, "nothing", bide.Policy{}, nil))
	expectError(t, s.Run(t.Context()), "no task with a function")

	task := must(durable.Register(s, strings.Repeat("a", 64), bide.Policy{}, returnSuccess))
	expectError(t, register("time", bide.Policy{}), "registered already")
	task.Workers = -1
	expectError(t, s.Run(t.Context()), "Task.Workers")
	task.Workers, s.Grace = 0, -1
	expectError(t, s.Run(t.Context()), "Store.Grace")
	s.Grace, s.Keep = 1<<63-1, -1
	expectError(t, s.Run(t.Context()), "Store.Keep")
	s.Keep = 1<<63 - 1

	runStore(t, s)
	requireNoError(t, waitForJob(t, s, must(task.Submit(t.Context(), 0))))
	expectError(t, register("task", bide.Policy{}), "register before Run")
	expectError(t, s.Run(t.Context()), "running already")
}

// A job's end depends on its Policy and its errors just as that of Do does.
func TestAnyScheduleEndsAsInDo(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		type plan struct {
			policy   bide.Policy
			failures int
		}
		plans := rapid.Custom(func(t *rapid.T) plan {
			mode := rapid.SampledFrom([]backoff.Mode{backoff.ModeConstant, backoff.ModeLinear, backoff.ModeExponential, backoff.ModeFibonacci})
			s := backoff.New(mode.Draw(t, "mode")).Scale(ms).Cap(20 * ms).Seed(rapid.Uint64().Draw(t, "seed")).
				Random(backoff.Random(rapid.IntRange(0, int(backoff.RandomDecorrelated)).Draw(t, "random"))).
				MaxRetries(rapid.IntRange(0, 12).Draw(t, "retries")).MaxElapsed(time.Duration(rapid.IntRange(1, 60).Draw(t, "elapsed")) * ms)
			return plan{bide.Policy{Backoff: s}, rapid.IntRange(0, 15).Draw(t, "failures")}
		})
		s := openStore(t, location)
		expected := map[int64]error{}
		for seed := range 20 {
			p := plans.Example(seed)
			attempt := func(before int) error {
				if before < p.failures {
					return errFlaky
				}
				return nil
			}
			task := must(durable.Register(s, "task-"+string(rune('a'+seed)), p.policy, func(ctx context.Context, _ int) error {
				return attempt(durable.Current(ctx).Attempts)
			}))
			calls := -1
			expected[must(task.Submit(t.Context(), 0))] = bide.Do(t.Context(), p.policy, func(context.Context) error {
				calls++
				return attempt(calls)
			})
		}
		runStore(t, s)
		for id, err := range expected {
			if e, failed := errors.AsType[*bide.Error](err); failed {
				expectGaveUp(t, s, id, e.Reason, e.Attempts)
			} else {
				requireNoError(t, waitForJob(t, s, id))
			}
		}
	})
}

func TestPreviousErrorIsStored(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		var outcomes recorder[bide.Outcome]
		policy := bide.Policy{
			Backoff: parseSchedule("constant 500ms max-attempts=3"), Timeout: 200 * ms,
			OnDone: func(_ context.Context, o bide.Outcome) { outcomes.addValue(o) },
		}
		task := must(durable.Register(s, "task", policy, func(ctx context.Context, n int) error {
			if bide.GetAttemptNumber(ctx) == 1 {
				return errFlaky
			}
			return waitForCancel(ctx, n)
		}))
		runStore(t, s)
		err := waitForJob(t, s, must(task.Submit(t.Context(), 0)))
		expectError(t, err, "attempt timed out; previous error: flaky")
		if o := outcomes.getValues(); len(o) != 1 || o[0].Attempts != 3 || !errors.Is(o[0].Err, bide.ErrTimeout) || !strings.HasSuffix(o[0].Err.Error(), "flaky") {
			t.Errorf("OnDone got %+v", o)
		}
	})
}

func TestHooks(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		log := captureLog(s)
		var events recorder[string]
		policy := bide.Policy{
			Backoff: parseSchedule("constant 1ms"),
			BeforeAttempt: func(ctx context.Context) error {
				events.addValue(fmt.Sprint("before ", bide.GetAttemptNumber(ctx)))
				if job := durable.Current(ctx); job.Key == "refused" && job.Attempts == 1 {
					return errors.New("quota\x00")
				}
				return nil
			},
			OnDone: func(ctx context.Context, o bide.Outcome) {
				events.addValue(fmt.Sprint(durable.Current(ctx).Key, " ", o.Attempts, o.Err == nil))
				panic("in OnDone")
			},
		}
		task := must(durable.Register(s, "task", policy, func(ctx context.Context, _ int) error {
			if bide.GetAttemptNumber(ctx) == 1 {
				return errFlaky
			}
			return nil
		}))
		runStore(t, s)
		requireNoError(t, waitForJob(t, s, must(task.Submit(t.Context(), 0, durable.Key("allowed")))))
		expectError(t, waitForJob(t, s, must(task.Submit(t.Context(), 0, durable.Key("refused")))), "(quota\uFFFD): flaky")
		expected := []string{"before 1", "before 2", "allowed 2 true", "before 1", "before 2", "refused 1 false"}
		if actual := events.getValues(); !slices.Equal(actual, expected) || strings.Count(log.String(), "Policy.OnDone panicked") != 2 {
			t.Errorf("got %q, expected %q, and the log is:\n%s", actual, expected, log)
		}
	})
}

func TestResetAfter(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		policy := bide.Policy{Backoff: parseSchedule("immediate max-attempts=2"), ResetAfter: 2 * time.Second}
		policy.BeforeAttempt = func(ctx context.Context) error {
			if bide.GetAttemptNumber(ctx) == 3 {
				time.Sleep(policy.ResetAfter) // not part of the attempt
			}
			return nil
		}
		task := must(durable.Register(s, "task", policy, func(ctx context.Context, _ int) error {
			if bide.GetAttemptNumber(ctx) == 2 {
				time.Sleep(policy.ResetAfter)
			}
			return errFlaky
		}))
		runStore(t, s)
		expectGaveUp(t, s, must(task.Submit(t.Context(), 0)), backoff.ErrMaxAttempts, 3)
	})
}

func TestThrottleDelaysOtherJobs(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		var calls recorder[time.Time]
		policy := bide.Policy{Backoff: parseSchedule("immediate max-attempts=1"), Throttle: new(bide.Throttle)}
		task := must(durable.Register(s, "task", policy, func(context.Context, int) error {
			if calls.addValue(time.Now()) == 1 {
				return bide.MarkThrottled(bide.RetryAfter(errFlaky, 3*time.Second))
			}
			return nil
		}))
		runStore(t, s)
		expectGaveUp(t, s, must(task.Submit(t.Context(), 0)), backoff.ErrMaxAttempts, 1)
		requireNoError(t, waitForJob(t, s, must(task.Submit(t.Context(), 0))))
		if at := calls.getValues(); at[1].Sub(at[0]) < 3*time.Second {
			t.Errorf("the second job started %v after the first was told to wait 3s", at[1].Sub(at[0]))
		}
	})
}

func TestNotBefore(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		ctx, s := t.Context(), openStore(t, location)
		task := must(durable.Register(s, "task", bide.Policy{TotalTimeout: 4 * time.Second}, func(_ context.Context, start time.Time) error {
			if early := time.Until(start); early > 0 {
				return bide.Permanent(fmt.Errorf("%v early", early))
			}
			return nil
		}))
		runStore(t, s)
		var ids []int64
		for _, delay := range []time.Duration{-time.Hour, 50 * ms, time.Second, 6 * time.Second} {
			start := time.Now().Add(delay).In(time.FixedZone("", -7*3600))
			ids = append(ids, must(task.Submit(ctx, start, durable.NotBefore(start))))
		}
		tomorrow := time.Now().AddDate(0, 0, 1)
		delayed := must(task.Submit(ctx, tomorrow, durable.NotBefore(tomorrow), durable.Key("k")))
		for _, id := range append(ids, must(task.Submit(ctx, time.Time{}, durable.NotBefore(time.Time{})))) {
			requireNoError(t, waitForJob(t, s, id))
		}
		if job := must(s.Job(ctx, delayed)); job.State != durable.Waiting || !job.Due.Equal(tomorrow) || job.Attempts != 0 || job.Err != nil {
			t.Errorf("the delayed job is %+v", job)
		}
		if id := must(task.Submit(ctx, tomorrow, durable.Key("k"))); id != delayed {
			t.Error("the delayed job does not hold its key")
		}
		_, err := task.Submit(ctx, tomorrow, durable.NotBefore(time.Unix(tomorrow.UnixMilli(), 0)))
		expectError(t, err, "more than 100 years ahead")
	})
}
