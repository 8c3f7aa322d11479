// Package tree starts a program, and finds and signals its descendants.
package tree

import (
	"os"
	"syscall"
)

// A Spec describes a process to start.
type Spec struct {
	Args  []string
	Env   []string
	Dir   string
	Files []*os.File // descriptors 0 and up

	// Mark is a NAME=VALUE entry of Env that identifies orphaned descendants, or
	// is empty. The same name with another value identifies another tree.
	Mark string

	// Adopt says that [BecomeReaper] has succeeded. This process then reaps all
	// its children, and counts a newly adopted orphan as a descendant.
	Adopt bool

	// ParentDeathSignal, if not zero, is sent to the program when this process
	// dies. On Windows the whole tree is terminated; other systems than these two
	// ignore it.
	ParentDeathSignal syscall.Signal
}

// A Scope selects the processes that get a signal.
type Scope uint8

// The scopes. In all but Program, CONT follows the signal.
const (
	All              Scope = iota // the program and its descendants
	OutsideGroup                  // All, except those in this process's group
	Program                       // the program alone
	ProgramAndResume              // the program alone
)

// A Survivor is a process that has not exited.
type Survivor struct {
	PID              int
	PermissionDenied bool // this process may not signal it
}
