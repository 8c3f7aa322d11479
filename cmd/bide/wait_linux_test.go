package main

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/bide/bide"
	"github.com/bide/bide/cmd/bide/internal/ui"
	"github.com/bide/bide/internal/testserver"
	"github.com/bide/bide/probe"
)

func TestWaitForAThousandWithFewFiles(t *testing.T) {
	addr := testserver.Listen(t, "tcp", "127.0.0.1:0", testserver.Silent)
	for _, limit := range []string{"1024", "64"} {
		script := "ulimit -n " + limit + ` && exec bide wait -b 'immediate max-attempts=1' "$@"`
		out := assertWait(t, exec.Command("sh", append([]string{"-c", script, "sh"}, slices.Repeat([]string{addr}, 1000)...)...), 0, "")
		if n := strings.Count(out, "is ready"); n != 1000 {
			t.Errorf("%d targets were ready", n)
		}
	}
}

func TestWaitEndsByASignal(t *testing.T) {
	t.Parallel()
	for _, isInit := range []bool{false, true} {
		cmd := newWaitCommand(t, "file://absent")
		expected := "signal: terminated"
		if isInit {
			cmd.SysProcAttr, expected = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}, "exit status 143"
			if try := (&exec.Cmd{Path: "/bin/true", SysProcAttr: cmd.SysProcAttr}); try.Run() != nil {
				if os.Getenv("CI") != "" {
					t.Fatal("cannot create a PID namespace")
				}
				t.Skip("cannot create a PID namespace")
			}
		}
		startWait(t, cmd)
		_ = cmd.Process.Signal(syscall.SIGTERM)
		if err := cmd.Wait(); err == nil || err.Error() != expected {
			t.Errorf("got %v, expected %s", err, expected)
		}
	}
}

func TestWaitOnATerminal(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "a-file-with-a-long-name")
	cmd := newWaitCommand(t, "file://"+path, "file://wait_test.go", "--", "echo", "ran")
	cmd.Env = append(cmd.Env, "TERM=xterm", "NO_COLOR=1")
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: 40, Rows: 10})
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	live := regexp.MustCompile(`bide: waiting for 1 of 2, \w+ left\r+\n(. /.*…  no such file)\r`)
	var screen string
	for r := bufio.NewReader(terminal); err == nil; {
		var part string
		part, err = r.ReadString('\r')
		if screen += part; live.MatchString(screen) {
			_ = os.WriteFile(path, nil, 0o600)
		}
	}
	m := live.FindStringSubmatch(screen)
	if err := cmd.Wait(); err != nil || m == nil || ui.GetWidth(m[1]) >= 40 || !strings.HasSuffix(screen, "\x1b[Jran\r\n") {
		t.Errorf("%v, with %q", err, screen)
	}
}

func TestWaitLeavesNoCommandRunning(t *testing.T) {
	t.Parallel()
	const hang = `trap "" TERM; setsid sleep 1000 & echo $$ $! >pids.tmp; mv pids.tmp pids; sleep 1000`
	for name, c := range map[string]struct {
		script, attemptTimeout string
		signal                 os.Signal
		expectedExit           string
	}{
		"timeout": {hang, "3", nil, "exit status 124"},
		"signal":  {hang, "0", syscall.SIGTERM, "signal: terminated"},
		"failure": {`sleep 1000 & echo $! >pids; exit 1`, "0", nil, "exit status 124"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := newWaitCommand(t, "-b", "immediate max-attempts=1", "--attempt-timeout", c.attemptTimeout, "--cmd", c.script)
			cmd.Dir = t.TempDir()
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			pidFile := filepath.Join(cmd.Dir, "pids")
			if c.signal != nil {
				if err := probe.Wait(t.Context(), bide.Policy{}, probe.File(pidFile)); err != nil {
					t.Fatal(err)
				}
				_ = cmd.Process.Signal(c.signal)
			}
			if err := cmd.Wait(); err == nil || err.Error() != c.expectedExit {
				t.Errorf("got %v, expected %s", err, c.expectedExit)
			}
			pids, err := os.ReadFile(pidFile)
			if err != nil {
				t.Fatal(err)
			}
			for pid := range strings.FieldsSeq(string(pids)) {
				if commandLine, _ := os.ReadFile("/proc/" + pid + "/cmdline"); len(commandLine) > 0 { // a zombie has none
					t.Errorf("process %s is still running: %q", pid, commandLine)
				}
			}
		})
	}
}
