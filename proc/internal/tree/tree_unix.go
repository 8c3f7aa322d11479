//go:build unix

package tree

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Tree is a running program and its descendants. It looks for the descendants
// only when they are to be signalled. It is not safe for concurrent use.
type Tree struct {
	root             *child
	mark             string
	adopt            bool
	permissionDenied bool               // the program may not be signalled
	tracker          *descendantTracker // nil before the first scan, and without a process table
}

// Start starts a program in this process's group, so that it keeps the terminal.
func Start(s Spec) (*Tree, error) {
	c, err := startProgram(s)
	if err != nil {
		return nil, err
	}
	return &Tree{root: c, mark: s.Mark, adopt: s.Adopt}, nil
}

// Exited is closed when the program itself has exited.
func (t *Tree) Exited() <-chan struct{} { return t.root.exited }

// GetStatus returns the program's wait status, once it has exited.
func (t *Tree) GetStatus() (syscall.WaitStatus, error) { return t.root.status, t.root.err }

// Close releases the tree, and leaves its processes running.
func (*Tree) Close() {}

// IsInOwnGroup reports whether the program is still in this process's group.
func (t *Tree) IsInOwnGroup() bool {
	group, err := unix.Getpgid(t.root.pid)
	return err != nil || group == getOwnGroup()
}

func getOwnGroup() int {
	group, _ := unix.Getpgid(0) // cannot fail for the caller itself
	return group
}

// HandlesSignal reports whether the program is known to catch or block sig.
func (t *Tree) HandlesSignal(sig syscall.Signal) bool {
	p, _ := readProcess(t.root.pid)
	return p.handledSignals&(1<<(sig-1)) != 0
}

// FindDescendants reports whether the program, which has exited, has left any
// process running. From then on [Tree.Signal] reaches those.
func (t *Tree) FindDescendants() bool {
	if t.tracker == nil {
		t.tracker = newDescendantTracker(t)
	}
	return !t.IsEmpty()
}

// Signal sends sig. It does nothing, and returns false, if the program exited
// before its tree was first signalled.
func (t *Tree) Signal(sig syscall.Signal, scope Scope) bool {
	if scope == Program || scope == ProgramAndResume {
		return t.signalProgram(sig, scope)
	}
	if t.tracker == nil {
		tracker := newDescendantTracker(t)
		if tracker == nil {
			return t.signalProgram(sig, scope)
		}
		if root := tracker.members[t.root.pid]; root == nil || !root.refreshState() {
			return false
		}
		t.tracker = tracker
	}
	exemptGroup := -1
	if scope == OutsideGroup {
		exemptGroup = getOwnGroup()
	}
	members := t.stopMembers(exemptGroup)
	recipients := members
	if sig == syscall.SIGALRM {
		recipients = excludeNestedTimeouts(members)
	}
	for _, m := range recipients {
		m.sendSignal(sig)
	}
	// Children first: a parent that resumed earlier would see them stopped.
	for _, m := range slices.Backward(members) {
		m.sendSignal(syscall.SIGCONT)
	}
	if t.tracker.hasHidden {
		t.signalHiddenOrphans(sig, exemptGroup)
	}
	return true
}

func (t *Tree) signalProgram(sig syscall.Signal, scope Scope) bool {
	if t.root.hasExited() {
		return false
	}
	t.permissionDenied = errors.Is(syscall.Kill(t.root.pid, sig), syscall.EPERM)
	if scope != Program {
		_ = syscall.Kill(t.root.pid, syscall.SIGCONT) // it may have exited already
	}
	return true
}

// sendSignal needs no pidfd against reuse of the pid: m was read just before it
// was stopped, and a stopped process does not exit. Holding a pidfd for each
// member would also make the kernel grow the descriptor table, which takes
// milliseconds each time in a process with threads.
func (m *member) sendSignal(sig syscall.Signal) {
	// CONT is permitted throughout a session, so it says nothing about the rest.
	if err := syscall.Kill(m.pid, sig); sig != syscall.SIGCONT {
		m.permissionDenied = errors.Is(err, syscall.EPERM)
	}
}

// A tree whose members do not all stop is signalled all the same, after
// maxRescans scans that found no new member, or after stopTimeout.
const (
	maxRescans  = 20
	stopTimeout = time.Second
)

// stopMembers stops every member outside exemptGroup, and returns them, parents
// first. That makes a signal to the tree as atomic as one to a process group: no
// child forked meanwhile misses it, and none that a handler starts in order to
// clean up gets it.
func (t *Tree) stopMembers(exemptGroup int) (stopped []*member) {
	defer t.tracker.unfreezeMembers()
	signalled, stoppedEarly := map[*member]bool{}, map[int]bool{}
	// Most children have stopped by the time their rows are read, and are read only once.
	stopChild := func(pid int) {
		if group, err := unix.Getpgid(pid); err == nil && group != exemptGroup {
			stoppedEarly[pid] = syscall.Kill(pid, syscall.SIGSTOP) == nil
		}
	}
	deadline := time.Now().Add(stopTimeout)
	for rescans := 0; rescans < maxRescans && time.Now().Before(deadline); {
		foundNew, anyRunning := false, false
		consistent := t.tracker.scanMembers(stopChild, func(m *member) {
			wasStopped := signalled[m] || stoppedEarly[m.pid]
			if !wasStopped && m.group == exemptGroup {
				return
			}
			if !signalled[m] {
				signalled[m], foundNew = true, true
				stopped = append(stopped, m)
			}
			switch {
			case !wasStopped:
				m.sendSignal(syscall.SIGSTOP)
			case m.running && !m.permissionDenied: // it may be in the middle of a fork
				anyRunning = true
			default:
				m.isFrozen = m.stopped && m.threadCount == 1 && t.tracker.hasChildList
			}
		})
		if foundNew {
			continue
		}
		if consistent && !anyRunning {
			break
		}
		if rescans++; anyRunning {
			time.Sleep(time.Duration(rescans) * 100 * time.Microsecond)
		}
	}
	return slices.DeleteFunc(stopped, func(m *member) bool { return t.tracker.members[m.pid] != m })
}

// excludeNestedTimeouts returns members, which lists parents first, without the
// descendants of a nested timeout command. ALRM tells that command to send its
// own choice of signal, and would kill its program first.
func excludeNestedTimeouts(members []*member) (recipients []*member) {
	self, _ := readProcess(os.Getpid())
	delegated := map[int]bool{} // the pids whose children are excluded
	for _, m := range members {
		if delegated[m.parent] {
			delegated[m.pid] = true
			continue
		}
		isTimeout := slices.Contains([]string{"timeout", "gtimeout", "bide", self.name}, m.name)
		delegated[m.pid] = isTimeout && m.handledSignals&(1<<(syscall.SIGALRM-1)) != 0
		recipients = append(recipients, m)
	}
	return recipients
}

// hiddenExitTimeout is how long signalHiddenOrphans waits for hidden members to exit.
const hiddenExitTimeout = 250 * time.Millisecond

// signalHiddenOrphans sends sig to the hidden children of hidden members. No
// list shows them until their parent has exited and this process adopts them.
func (t *Tree) signalHiddenOrphans(sig syscall.Signal, exemptGroup int) {
	for deadline := time.Now().Add(hiddenExitTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		knownCount, anyHidden := t.tracker.memberCount, false
		consistent := t.tracker.scanMembers(nil, func(m *member) {
			if !m.hidden || m.group == exemptGroup {
				return
			}
			if m.order >= knownCount {
				m.sendSignal(sig)
			}
			anyHidden = anyHidden || !m.permissionDenied
		})
		if consistent && !anyHidden {
			return
		}
	}
}

// IsEmpty reports whether the program has exited, and so have all descendants
// if they are being tracked.
func (t *Tree) IsEmpty() bool {
	if !t.root.hasExited() {
		return false
	}
	if t.tracker == nil {
		return true
	}
	// One known member is cheaper to read than a scan.
	for pid, m := range t.tracker.members {
		if m.refreshState() {
			return false
		}
		delete(t.tracker.members, pid)
	}
	for range maxRescans {
		if consistent := t.tracker.scanMembers(nil, func(*member) {}); consistent || len(t.tracker.members) > 0 {
			break
		}
	}
	return len(t.tracker.members) == 0
}

// ListDenied returns the processes that the latest signal was not permitted to reach.
func (t *Tree) ListDenied() (denied []Survivor) {
	if t.tracker == nil {
		return slices.DeleteFunc(t.ListSurvivors(), func(p Survivor) bool { return !p.PermissionDenied })
	}
	for _, m := range t.tracker.listMembers() {
		if m.permissionDenied {
			denied = append(denied, Survivor{m.pid, true})
		}
	}
	return denied
}

// ListSurvivors returns the signalled processes that have not exited.
func (t *Tree) ListSurvivors() (survivors []Survivor) {
	if t.tracker == nil {
		if !t.root.hasExited() {
			survivors = append(survivors, Survivor{t.root.pid, t.permissionDenied})
		}
		return survivors
	}
	for _, m := range t.tracker.listMembers() {
		if m.refreshState() {
			survivors = append(survivors, Survivor{m.pid, m.permissionDenied})
		}
	}
	return survivors
}
