//go:build linux || darwin

package stream

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// A terminalState is the modes of a terminal before an attempt. The zero value
// restores nothing.
type terminalState struct {
	fd         int
	modes      *unix.Termios
	inPipeline bool
}

// saveTerminalState saves the modes of the first stream that is a terminal. A
// background job would see those of the shell's line editor, and saves nothing.
func saveTerminalState(stdin io.Reader, stdout, stderr io.Writer) terminalState {
	for _, stream := range []any{stdin, stdout, stderr} {
		if file, ok := stream.(*os.File); ok {
			fd := getDescriptor(file)
			if modes, err := unix.IoctlGetTermios(fd, getTermiosRequest); err == nil && isForeground(fd) {
				return terminalState{fd, modes, isPipeOrSocket(statStream(stdout))}
			}
		}
	}
	return terminalState{}
}

func (t terminalState) restoreModes() {
	if t.modes == nil || !isForeground(t.fd) {
		return
	}
	current, err := unix.IoctlGetTermios(t.fd, getTermiosRequest)
	// In a pipeline, non-canonical mode is more likely a pager's than the program's.
	if err == nil && *current != *t.modes && (!t.inPipeline || current.Lflag&unix.ICANON != 0) {
		_ = unix.IoctlSetTermios(t.fd, setTermiosRequest, t.modes) // the terminal may have hung up
	}
}

func isForeground(terminalFD int) bool {
	foregroundGroup, err := unix.IoctlGetInt(terminalFD, unix.TIOCGPGRP)
	return err == nil && foregroundGroup == unix.Getpgrp()
}
