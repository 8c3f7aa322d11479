package relay

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/bide/bide/proc/internal/tree"
)

// Alarm is nil: Windows has no such signal.
var Alarm os.Signal

// A console sends its events to every process that is attached to it, so no
// sentinel is needed and no signal is forwarded.
type sentinelProcess struct{}

// Catch starts catching Ctrl-C and the closing of the console.
func Catch(_ syscall.Signal, adopt bool) *Relay {
	r := &Relay{
		signals: make(chan os.Signal, queueLength), caught: []os.Signal{syscall.SIGINT, syscall.SIGTERM},
		adopt: adopt, sentinel: sentinelProcess{},
	}
	signal.Notify(r.signals, r.caught...)
	return r
}

// SurviveBrokenPipes does nothing.
func SurviveBrokenPipes() {}

// BeginAttempt reports whether a console event is queued, which the program will
// therefore not have received.
func (r *Relay) BeginAttempt() (hasSignal bool) { return r != nil && len(r.signals) > 0 }

// GuardTree does nothing: the job object kills the tree if this process dies.
func (*Relay) GuardTree(*tree.Tree) {}

// SentinelExited is never closed.
func (*Relay) SentinelExited() <-chan struct{} { return nil }

// ReplaceSentinel does nothing.
func (*Relay) ReplaceSentinel() {}

// IsGroupSignal is always true.
func (r *Relay) IsGroupSignal(sig os.Signal) bool {
	r.Settle(sig)
	return true
}

// controlCExit is STATUS_CONTROL_C_EXIT.
const controlCExit = 0xC000013A

// EndAttempt returns any console event that arrived as the program exited with status.
func (r *Relay) EndAttempt(status int) (os.Signal, bool) {
	if r != nil && uint32(status) == controlCExit {
		time.Sleep(5 * duplicateWindow)
	}
	return r.Pending()
}

// Die exits with 128 + sig.
func Die(sig syscall.Signal) { os.Exit(128 + int(sig)) }
