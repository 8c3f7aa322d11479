//go:build unix

package proc_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/proc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// allowAttempts allows n attempts, with no pauses.
func allowAttempts(n int) bide.Policy {
	return bide.Policy{Backoff: backoff.Immediate().MaxAttempts(n)}
}

// newScript runs a script in a directory of its own.
func newScript(t *testing.T, script string) *proc.Cmd {
	cmd := proc.Command("sh", "-c", script)
	cmd.Dir = t.TempDir()
	return cmd
}

func must[T any](v T, err error) T {
	panicOnError(err)
	return v
}

func panicOnError(err error) {
	if err != nil {
		panic(err)
	}
}

func newPipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	panicOnError(err)
	t.Cleanup(func() { r.Close(); w.Close() })
	return r, w
}

func readFile(cmd *proc.Cmd, name string) string {
	text, _ := os.ReadFile(filepath.Join(cmd.Dir, name))
	return string(text)
}

func waitUntil(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for start := time.Now(); !ok(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > 20*time.Second {
			t.Error("timed out waiting for", what)
			return
		}
	}
}

// expectStatus checks the status of a run, and how many attempts it made.
func expectStatus(t *testing.T, err error, status, attempts int) {
	t.Helper()
	gaveUp, _ := errors.AsType[*bide.Error](err)
	if proc.Status(err) != status || err != nil && (gaveUp == nil || gaveUp.Attempts != attempts) {
		t.Errorf("got status %d (%v), expected %d after %d attempts", proc.Status(err), err, status, attempts)
	}
}

func expectText(t *testing.T, what, got, expected string) {
	t.Helper()
	if got != expected {
		t.Errorf("%s: got %d bytes %.80q, expected %d bytes %.80q", what, len(got), got, len(expected), expected)
	}
}

// createLivenessFIFO puts a FIFO named "liveness" in cmd's directory. A script opens it for all its
// descendants to inherit, and isRunning tells whether any of them is alive.
func createLivenessFIFO(t *testing.T, cmd *proc.Cmd) (isRunning func() bool) {
	path := filepath.Join(cmd.Dir, "liveness")
	panicOnError(syscall.Mkfifo(path, 0o600))
	fd := must(syscall.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0))
	t.Cleanup(func() { syscall.Close(fd) })
	return func() bool {
		_, err := syscall.Read(fd, make([]byte, 1))
		return errors.Is(err, syscall.EAGAIN)
	}
}

func requireLinux(t *testing.T) {
	if _, err := exec.LookPath("setsid"); runtime.GOOS != "linux" || err != nil {
		t.Skip("needs Linux, with setsid")
	}
}

// generateText returns n bytes in which no long stretch repeats.
func generateText(n int) string {
	var b strings.Builder
	for i := 0; b.Len() < n; i++ {
		fmt.Fprintln(&b, i)
	}
	return b.String()[:n]
}
