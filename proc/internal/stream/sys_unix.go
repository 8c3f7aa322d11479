//go:build unix

package stream

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bide/bide/proc/internal/tree"
)

func isBrokenPipe(err error) bool {
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, io.ErrClosedPipe)
}

func isSameFile(a, b *os.File) bool { return os.SameFile(statStream(a), statStream(b)) }

func isTerminalOrNull(f *os.File, info os.FileInfo) bool {
	if _, err := unix.IoctlGetWinsize(getDescriptor(f), unix.TIOCGWINSZ); err == nil {
		return true
	}
	null, err := os.Stat(os.DevNull)
	return err == nil && os.SameFile(info, null)
}

// withDescriptor calls fn with f's descriptor, unless f is closed.
func withDescriptor(f *os.File, fn func(fd int)) {
	if conn, err := f.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { fn(int(fd)) })
	}
}

// getDescriptor is f.Fd, but leaves a file non-blocking.
func getDescriptor(f *os.File) int {
	descriptor := -1
	withDescriptor(f, func(fd int) { descriptor = fd })
	return descriptor
}

func (o *output) setReadDeadline(deadline time.Time) {
	_ = o.pipe.SetReadDeadline(deadline) // it is closed if it has ended already
}

// read no longer blocks once the pipe has expired, but takes what is available.
func (o *output) read(buf []byte) (int, error) {
	n, err := o.pipe.Read(buf)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	o.expired.Store(true)
	withDescriptor(o.pipe, func(fd int) { n, err = unix.Read(fd, buf) })
	switch {
	case errors.Is(err, unix.EAGAIN):
		return 0, errStillOpen
	case err != nil || n == 0: // a pseudoterminal ends with EIO
		return 0, io.EOF
	}
	return n, nil
}

// startForwarder gives a pipe to a cat that lives as long as its writers do. It
// is in a session of its own, so that it does not die first.
func (s *Set) startForwarder(pipe, destination *os.File) {
	null, err := s.openDevNull()
	if err != nil {
		return
	}
	if destination == nil {
		destination = null
	}
	// A nil file is closed. The cat must not keep a lock or a pipe of our caller's.
	spec := tree.Spec{Files: make([]*os.File, getMaxInheritedDescriptor()+1), Adopt: s.Adopt}
	copy(spec.Files, []*os.File{pipe, destination, null})
	newSession := &syscall.SysProcAttr{Setsid: true}
	if s.Adopt {
		// As an orphan it would be reparented to us, and be taken for the next attempt's.
		_, _ = tree.StartHelper("exec cat", spec, newSession) // failing that, the pipe is closed
	} else if shell, err := tree.StartHelper("exec 3<&0; cat <&3 &", spec, newSession); err == nil {
		shell.Wait()
	}
}
