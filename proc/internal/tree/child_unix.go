//go:build unix

package tree

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"syscall"
)

// A child is a process that this one started and waits for.
type child struct {
	process // as it was just after the exec
	exited  chan struct{}
	status  syscall.WaitStatus
	err     error // other code in this process has reaped it
}

// startProgram starts the root of a tree.
func startProgram(s Spec) (c *child, err error) {
	started := make(chan struct{})
	go func() {
		// Linux sends the parent-death signal when the forking thread exits. The lock
		// keeps other goroutines, which could make it exit, off this thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		c, err = startChild(s, newProgramAttributes(s), true)
		close(started)
		if err == nil {
			<-c.exited
		}
	}()
	<-started
	return c, err
}

// startChild bypasses os.StartProcess, whose Wait cannot share a process with a
// reaper, and whose first call forks an extra child to test for pidfds.
func startChild(s Spec, sys *syscall.SysProcAttr, isRoot bool) (*child, error) {
	attr := &syscall.ProcAttr{Dir: s.Dir, Env: s.Env, Sys: sys}
	for _, f := range s.Files {
		attr.Files = append(attr.Files, f.Fd())
	}
	defer runtime.KeepAlive(s.Files)
	if s.Adopt {
		reaper.Lock()
		defer reaper.Unlock()
	}
	var pid int
	err := launchProgram(s.Args, s.Dir, func(path string, args []string) (err error) {
		pid, err = syscall.ForkExec(path, args, attr)
		return err
	})
	if err != nil {
		return nil, err
	}
	c := &child{process: process{pid: pid}, exited: make(chan struct{})}
	if isRoot {
		c.process, _ = findProcess(pid) // its start time is lost once it is reaped
	}
	if s.Adopt {
		reaper.addChild(c)
		return c, nil
	}
	go func() {
		_, c.status, c.err = reapChild(pid, 0)
		close(c.exited)
	}()
	return c, nil
}

func (c *child) hasExited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

// reapChild is wait4, retried after EINTR.
func reapChild(selector, options int) (pid int, status syscall.WaitStatus, err error) {
	for {
		if pid, err = syscall.Wait4(selector, &status, options, nil); !errors.Is(err, syscall.EINTR) {
			return pid, status, err
		}
	}
}

// reaper waits for every child of this process. So there is only one, and it is
// used only under Spec.Adopt: it also reaps the children of os/exec.
var reaper childReaper

// A childReaper reaps no child while its lock is held.
type childReaper struct {
	sync.Mutex
	running  bool
	children map[int]*child
}

// addChild requires the lock to have been held since before the fork.
func (r *childReaper) addChild(c *child) {
	if !r.running {
		r.running, r.children = true, map[int]*child{}
		go r.reapChildren()
	}
	r.children[c.pid] = c
}

// reapChildren returns when no child is left.
func (r *childReaper) reapChildren() {
	for hasChildren := true; hasChildren; {
		waitForZombie()
		r.Lock()
		pid, status, err := reapChild(-1, syscall.WNOHANG)
		if c := r.children[pid]; c != nil {
			delete(r.children, pid)
			c.status = status
			close(c.exited)
		}
		if hasChildren = err == nil; !hasChildren {
			for _, c := range r.children {
				c.err = err
				close(c.exited)
			}
			r.running, r.children = false, nil
		}
		r.Unlock()
	}
}

// hasStarted reports whether this package started the running child pid.
func (r *childReaper) hasStarted(pid int) bool {
	r.Lock()
	defer r.Unlock()
	return r.children[pid] != nil
}

// listAdoptedChildren returns the children that this package did not start. It
// holds the lock because the kernel's list skips entries while one is removed.
func (r *childReaper) listAdoptedChildren(self int) []int {
	r.Lock()
	defer r.Unlock()
	return slices.DeleteFunc(listChildren(process{pid: self}), func(pid int) bool { return r.children[pid] != nil })
}

// A Helper is an auxiliary shell of this process. It belongs to no tree.
type Helper struct{ *child }

// StartHelper runs script.
func StartHelper(script string, s Spec, sys *syscall.SysProcAttr) (*Helper, error) {
	s.Args, s.Dir = []string{Shell, "-c", script}, "/"
	if path, set := syscall.Getenv("PATH"); set {
		s.Env = []string{"PATH=/bin:/usr/bin:" + path}
	}
	c, err := startChild(s, sys, false)
	if err != nil {
		return nil, err
	}
	return &Helper{c}, nil
}

// Exited is closed when the helper has exited.
func (h *Helper) Exited() <-chan struct{} { return h.exited }

// Wait returns the helper's wait status.
func (h *Helper) Wait() syscall.WaitStatus {
	if !h.hasExited() {
		_ = syscall.Kill(h.pid, syscall.SIGCONT) // it may have been stopped with our group
	}
	<-h.exited
	return h.status
}
