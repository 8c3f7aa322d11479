package wait

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/bide/bide/cmd/bide/internal/cli"
)

// catchSignals returns a context that a terminating signal cancels, where the
// signal's default action will not do: it would orphan running commands, and for
// PID 1 Go would exit with 2.
//
// Call handleCaughtSignal after the wait. If a signal arrived, it raises it
// again or, failing that, returns an error with status 128 + n.
func catchSignals(runsCommands bool) (_ context.Context, handleCaughtSignal func() error) {
	isInit := os.Getpid() == 1
	if !runsCommands && !isInit {
		return context.Background(), func() error { return nil }
	}
	signals := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var caught os.Signal
	go func() {
		defer cancel()
		caught = <-signals
	}()
	return ctx, func() error {
		signal.Stop(signals)
		close(signals)
		if <-ctx.Done(); caught == nil {
			return nil
		}
		if self, err := os.FindProcess(os.Getpid()); err == nil && !isInit && self.Signal(caught) == nil {
			time.Sleep(time.Second) // another thread may receive it
		}
		return cli.NewExitError(128+int(caught.(syscall.Signal)), nil)
	}
}
