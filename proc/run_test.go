//go:build unix

package proc_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/proc"
)

func TestGivingUp(t *testing.T) {
	cmd := newScript(t, `echo $BIDE_ATTEMPT >>log; exit $((BIDE_ATTEMPT + 10))`)
	err := cmd.Run(t.Context(), bide.Policy{Backoff: backoff.Immediate()})
	expectStatus(t, err, 15, 5)
	expectText(t, "attempts", readFile(cmd, "log"), "1\n2\n3\n4\n5\n")
	if exit, ok := errors.AsType[*proc.ExitError](err); !ok || exit.Status != 15 || !errors.Is(err, backoff.ErrMaxAttempts) {
		t.Errorf("got %#v", err)
	}
}

func TestDeathBySignalIsRetried(t *testing.T) {
	err := newScript(t, `kill -USR1 $$`).Run(t.Context(), allowAttempts(2))
	expectStatus(t, err, 128+int(syscall.SIGUSR1), 2)
}

func TestArgumentsAndEnvironment(t *testing.T) {
	cmd := newScript(t, `printf '%s|' "$@" "$A" "$BIDE_ATTEMPT" "$HOME"; ls`)
	cmd.Args = append(cmd.Args, "sh", "$HOME", "a b;", "", "*")
	cmd.Env = []string{"A=1", "BIDE_ATTEMPT=7", "A=2"}
	panicOnError(os.WriteFile(filepath.Join(cmd.Dir, "here"), nil, 0o600))
	expectText(t, "output", string(must(cmd.Output(t.Context(), allowAttempts(1)))), "$HOME|a b;||*|2|1||here\n")
}

func TestStarting(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"plain": `echo "ran $1"`, "foreign": "\x7fELF\x00\x00\necho ran", "crlf": "#!/bin/sh\r\necho ran\r\n", "closed": "",
	} {
		panicOnError(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700))
	}
	panicOnError(os.Chmod(filepath.Join(dir, "closed"), 0o600))
	t.Setenv("PATH", "/no/such/directory:"+dir)
	for program, status := range map[string]int{
		"plain": 0, dir + "/plain": 0, "./plain": 0,
		"absent": 127, "./absent": 127, "": 127, "crlf": 127,
		"closed": 126, "./closed": 126, "foreign": 126, dir: 126,
	} {
		cmd := proc.Command(program, "secret")
		cmd.Dir = dir
		out, err := cmd.Output(t.Context(), allowAttempts(3))
		expectStatus(t, err, status, 1)
		if status == 0 {
			expectText(t, program, string(out), "ran secret\n")
		} else if strings.Contains(err.Error(), "secret") || program == "absent" && !errors.Is(err, exec.ErrNotFound) {
			t.Errorf("%s: %v", program, err)
		}
	}
}

func TestInvalidCmdRunsNothing(t *testing.T) {
	for field, invalidate := range map[string]func(*proc.Cmd, *bide.Policy){
		"Args":        func(c *proc.Cmd, _ *bide.Policy) { c.Args = nil },
		"Dir":         func(c *proc.Cmd, _ *bide.Policy) { c.Dir += "/absent" },
		"IdleTimeout": func(c *proc.Cmd, _ *bide.Policy) { c.IdleTimeout = -1 },
		"KillAfter":   func(c *proc.Cmd, _ *bide.Policy) { c.KillAfter = -1 },
		"HoldLimit":   func(c *proc.Cmd, _ *bide.Policy) { c.HoldLimit = -1 },
		"BeforeRetry": func(c *proc.Cmd, _ *bide.Policy) { c.BeforeRetry = []string{} },
		"Restart":     func(c *proc.Cmd, _ *bide.Policy) { c.Restart, c.UntilOutput = true, regexp.MustCompile("x") },
		"line break":  func(c *proc.Cmd, _ *bide.Policy) { c.StopOn.Output = regexp.MustCompile("a\nb") },
		"Abandon":     func(_ *proc.Cmd, p *bide.Policy) { p.Abandon = true },
		"Timeout":     func(_ *proc.Cmd, p *bide.Policy) { p.Timeout = -1 },
	} {
		cmd, p := newScript(t, "echo ran"), allowAttempts(2)
		invalidate(cmd, &p)
		if out, err := cmd.Output(t.Context(), p); proc.Status(err) != 125 || !strings.Contains(err.Error(), field) || len(out) > 0 {
			t.Errorf("%s: got %q, %v", field, out, err)
		}
	}
}

func TestEndedContextRunsNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	cmd := newScript(t, "true")
	cmd.OnAttempt = func(int) { t.Error("an attempt was made") }
	for _, err := range []error{cmd.Run(ctx, allowAttempts(2)), cmd.Once(ctx)} {
		if !errors.Is(err, context.Canceled) {
			t.Error("got", err)
		}
	}
}

func TestRules(t *testing.T) {
	statuses := func(list ...int) proc.Rule { return proc.Rule{Statuses: list} }
	output := func(expr string) proc.Rule { return proc.Rule{Output: regexp.MustCompile(expr)} }
	for name, c := range map[string]struct {
		script           string
		retry, stop      proc.Rule
		status, attempts int
	}{
		"listed":                {"exit 75", statuses(1, 75), proc.Rule{}, 75, 3},
		"not listed":            {"exit 2", statuses(1, 75), proc.Rule{}, 2, 1},
		"stop wins":             {"echo busy; exit 2", output("busy"), statuses(2), 2, 1},
		"either is enough":      {"echo busy; exit 2", proc.Rule{Statuses: []int{1}, Output: regexp.MustCompile("busy")}, proc.Rule{}, 2, 3},
		"standard error":        {"printf 'denied\r\n' >&2; exit 1", proc.Rule{}, output("^denied$"), 1, 1},
		"streams are not mixed": {"printf den; printf ied >&2; exit 1", proc.Rule{}, output("denied"), 1, 3},
		"no final line break":   {"printf busy; exit 1", output("busy$"), proc.Rule{}, 1, 3},
		"each attempt afresh":   {"[ $BIDE_ATTEMPT = 1 ] && echo busy; exit 1", output("busy"), proc.Rule{}, 1, 2},
		"success is success":    {"echo denied", output("denied"), output("denied"), 0, 1},
		"signal":                {"kill -KILL $$", proc.Rule{}, statuses(137), 137, 1},
	} {
		for _, stream := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				cmd := newScript(t, c.script)
				cmd.RetryOn, cmd.StopOn, cmd.Stream, cmd.Stdout = c.retry, c.stop, stream, new(strings.Builder)
				expectStatus(t, cmd.Run(t.Context(), allowAttempts(3)), c.status, c.attempts)
			})
		}
	}
}

func TestTimeouts(t *testing.T) {
	const short = 50 * time.Millisecond
	cmd, p := newScript(t, "sleep 30"), allowAttempts(2)
	p.Timeout = short
	err := cmd.Run(t.Context(), p)
	if expectStatus(t, err, 124, 2); !errors.Is(err, bide.ErrTimeout) {
		t.Error("got", err)
	}

	cmd.StopOn.Statuses = []int{124}
	expectStatus(t, cmd.Run(t.Context(), p), 124, 1)

	err = newScript(t, "sleep 30").Run(t.Context(), bide.Policy{TotalTimeout: short})
	if expectStatus(t, err, 124, 1); !errors.Is(err, bide.ErrTotalTimeout) {
		t.Error("got", err)
	}

	// The pause would pass the deadline, but the attempt did not time out.
	expectStatus(t, newScript(t, "exit 3").Run(t.Context(), bide.Policy{Backoff: backoff.Constant(time.Hour), TotalTimeout: time.Minute}), 3, 1)
}

func TestIdleTimeout(t *testing.T) {
	t.Run("silence", func(t *testing.T) {
		cmd := newScript(t, "sleep 30")
		cmd.IdleTimeout = 50 * time.Millisecond
		err := cmd.Run(t.Context(), allowAttempts(2))
		if expectStatus(t, err, 124, 2); !errors.Is(err, proc.ErrIdleTimeout) {
			t.Error("got", err)
		}
	})
	t.Run("from the Policy, and under Once", func(t *testing.T) {
		cmd, p := newScript(t, "sleep 30"), allowAttempts(1)
		cmd.IdleTimeout, p.IdleTimeout = time.Hour, 50*time.Millisecond
		policyErr := cmd.Run(t.Context(), p)
		cmd.IdleTimeout = p.IdleTimeout
		for _, err := range []error{policyErr, cmd.Once(t.Context())} {
			if proc.Status(err) != 124 || !errors.Is(err, bide.ErrIdleTimeout) || !os.IsTimeout(err) ||
				!strings.HasSuffix(err.Error(), "idle timeout: no output for 50ms") {
				t.Error("got", err)
			}
		}
	})
	t.Run("either stream counts", func(t *testing.T) {
		t.Parallel()
		cmd := newScript(t, "for fd in 1 2; do for i in 1 2 3 4 5 6 7 8 9 10 11 12; do echo >&$fd; sleep 0.1; done; done")
		cmd.IdleTimeout = time.Second
		expectStatus(t, cmd.Run(t.Context(), allowAttempts(1)), 0, 1)
	})
	t.Run("a slow reader does not", func(t *testing.T) {
		t.Parallel()
		cmd := newScript(t, "head -c 300000 /dev/zero")
		cmd.IdleTimeout, cmd.Stdout = time.Second, &delayedWriter{1500 * time.Millisecond}
		expectStatus(t, cmd.Run(t.Context(), allowAttempts(1)), 0, 1)
	})
}

type delayedWriter struct{ delay time.Duration }

func (w *delayedWriter) Write(p []byte) (int, error) {
	time.Sleep(w.delay)
	w.delay = 0
	return len(p), nil
}
