//go:build unix && !linux

package tree

import (
	"strconv"
	"syscall"
)

// BecomeReaper reports false: orphans always go to init.
func BecomeReaper() bool { return false }

func waitForZombie()                                 {}
func hasChildLists(int) bool                         { return false }
func listChildren(process) []int                     { return nil }
func newProgramAttributes(Spec) *syscall.SysProcAttr { return nil }

// BuildKillScript returns a line of shell that kills the program, for a helper
// to run if this process dies. It is empty once the program has exited.
func (t *Tree) BuildKillScript() string {
	if t.root.hasExited() {
		return ""
	}
	return "kill -9 " + strconv.Itoa(t.root.pid)
}
