//go:build unix

package proc_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/bide/bide/internal/soak"
	"github.com/bide/bide/proc"
)

func TestSoak(t *testing.T) {
	text, home := generateText(400_000), newScript(t, "")
	isRunning := createLivenessFIFO(t, home)
	faults := []func(*proc.Cmd){
		func(c *proc.Cmd) { c.Args[2] += "cat; exit 1" },
		func(c *proc.Cmd) { c.Args[2] += "cat; exit 1"; c.HoldLimit = 100_000 },
		func(c *proc.Cmd) { c.Args[2] += "(sleep 30 &); sleep 30 & cat; wait" },
		func(c *proc.Cmd) {
			c.Args[2] += "trap '' TERM; head -c 5; sleep 30"
			c.IdleTimeout = 10 * time.Millisecond
		},
		func(c *proc.Cmd) {
			c.Args[2] += "cat >&2; kill -KILL $$"
			c.RetryOn.Output = regexp.MustCompile("^777$")
		},
		func(c *proc.Cmd) { c.Args[2] += "cat"; c.Stdin = iotest.TimeoutReader(strings.NewReader(text)) },
		func(c *proc.Cmd) { c.Args = []string{"./absent"} },
	}
	soak.Run(t, func() {
		var runs sync.WaitGroup
		for _, inject := range faults {
			runs.Go(func() {
				in := newInputStream(text, rand.N(2) == 0)
				defer in.Close()
				cmd, p := proc.Command("sh", "-c", "exec 9>liveness; "), allowAttempts(2)
				cmd.Dir, cmd.Stdin, cmd.Stderr, cmd.KillAfter = home.Dir, in, io.Discard, 10*time.Millisecond
				inject(cmd)
				p.Timeout = 1 + rand.N(40*time.Millisecond)
				ctx, cancel := context.WithTimeout(t.Context(), rand.N(150*time.Millisecond))
				defer cancel()
				if out, err := cmd.Output(ctx, p); err == nil || !strings.HasPrefix(text, string(out)) {
					t.Errorf("%q: got %v, and %d bytes", cmd.Args, err, len(out))
				}
			})
		}
		runs.Wait()
		if _, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); isRunning() || !errors.Is(err, syscall.ECHILD) {
			t.Fatalf("descendants are left: %v; children: %v", isRunning(), err)
		}
	}, func() {})
}
