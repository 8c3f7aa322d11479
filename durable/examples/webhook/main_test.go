package main

import (
	"bufio"
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if os.Getenv("WEBHOOK_MAIN") != "" {
		main()
		return
	}
	m.Run()
}

func newExampleCommand(t *testing.T, dir string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "WEBHOOK_MAIN=1"), t.Output()
	return cmd
}

// waitForLine starts cmd, and kills it once it has printed a line that contains expected.
func waitForLine(t *testing.T, cmd *exec.Cmd, expected string) {
	t.Helper()
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if strings.Contains(lines.Text(), expected) {
			return
		}
	}
	t.Fatalf("it never printed %q", expected)
}

func TestNeedsNoSetUp(t *testing.T) {
	t.Parallel()
	waitForLine(t, newExampleCommand(t, t.TempDir()), "delivered at attempt")
}

func TestSurvivesKill(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	up, got := false, map[string]int{}
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if !up {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		got[r.Header.Get("Idempotency-Key")]++
	}))
	defer receiver.Close()

	dir := t.TempDir()
	waitForLine(t, newExampleCommand(t, dir, "-to", receiver.URL), "attempt 2: 503")
	mu.Lock()
	up = true
	mu.Unlock()

	out, err := newExampleCommand(t, dir, "-to", receiver.URL).Output()
	if err != nil || !strings.Contains(string(out), "10 of 10 orders delivered") || strings.Contains(string(out), "at attempt 1\n") {
		t.Errorf("the second run ended with %v, and did not go on from the first:\n%s", err, out)
	}
	mu.Lock()
	defer mu.Unlock()
	if len(got) != 10 {
		t.Errorf("the receiver got %v", got)
	}
}
