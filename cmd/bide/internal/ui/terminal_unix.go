//go:build unix

package ui

import (
	"os"

	"golang.org/x/sys/unix"
)

func enableEscapes(*os.File) bool { return true }

// isInForeground is false for a background job, which must not draw over the
// shell's prompt.
func (t Terminal) isInForeground() bool {
	foreground, err := unix.IoctlGetInt(int(t.file.Fd()), unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0)
	return err != nil || foreground == own
}
