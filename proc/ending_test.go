//go:build unix

package proc_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/proc"
)

// cancelWhenReady runs cmd, and cancels it once it has written n lines to "ready".
func cancelWhenReady(t *testing.T, cmd *proc.Cmd, n int) error {
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		waitUntil(t, "the program get ready", func() bool { return strings.Count(readFile(cmd, "ready"), "\n") >= n })
	}()
	return cmd.Run(ctx, allowAttempts(3))
}

func TestWholeTreeEnds(t *testing.T) {
	requireLinux(t)
	const term, kill = syscall.SIGTERM, syscall.SIGKILL
	for name, c := range map[string]struct {
		script string
		killed bool
	}{
		"grandchild":                {`sh -c 'sleep 30 & echo >ready; wait' & wait`, false},
		"setsid":                    {`setsid sh -c 'echo >ready; sleep 30' & wait`, false},
		"no environment":            {`env -i sh -c 'echo >ready; sleep 30' & wait`, false},
		"double fork and setsid":    {`(setsid sleep 30 &); echo >ready; sleep 30`, false},
		"stopped":                   {`sleep 30 & kill -STOP $!; echo >ready; wait`, false},
		"a name with parentheses":   {`cp "$(command -v sh)" './a) Z 1 (b'; './a) Z 1 (b' -c 'echo >ready; sleep 30; :' & wait`, false},
		"keeps spawning":            {`i=0; while [ $i -lt 500 ]; do (sleep 30 &); i=$((i+1)); [ $i = 20 ] && echo >ready; done; sleep 30`, false},
		"300 children":              {`i=0; while [ $i -lt 300 ]; do sleep 30 & i=$((i+1)); done; echo >ready; wait`, false},
		"program ignores TERM":      {`trap '' TERM; echo >ready; sleep 30`, true},
		"grandchild ignores TERM":   {`(trap '' TERM; echo >ready; exec env -i sleep 30) & wait`, true},
		"spawns in answer to TERM":  {`trap '(setsid sleep 30 &); exit' TERM; sleep 30 & echo >ready; wait`, true},
		"spawns and ignores it too": {`trap '' TERM; i=0; while [ $i -lt 500 ]; do (sleep 30 &); i=$((i+1)); echo >ready; sleep 0.01; done`, true},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := newScript(t, "exec 9>liveness; "+c.script)
			isRunning := createLivenessFIFO(t, cmd)
			var sent []syscall.Signal
			cmd.OnSignal = func(sig syscall.Signal) { sent = append(sent, sig) }
			expected := []syscall.Signal{term}
			if cmd.KillAfter = 20 * time.Second; c.killed {
				cmd.KillAfter, expected = 100*time.Millisecond, append(expected, kill)
			}
			if err := cancelWhenReady(t, cmd, 1); !errors.Is(err, context.Canceled) {
				t.Error("got", err)
			}
			if isRunning() || !slices.Equal(sent, expected) {
				t.Errorf("sent %v, expected %v; some process is left: %v", sent, expected, isRunning())
			}
		})
	}
}

func TestNoRetryBeforeTheTreeIsGone(t *testing.T) {
	cmd, p := newScript(t, `exec 9>liveness; (trap '' TERM; sleep 30) & wait`), allowAttempts(3)
	isRunning := createLivenessFIFO(t, cmd)
	cmd.KillAfter, p.Timeout = 100*time.Millisecond, 100*time.Millisecond
	cmd.OnAttempt = func(n int) {
		if isRunning() {
			t.Errorf("attempt %d began beside the one before", n)
		}
	}
	expectStatus(t, cmd.Run(t.Context(), p), 124, 3)
}

func TestFailedAttemptsDescendantsEndBeforeThePause(t *testing.T) {
	requireLinux(t)
	for name, daemon := range map[string]string{"obeys TERM": "", "ignores TERM": `trap "" TERM; `} {
		t.Run(name, func(t *testing.T) {
			cmd, p := newScript(t, `exec 9>liveness; mkfifo $BIDE_ATTEMPT; (setsid sh -c '`+daemon+`echo >$BIDE_ATTEMPT; exec cat gate' &); read x <$BIDE_ATTEMPT; exit 3`), allowAttempts(3)
			isRunning, release := createLivenessFIFO(t, cmd), createGateFIFO(t, cmd)
			cmd.KillAfter = 100 * time.Millisecond
			p.OnRetry = func(_ context.Context, retry bide.Retry) {
				if isRunning() {
					t.Errorf("a descendant of attempt %d is running during the pause", retry.Attempt)
				}
			}
			if expectStatus(t, cmd.Run(t.Context(), p), 3, 3); !isRunning() {
				t.Error("the last attempt's descendant was ended")
			}
			release()
		})
	}
}

func TestDescendantBlocksTheRetryIfKillIsDisabled(t *testing.T) {
	requireLinux(t)
	cmd, p := newScript(t, `trap '' TERM; cat gate & exit 3`), allowAttempts(3)
	defer createGateFIFO(t, cmd)()
	cmd.KillAfter, p.TotalTimeout = proc.Never, time.Second
	expectStatus(t, cmd.Run(t.Context(), p), 3, 1)
}

func TestCleaningUpIsNotSignalled(t *testing.T) {
	cmd := newScript(t, `trap 'sleep 0.2 && echo clean; exit 0' INT; echo work; echo >ready; while :; do sleep 1; done`)
	var out strings.Builder
	cmd.Signal, cmd.KillAfter, cmd.Stdout = os.Interrupt, 20*time.Second, &out
	if isSignalIgnored(t, "INT") {
		t.Skip("INT is ignored here")
	}
	// The work was cut short, so this exit 0 is no success.
	if exit, ok := errors.AsType[*proc.ExitError](cancelWhenReady(t, cmd, 1)); !ok || exit.Status != 0 || exit.Cause == nil {
		t.Errorf("got %#v", exit)
	}
	expectText(t, "output", out.String(), "work\nclean\n")
}

func isSignalIgnored(t *testing.T, name string) bool {
	return newScript(t, "kill -"+name+" $$").Once(t.Context()) == nil
}

func TestProgramOnly(t *testing.T) {
	cmd := newScript(t, `exec 9>liveness; cat gate & echo >ready; wait`)
	isRunning, release := createLivenessFIFO(t, cmd), createGateFIFO(t, cmd)
	cmd.ProgramOnly = true
	if err := cancelWhenReady(t, cmd, 1); err == nil || !isRunning() {
		t.Errorf("got %v; the grandchild lives: %v", err, isRunning())
	}
	release()
}

// createGateFIFO puts a FIFO named "gate" in cmd's directory, on which a line comes at release.
func createGateFIFO(t *testing.T, cmd *proc.Cmd) (release func()) {
	path := filepath.Join(cmd.Dir, "gate")
	panicOnError(syscall.Mkfifo(path, 0o600))
	return func() {
		waitUntil(t, "a reader at the gate", func() bool {
			f, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK, 0)
			if err == nil {
				must(f.WriteString("\n"))
				f.Close()
			}
			return err == nil
		})
	}
}

// What attempt 1 leaves must survive its exit, the timeout of attempt 2, and
// writing to the output that was dropped.
func TestLeftoversAreLeftAlone(t *testing.T) {
	cmd := newScript(t, `if [ $BIDE_ATTEMPT = 1 ]; then (read x <gate; echo late && echo alive >log) & exit 1; fi; echo >ready; sleep 30`)
	release := createGateFIFO(t, cmd)
	var out strings.Builder
	cmd.Stdout, cmd.KeepDescendants = &out, true
	expectStatus(t, cancelWhenReady(t, cmd, 1), 143, 2)
	release()
	waitUntil(t, "the leftover write", func() bool { return readFile(cmd, "log") == "alive\n" })
	expectText(t, "output", out.String(), "")
}

func TestLeftoverKeepsItsOutput(t *testing.T) {
	cmd := newScript(t, `(read x <gate; echo late) & echo early`)
	release := createGateFIFO(t, cmd)
	out := must(os.Create(filepath.Join(cmd.Dir, "out")))
	cmd.Stdout = out
	expectStatus(t, cmd.Run(t.Context(), allowAttempts(2)), 0, 1)
	out.Close()
	release()
	waitUntil(t, "both lines", func() bool { return readFile(cmd, "out") == "early\nlate\n" })
}

func TestContinuouslyWritingLeftoverDoesNotBlock(t *testing.T) {
	cmd := newScript(t, `yes & echo $! >pid`)
	cmd.Stdout = &delayedWriter{}
	expectStatus(t, cmd.Run(t.Context(), allowAttempts(1)), 0, 1)
	panicOnError(exec.Command("sh", "-c", "kill "+readFile(cmd, "pid")).Run())
}

func TestRunsTouchOnlyTheirOwn(t *testing.T) {
	requireLinux(t)
	const script = `exec 9>liveness; (setsid sleep 30 &); echo >ready; sleep 30`
	cancelled, other := newScript(t, script), newScript(t, script)
	isCancelledRunning, isOtherRunning := createLivenessFIFO(t, cancelled), createLivenessFIFO(t, other)
	cancelledCtx, cancelFirst := context.WithCancel(t.Context())
	otherCtx, cancelOther := context.WithCancel(t.Context())
	var cancelledRun, otherRun sync.WaitGroup

	// The others are newer than the cancelled run, as its descendants are.
	cancelledRun.Go(func() { expectStatus(t, cancelled.Run(cancelledCtx, allowAttempts(1)), 143, 1) })
	waitUntil(t, "the cancelled run", func() bool { return readFile(cancelled, "ready") != "" })
	otherRun.Go(func() { expectStatus(t, other.Run(otherCtx, allowAttempts(1)), 143, 1) })
	waitUntil(t, "the other run", func() bool { return readFile(other, "ready") != "" })
	hosts := exec.Command("cat")
	stdinPipe := must(hosts.StdinPipe())
	panicOnError(hosts.Start())

	cancelFirst()
	cancelledRun.Wait()
	if isCancelledRunning() || !isOtherRunning() {
		t.Errorf("the cancelled run lives: %v; the other run lives: %v", isCancelledRunning(), isOtherRunning())
	}
	cancelOther()
	otherRun.Wait()
	stdinPipe.Close()
	if err := hosts.Wait(); err != nil {
		t.Error("the host's own child:", err)
	}
}

// The environment of a process cannot be read while it execs.
func TestOrphanIsFoundDuringAnExec(t *testing.T) {
	requireLinux(t)
	for range 30 {
		cmd := newScript(t, `exec 9>liveness; (setsid sh -c "$0" "$0" 2000 &); echo >ready; sleep 30`)
		cmd.Args = append(cmd.Args, `[ $1 = 0 ] || exec sh -c "$0" "$0" $(($1 - 1))`)
		isRunning := createLivenessFIFO(t, cmd)
		if err := cancelWhenReady(t, cmd, 1); err == nil || isRunning() {
			t.Fatalf("got %v; the orphan lives: %v", err, isRunning())
		}
	}
}
