//go:build unix

package relay

import (
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bide/bide/proc/internal/tree"
)

// A sentinelProcess is an idle shell in this process's group. A signal does not
// say whether it was sent to this process alone or to the whole group, as by
// Ctrl-C or "kill -- -PGID"; but in the second case it also kills the sentinel.
//
// The shell reads lines from a pipe. At end of file it runs the last one, which
// is empty unless this process has died during an attempt.
type sentinelProcess struct {
	shell *tree.Helper // nil if none is running
	input *os.File

	killScript    string
	startedLate   bool      // a signal was already queued when the shell started
	unmatchedKill os.Signal // killed the previous shell, and is still queued
}

// The trap is for QUIT, which would dump core, and which bash would ignore.
// The text must not name bide: "pkill -f bide" would signal both the sentinel and
// this process, which looks like a signal that the program has received.
const (
	sentinelScript     = `trap 'exit 3' QUIT; while read -r watches_for_signals; do s=$watches_for_signals; done; eval "$s"`
	sentinelQuitStatus = 3
)

// BeginAttempt starts the sentinel, and must precede the program's fork. It
// reports whether a termination request is queued, which the program will
// therefore not have received.
func (r *Relay) BeginAttempt() (hasSignal bool) {
	if r == nil {
		return false
	}
	r.sentinel = sentinelProcess{}
	r.startSentinel()
	for len(r.notifications) > 0 {
		<-r.notifications
	}
	return len(r.signals) > 0
}

// startSentinel does nothing if the shell cannot be started.
func (r *Relay) startSentinel() {
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return
	}
	defer readEnd.Close()
	shell, err := tree.StartHelper(sentinelScript, tree.Spec{Files: []*os.File{readEnd}, Adopt: r.adopt}, nil)
	if err != nil {
		writeEnd.Close()
		return
	}
	r.flushSignals()
	s := &r.sentinel
	s.shell, s.input, s.startedLate = shell, writeEnd, len(r.signals) > 0
	s.writeLine(s.killScript)
}

func (s *sentinelProcess) writeLine(line string) {
	_, _ = s.input.WriteString(line + "\n") // it fails only if the shell has exited
}

// stop ends the shell, if one is running, and returns the signal that had
// killed it, or nil.
func (s *sentinelProcess) stop() os.Signal {
	if s.shell == nil {
		return nil
	}
	s.writeLine("")
	s.input.Close()
	status := s.shell.Wait()
	s.shell = nil
	switch {
	case status.Signaled():
		return status.Signal()
	case status.ExitStatus() == sentinelQuitStatus:
		return syscall.SIGQUIT
	}
	return nil
}

// GuardTree has the sentinel kill t if this process dies. It is called when the
// program has started, and again when it has exited.
func (r *Relay) GuardTree(t *tree.Tree) {
	if r == nil || r.sentinel.shell == nil {
		return
	}
	if script := t.BuildKillScript(); script != r.sentinel.killScript {
		r.sentinel.killScript = script
		r.sentinel.writeLine(script)
	}
}

// SentinelExited is closed when the sentinel has died. [Relay.ReplaceSentinel]
// must follow.
func (r *Relay) SentinelExited() <-chan struct{} {
	if r == nil || r.sentinel.shell == nil {
		return nil
	}
	return r.sentinel.shell.Exited()
}

// deliveryTimeout is how long a signal that has killed another process in the
// group may take to reach this process's queues.
const deliveryTimeout = 5 * duplicateWindow

// ReplaceSentinel starts a new sentinel, unless the signal that killed the old one
// reaches this process too. Otherwise the next signal would count as sent to the group.
func (r *Relay) ReplaceSentinel() {
	for deadline := time.Now().Add(deliveryTimeout); time.Now().Before(deadline); time.Sleep(duplicateWindow) {
		if r.flushSignals(); len(r.signals)+len(r.notifications) > 0 {
			return
		}
	}
	if r.flushSignals(); len(r.signals)+len(r.notifications) == 0 && r.sentinel.stop() != nil {
		r.startSentinel()
	}
}

// IsGroupSignal reports whether sig, which has just arrived, was sent to this
// process's whole group. Without a sentinel it assumes so of the terminal's keys.
func (r *Relay) IsGroupSignal(sig os.Signal) bool {
	if sig == syscall.SIGWINCH {
		return false // it kills no sentinel, and a duplicate only repeats a redraw
	}
	r.Settle(sig)
	defer r.startSentinel()
	s := &r.sentinel
	unobserved := s.shell == nil || s.startedLate
	previousKill, kill := s.unmatchedKill, s.stop()
	if s.unmatchedKill = nil; kill != sig && len(r.signals)+len(r.notifications) > 0 {
		s.unmatchedKill = kill
	}
	if sig == kill || sig == previousKill {
		return true
	}
	return (unobserved || kill != nil) && (sig == syscall.SIGINT || sig == syscall.SIGQUIT) && isForegroundJob()
}

func isForegroundJob() bool {
	tty, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(tty)
	foregroundGroup, err := unix.IoctlGetInt(tty, unix.TIOCGPGRP)
	ownGroup, _ := unix.Getpgid(0)
	return err == nil && foregroundGroup == ownGroup
}

// EndAttempt stops the sentinel. status is the program's, 128 + n for a signal. It
// returns any termination request that arrived at the same time: the program can
// die of Ctrl-C before this process's handler has run.
func (r *Relay) EndAttempt(status int) (os.Signal, bool) {
	if r == nil {
		return nil, false
	}
	var groupSignal os.Signal = syscall.Signal(status - 128)
	if r.sentinel.shell != nil {
		groupSignal = r.sentinel.stop()
	}
	if slices.Contains(r.caught, groupSignal) {
		select {
		case sig := <-r.signals:
			return sig, true
		case <-time.After(deliveryTimeout):
		}
	}
	return r.Pending()
}
