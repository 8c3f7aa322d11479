//go:build unix

package relay

import (
	"os"
	"os/signal"
	"slices"
	"syscall"
)

// Alarm is the signal that makes GNU timeout expire at once.
var Alarm os.Signal = syscall.SIGALRM

// Catch starts catching signals, for the rest of the process's life. endSignal is
// the signal that ends attempts, and adopt is as in tree.Spec.
func Catch(endSignal syscall.Signal, adopt bool) *Relay {
	r := &Relay{signals: make(chan os.Signal, queueLength), notifications: make(chan os.Signal, queueLength), adopt: adopt}
	RestoreIgnoredSignals()
	r.caught = slices.DeleteFunc([]os.Signal{
		syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGALRM,
	}, signal.Ignored)
	// Each costs a round trip between threads. Making those beside the fork would
	// be quicker, but loses a signal that the program sends as soon as it starts.
	signal.Notify(r.signals, r.caught...)
	signal.Notify(r.notifications, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH)

	// The program must not ignore the signal that is to end it.
	if signal.Ignored(endSignal) {
		discardSignal(endSignal)
	}
	return r
}

// RestoreIgnoredSignals ignores again what this process was probably started
// ignoring. Go's runtime installs its own handler for all but HUP and INT before
// any of our code runs, and does not expose the previous action. A shell ignores
// QUIT along with INT, for a job in the background. The parent's SigIgn in /proc
// is unreliable: it may have changed between fork and exec, as in Python for PIPE.
func RestoreIgnoredSignals() {
	if signal.Ignored(syscall.SIGINT) {
		signal.Ignore(syscall.SIGQUIT)
	}
}

// discardSignal has the effect of ignoring sig, but a program does not inherit it.
func discardSignal(sig os.Signal) { signal.Notify(make(chan os.Signal, 1), sig) }

// SurviveBrokenPipes keeps a write to a broken standard stream from killing this
// process. It is for the first moment at which a program is running.
func SurviveBrokenPipes() { discardSignal(syscall.SIGPIPE) }
