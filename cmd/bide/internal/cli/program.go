package cli

import (
	"errors"
	"os"
	"syscall"

	"github.com/bide/bide/proc"
)

// Exec replaces bide with the program args[0], found as by "bide retry". It
// returns only an error with which to end bide, with status 126 or 127.
func Exec(args []string) error {
	err := proc.Exec(args[0], args[1:]...)
	return NewExitError(proc.Status(err), err)
}

// NewWrapperCmd returns the description of a program that bide stands in for, on bide's
// own streams. The run must be followed by [proc.Exit].
func NewWrapperCmd() *proc.Cmd {
	return &proc.Cmd{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Signal: syscall.SIGTERM, Wrapper: true}
}

// GetOwnFailure returns an error with which to end bide if a run failed through no
// fault of its program, and otherwise nil. Like any program, bide says nothing
// of a broken pipe.
func GetOwnFailure(run error) error {
	if own, ok := errors.AsType[*proc.Error](run); ok && own.Status <= StatusNotFound {
		return NewExitError(own.Status, own)
	}
	return nil
}
