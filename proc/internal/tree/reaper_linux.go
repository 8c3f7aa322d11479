package tree

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// BecomeReaper makes this process adopt its orphaned descendants instead of
// init, and reports whether that succeeded.
func BecomeReaper() bool { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == nil }

// waitForZombie returns when a child can be reaped, or none is left.
func waitForZombie() {
	var info unix.Siginfo
	for errors.Is(unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
	}
}

func newProgramAttributes(s Spec) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: s.ParentDeathSignal}
}

// BuildKillScript returns a line of shell that kills the program's descendants,
// for a helper to run if this process dies. The kernel then kills the program
// itself, so parent pids no longer identify them: their mark does, or else a
// process group that this process has created.
func (t *Tree) BuildKillScript() string {
	self := os.Getpid()
	if t.mark != "" && hasProcessTable(self) {
		// The mark consists of letters, digits, "_", "-" and "=". Each pass finds the
		// children that were forked during the one before.
		return "for pass in 1 2 3 4 5; do paths=$(grep -lsF " + t.mark + ` /proc/[0-9]*/environ); [ "$paths" ] || break; ` +
			"for path in $paths; do path=${path%/*}; kill -9 ${path##*/}; done; done"
	}
	// A group that was created by setsid, or by a shell's job control, may hold
	// other processes.
	if session, _ := unix.Getsid(0); getOwnGroup() == self && session != self {
		var s procStat
		if s.read(self) && s.getNumber(fieldTerminal) == 0 {
			return "kill -9 0"
		}
	}
	return ""
}
