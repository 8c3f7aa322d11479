package stream

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A peeker is a source that takes from a pipe or socket only what the program
// has read. It gives the program a copy of the available bytes, sees how many of
// them it reads, and only then consumes as many itself.
type peeker struct {
	file      *os.File
	isSocket  bool
	buf       []byte
	takenSize int64
}

func (*input) newPeeker(f *os.File, info os.FileInfo) source {
	return &peeker{file: f, isSocket: info.Mode()&os.ModeSocket != 0}
}

func (p *peeker) feedPipe(pipe *os.File, onTaken func([]byte), stop <-chan struct{}) (written int64, err error) {
	wakeup, err := newWakeupPipe(stop)
	if err != nil {
		return 0, err
	}
	defer wakeup.close()
	inputFD, pipeFD := getDescriptor(p.file), getDescriptor(pipe)
	waitUntilEmpty(pipeFD, wakeup) // of the replay
	for !isClosed(stop) {
		n, err := p.copyAvailable(inputFD, pipeFD)
		switch {
		case errors.Is(err, unix.EAGAIN):
			wakeup.waitFor(inputFD, unix.POLLIN)
			continue
		case errors.Is(err, unix.EINTR):
			continue
		case p.takenSize == 0 && (errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM)):
			// gVisor cannot tee a pipe of its host, and a seccomp filter may forbid the call.
			return 0, errPeekUnsupported
		case err != nil || n == 0:
			return written, err
		}
		if written += int64(n); !waitUntilEmpty(pipeFD, wakeup) {
			n -= getUnreadSize(pipeFD)
		}
		if err := p.consumeInput(inputFD, n, onTaken); err != nil {
			return written, err
		}
	}
	return written, nil
}

// copyAvailable copies available bytes into the empty pipe. That has one page
// until the program has read bulkThreshold bytes, because then it is either full
// or empty, and poll can wait for the difference.
func (p *peeker) copyAvailable(inputFD, pipeFD int) (int, error) {
	size := os.Getpagesize()
	if p.takenSize >= bulkThreshold {
		size = maxPipeSize
	}
	if len(p.buf) < min(size, bulkBufferSize) {
		p.buf = make([]byte, min(size, bulkBufferSize))
		if size == maxPipeSize {
			growPipe(p.file)
		}
	}
	setPipeSize(pipeFD, size)
	if !p.isSocket {
		n, err := unix.Tee(inputFD, pipeFD, size, unix.SPLICE_F_NONBLOCK)
		return int(n), err
	}
	n, _, err := unix.Recvfrom(inputFD, p.buf, unix.MSG_PEEK|unix.MSG_DONTWAIT)
	if err != nil || n == 0 {
		return 0, err
	}
	return unix.Write(pipeFD, p.buf[:n])
}

// consumeInput reads size bytes that are known to be available.
func (p *peeker) consumeInput(inputFD, size int, onTaken func([]byte)) error {
	for size > 0 {
		if getUnreadSize(inputFD) == 0 {
			return errors.New("another process is reading it too")
		}
		n, err := unix.Read(inputFD, p.buf[:min(size, len(p.buf))])
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return err
		case n == 0:
			return io.ErrUnexpectedEOF
		}
		onTaken(p.buf[:n])
		size, p.takenSize = size-n, p.takenSize+int64(n)
	}
	return nil
}

// waitUntilEmpty waits until the program has emptied the pipe, and returns false
// if wakeup interrupts it. The kernel reports only that a full pipe has become
// writable, so where several pages are left it polls, at a growing interval.
func waitUntilEmpty(pipeFD int, wakeup *wakeupPipe) bool {
	for startTime := time.Now(); getUnreadSize(pipeFD) > 0; {
		if !wakeup.waitFor(pipeFD, unix.POLLOUT) {
			return false
		}
		unreadSize := getUnreadSize(pipeFD)
		if unreadSize == 0 || unreadSize <= os.Getpagesize() && shrinkPipe(pipeFD) {
			continue
		}
		pollInterval := unix.NsecToTimespec(int64(min(time.Since(startTime)/4, 50*time.Millisecond)))
		_, _ = unix.Ppoll([]unix.PollFd{wakeup.getPollFD()}, &pollInterval, nil) // any outcome means: check again
	}
	return true
}

func shrinkPipe(fd int) bool {
	return getPipeSize(fd) > os.Getpagesize() && setPipeSize(fd, os.Getpagesize())
}

// growPipe raises a pipe's capacity, to save context switches. The system may refuse.
func growPipe(pipe *os.File) {
	withDescriptor(pipe, func(fd int) {
		if getPipeSize(fd) < maxPipeSize {
			setPipeSize(fd, maxPipeSize)
		}
	})
}

func getUnreadSize(fd int) int {
	n, _ := unix.IoctlGetUint32(fd, unix.TIOCINQ)
	return int(n)
}

func getPipeSize(fd int) int {
	size, _ := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0)
	return size
}

func setPipeSize(fd, size int) bool {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, size)
	return err == nil
}
