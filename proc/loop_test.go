//go:build unix

package proc_test

import (
	"context"
	"errors"
	"os"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/proc"
)

func TestPolling(t *testing.T) {
	for name, c := range map[string]struct {
		script, until, while, stop string
		status, attemptCount       int
		output                     string
	}{
		"until":                 {script: "echo $BIDE_ATTEMPT", until: "2", output: "2\n"},
		"until, last attempt":   {script: "echo $BIDE_ATTEMPT", until: "3", output: "3\n"},
		"until, standard error": {script: "echo $BIDE_ATTEMPT >&2", until: "2"},
		"while":                 {script: "echo $BIDE_ATTEMPT", while: "1", output: "2\n"},
		"both":                  {script: "echo $BIDE_ATTEMPT", until: "[23]", while: "2", output: "3\n"},
		"never matches":         {script: "echo $BIDE_ATTEMPT", until: "4", status: 1, attemptCount: 3, output: "3\n"},
		"a match needs exit 0":  {script: "echo ok; exit 75", until: "ok", status: 75, attemptCount: 3, output: "ok\n"},
		"stop pattern":          {script: "echo $BIDE_ATTEMPT", until: "3", stop: "2", status: 1, attemptCount: 2, output: "2\n"},
	} {
		t.Run(name, func(t *testing.T) {
			compile := func(expr string) *regexp.Regexp {
				if expr == "" {
					return nil
				}
				return regexp.MustCompile(expr)
			}
			cmd := newScript(t, c.script)
			cmd.UntilOutput, cmd.WhileOutput = compile(c.until), compile(c.while)
			// Neither list of statuses applies to an attempt that exited with 0.
			cmd.RetryOn.Statuses, cmd.StopOn = []int{75}, proc.Rule{Statuses: []int{1}, Output: compile(c.stop)}
			out, err := cmd.Output(t.Context(), allowAttempts(3))
			expectStatus(t, err, c.status, c.attemptCount)
			expectText(t, "output", string(out), c.output)
			if errors.Is(err, bide.ErrNotReady) != (c.status == 1) {
				t.Error("wrong match of ErrNotReady:", err)
			}
		})
	}
}

func TestPollingKeepsTheLastCompleteOutput(t *testing.T) {
	t.Parallel()
	cmd := newScript(t, `echo pending $BIDE_ATTEMPT; [ $BIDE_ATTEMPT -lt 3 ] || sleep 30`)
	var failedOutput strings.Builder
	cmd.UntilOutput, cmd.FailedOutput = regexp.MustCompile("running"), &failedOutput
	out, err := cmd.Output(t.Context(), bide.Policy{Backoff: backoff.Immediate(), TotalTimeout: 3 * time.Second})
	expectStatus(t, err, 1, 3)
	expectText(t, "output", string(out), "pending 2\n")
	expectText(t, "failed output", failedOutput.String(), "pending 1\npending 2\npending 3\n")
}

func TestInterruptedLastChanceKeepsThePreviousStatus(t *testing.T) {
	t.Parallel()
	cmd := newScript(t, `[ $BIDE_ATTEMPT = 2 ] && sleep 30; exit 7`)
	_, err := cmd.Output(t.Context(), bide.Policy{Backoff: backoff.Constant(time.Hour), TotalTimeout: 4 * time.Second, LastChance: time.Second})
	expectStatus(t, err, 7, 2)
}

func TestFailedOutput(t *testing.T) {
	cmd := newScript(t, `echo $BIDE_ATTEMPT; exit $BIDE_ATTEMPT`)
	var failedOutput strings.Builder
	cmd.FailedOutput, cmd.StopOn.Statuses = &failedOutput, []int{3}
	out, err := cmd.Output(t.Context(), allowAttempts(5))
	expectStatus(t, err, 3, 3)
	expectText(t, "output", string(out), "3\n")
	expectText(t, "failed output", failedOutput.String(), "1\n2\n")
}

func TestBeforeRetry(t *testing.T) {
	cmd := newScript(t, `cat; exit $((BIDE_ATTEMPT + 10))`)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader("input"), &stderr
	cmd.BeforeRetry = proc.ShellCommand(`cat; echo $BIDE_ATTEMPT $BIDE_STATUS; echo >>log; [ $BIDE_ATTEMPT != 3 ]`).Args

	out, err := cmd.Output(t.Context(), allowAttempts(2))
	expectStatus(t, err, 12, 2)
	expectText(t, "all output", string(out)+stderr.String(), "input1 11\n")

	cmd.Stdin = strings.NewReader("input")
	out, err = cmd.Output(t.Context(), allowAttempts(5))
	expectStatus(t, err, 13, 3)
	expectText(t, "output, and runs in Dir", string(out)+readFile(cmd, "log"), "input\n\n\n\n")
	if !strings.Contains(err.Error(), "the before-retry command failed: exit status 1") {
		t.Error("got", err)
	}
}

func TestTotalTimeoutEndsBeforeRetry(t *testing.T) {
	t.Parallel()
	cmd := newScript(t, "exit 3")
	isRunning := createLivenessFIFO(t, cmd)
	cmd.BeforeRetry = proc.ShellCommand("exec 9>liveness; sleep 30").Args
	err := cmd.Run(t.Context(), bide.Policy{Backoff: backoff.Immediate(), TotalTimeout: 2 * time.Second})
	if expectStatus(t, err, 3, 1); !errors.Is(err, bide.ErrTotalTimeout) || isRunning() {
		t.Errorf("got %v; the command is running: %v", err, isRunning())
	}
}

func TestRestart(t *testing.T) {
	input := newInputStream("a\nb\nc\n", false)
	defer input.Close()
	cmd := newScript(t, `read line; echo $BIDE_ATTEMPT$line; [ $BIDE_ATTEMPT != 7 ]`)
	cmd.Restart, cmd.Stdin, cmd.StopOn.Statuses = true, input, []int{1}
	t.Setenv("TMPDIR", "/no/such/directory") // any spool file would end the restarts
	out, err := cmd.Output(t.Context(), bide.Policy{Backoff: backoff.Immediate()})
	expectStatus(t, err, 1, 7)
	expectText(t, "output", string(out), "1a\n2b\n3c\n4\n5\n6\n7\n")

	if err = cmd.Run(t.Context(), allowAttempts(2)); err == nil {
		t.Error("Run returned nil under Restart")
	}
	expectStatus(t, err, 0, 2)
}

func TestRestartRetainsNothing(t *testing.T) {
	type usage struct{ heapObjects, descriptors, goroutines int }
	var samples []usage
	cmd := proc.Command("echo")
	cmd.Restart, cmd.Stdout, cmd.StopOn.Output = true, &delayedWriter{}, regexp.MustCompile("never")
	cmd.OnAttempt = func(n int) {
		if n == 20 || n == 220 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.GC()
			runtime.ReadMemStats(&stats)
			samples = append(samples, usage{int(stats.HeapObjects), len(must(os.ReadDir("/dev/fd"))), runtime.NumGoroutine()})
		}
	}
	expectStatus(t, cmd.Run(t.Context(), allowAttempts(220)), 0, 220)
	if first, last := samples[0], samples[1]; last.heapObjects-first.heapObjects >= 200 || last.descriptors > first.descriptors || last.goroutines > first.goroutines+5 {
		t.Errorf("usage grew from %+v to %+v over 200 restarts", first, last)
	}
}

func TestStopRetriesDeliversTheHeldOutput(t *testing.T) {
	stop := make(chan struct{})
	p := bide.Policy{Backoff: backoff.Constant(time.Hour), StopRetries: stop, OnRetry: func(context.Context, bide.Retry) { close(stop) }}
	out, err := newScript(t, "echo held; exit 3").Output(t.Context(), p)
	if expectStatus(t, err, 3, 1); string(out) != "held\n" || !errors.Is(err, bide.ErrRetriesStopped) {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestOnDoneSeesTheReturnedError(t *testing.T) {
	requireLinux(t)
	full := must(os.OpenFile("/dev/full", os.O_WRONLY, 0))
	defer full.Close()
	undelivered := newScript(t, "echo x")
	undelivered.Stdout = full
	for cmd, expected := range map[*proc.Cmd]error{undelivered: syscall.ENOSPC, {Args: []string{"true"}, Dir: "/no/such/directory"}: os.ErrNotExist} {
		var outcomes []bide.Outcome
		err := cmd.Run(t.Context(), bide.Policy{OnDone: func(_ context.Context, o bide.Outcome) { outcomes = append(outcomes, o) }})
		if len(outcomes) != 1 || !errors.Is(outcomes[0].Err, err) || !errors.Is(err, expected) {
			t.Errorf("got %v and the outcomes %v, expected %v", err, outcomes, expected)
		}
	}
}

func TestEndDescendants(t *testing.T) {
	cmd := newScript(t, "exec 9>liveness; sleep 30 &")
	isRunning := createLivenessFIFO(t, cmd)
	cmd.EndDescendants = true
	if err := cmd.Once(t.Context()); err != nil || isRunning() {
		t.Errorf("Once returned %v; the descendant is running: %v", err, isRunning())
	}
	if err := cmd.Run(t.Context(), allowAttempts(2)); err != nil || isRunning() {
		t.Errorf("Run returned %v; the descendant is running: %v", err, isRunning())
	}
}
