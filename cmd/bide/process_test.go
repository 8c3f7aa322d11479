//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A job is a shell command line that runs in a directory and a session of its own.
// Its descriptor 3 is a pipe that all descendants inherit.
type job struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr syncBuffer
	livenessPipe   *os.File
	exited         chan struct{}
}

func newJob(t *testing.T, line string) *job {
	j := &job{Cmd: exec.Command("/bin/sh", "-c", line), t: t, exited: make(chan struct{})}
	j.Dir, j.Stdout, j.Stderr, j.WaitDelay = t.TempDir(), &j.stdout, &j.stderr, time.Second
	j.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return j
}

func startJob(t *testing.T, line string) *job { return newJob(t, line).start() }

func (j *job) start() *job {
	r, w, err := os.Pipe()
	j.requireNoError(err)
	defer w.Close()
	j.livenessPipe, j.ExtraFiles = r, []*os.File{w}
	j.requireNoError(j.Start())
	go func() {
		defer close(j.exited)
		_ = j.Wait() // see waitForExit
	}()
	j.t.Cleanup(func() {
		if j.hasProcesses() { // or its number might be another session's by now
			j.killSession()
		}
		<-j.exited
		r.Close()
	})
	return j
}

// killSession reaches the groups that "bide timeout" makes, too.
func (j *job) killSession() {
	paths, _ := filepath.Glob("/proc/[0-9]*")
	for _, path := range paths {
		pid, _ := strconv.Atoi(filepath.Base(path))
		if session, err := unix.Getsid(pid); err == nil && session == j.Process.Pid {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}

func (j *job) requireNoError(err error) {
	j.t.Helper()
	if err != nil {
		j.t.Fatal(err)
	}
}

// writeScript writes the file "script" into the job's directory.
func (j *job) writeScript(text string) *job {
	j.requireNoError(os.WriteFile(filepath.Join(j.Dir, "script"), []byte(text), 0o644))
	return j
}

func (j *job) readFile(name string) string {
	text, _ := os.ReadFile(filepath.Join(j.Dir, name))
	return string(text)
}

const testTimeout = 20 * time.Second

func (j *job) waitUntil(what string, ok func() bool) {
	j.t.Helper()
	for start := time.Now(); !ok(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > testTimeout {
			j.t.Fatalf("timed out waiting for %s\nstdout: %q\nstderr: %q", what, &j.stdout, &j.stderr)
		}
	}
}

// waitForStderr waits for text on standard error.
func (j *job) waitForStderr(text string) {
	j.t.Helper()
	j.waitUntil(text, func() bool { return strings.Contains(j.stderr.String(), text) })
}

// waitForExit waits for the end, and returns "exit N" or the name of a signal.
func (j *job) waitForExit() string {
	j.t.Helper()
	select {
	case <-j.exited:
	case <-time.After(testTimeout):
		j.t.Fatalf("it did not end\nstdout: %q\nstderr: %q", &j.stdout, &j.stderr)
	}
	if status := j.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return strings.TrimPrefix(j.ProcessState.String(), "signal: ")
	}
	return fmt.Sprint("exit ", j.ProcessState.ExitCode())
}

func (j *job) expectResult(outcome, out string) {
	j.t.Helper()
	if got := j.waitForExit(); got != outcome || j.stdout.String() != out {
		j.t.Errorf("got %s and %q, expected %s and %q\nstderr: %q", got, &j.stdout, outcome, out, &j.stderr)
	}
}

// hasProcesses reports whether the job or any descendant of it is alive.
func (j *job) hasProcesses() (left bool) {
	conn, err := j.livenessPipe.SyscallConn()
	j.requireNoError(err)
	j.requireNoError(conn.Control(func(fd uintptr) {
		syscall.ForkLock.Lock() // a fork for another test has a copy until it execs
		defer syscall.ForkLock.Unlock()
		_, err := syscall.Read(int(fd), make([]byte, 1))
		left = errors.Is(err, syscall.EAGAIN)
	}))
	return left
}

func (j *job) expectNoProcesses() {
	j.t.Helper()
	j.waitUntil("the last process to exit", func() bool { return !j.hasProcesses() })
}

// waitForSentinel waits until bide, which the job has become, can tell whether a
// signal went to its whole group.
func (j *job) waitForSentinel() {
	j.waitUntil("the sentinel", func() bool { return j.findChild(sentinelMarker) != 0 })
}

const sentinelMarker = "watches_for_signals"

// findChild returns the pid of a child with text in its command line, or 0.
func (j *job) findChild(text string) int {
	for _, name := range j.listChildren() {
		if line, _ := os.ReadFile("/proc/" + name + "/cmdline"); bytes.Contains(line, []byte(text)) {
			pid, _ := strconv.Atoi(name)
			return pid
		}
	}
	return 0
}

func (j *job) listChildren() (pids []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range paths {
		if status, _ := os.ReadFile(path); bytes.Contains(status, fmt.Appendf(nil, "\nPPid:\t%d\n", j.Process.Pid)) {
			pids = append(pids, filepath.Base(filepath.Dir(path)))
		}
	}
	return pids
}

type syncBuffer struct {
	mu   sync.Mutex
	text []byte
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.text = append(b.text, p...)
	return len(p), nil
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.text)
}

// requireCommand skips a test whose probe fails, except under CI.
func requireCommand(t *testing.T, what, probe string) {
	t.Helper()
	if exec.Command("/bin/sh", "-c", probe).Run() == nil {
		return
	}
	if os.Getenv("CI") != "" {
		t.Fatal("needs", what)
	}
	t.Skip("needs", what)
}

// wrappers are the two commands, with limits that are never reached.
var wrappers = map[string]string{"retry": "bide retry -b immediate", "timeout": "bide timeout 1h"}

func forEachWrapper(t *testing.T, test func(t *testing.T, wrapper string)) {
	for name, wrapper := range wrappers {
		t.Run(name, func(t *testing.T) { test(t, wrapper) })
	}
}
