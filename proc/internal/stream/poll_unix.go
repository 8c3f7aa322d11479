//go:build unix

package stream

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

func isReaderClosed(w io.Writer) bool {
	if !isPipeOrSocket(statStream(w)) {
		return false
	}
	fds := []unix.PollFd{{Fd: int32(getDescriptor(w.(*os.File))), Events: unix.POLLOUT}}
	poll(fds, 0)
	return fds[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}

// watchReader calls onClosed if w loses its reader before stop has returned.
func watchReader(w io.Writer, onClosed func()) (stop func()) {
	if !isPipeOrSocket(statStream(w)) {
		return func() {}
	}
	return startGoroutine(func(stop <-chan struct{}) {
		wakeup, err := newWakeupPipe(stop)
		if err != nil {
			return // the loss will show on delivery
		}
		defer wakeup.close()
		if wakeup.waitFor(getDescriptor(w.(*os.File)), unix.POLLHUP) && isReaderClosed(w) {
			onClosed()
		}
	})
}

// A wakeupPipe lets a channel interrupt poll. Go's own poller is no use for the
// caller's streams: it needs them non-blocking, and they are shared.
type wakeupPipe struct {
	fd    int
	close func()
}

func newWakeupPipe(trigger <-chan struct{}) (*wakeupPipe, error) {
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	stopWriter := startGoroutine(func(stop <-chan struct{}) {
		select {
		case <-trigger:
			// Closing would not do while a fork elsewhere holds a copy.
			_, _ = writeEnd.Write([]byte{0})
		case <-stop:
		}
		writeEnd.Close()
	})
	return &wakeupPipe{getDescriptor(readEnd), func() {
		stopWriter()
		readEnd.Close()
	}}, nil
}

func (w *wakeupPipe) getPollFD() unix.PollFd {
	return unix.PollFd{Fd: int32(w.fd), Events: unix.POLLIN}
}

// waitFor waits for events on fd, and returns false if the trigger was closed.
func (w *wakeupPipe) waitFor(fd int, events int16) bool {
	fds := [...]unix.PollFd{{Fd: int32(fd), Events: events}, w.getPollFD()}
	poll(fds[:], -1)
	return fds[1].Revents == 0
}

func poll(fds []unix.PollFd, timeoutMilliseconds int) {
	for {
		if _, err := unix.Poll(fds, timeoutMilliseconds); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}
