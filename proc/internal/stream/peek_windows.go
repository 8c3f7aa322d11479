package stream

import (
	"errors"
	"io"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// peekSize is the buffer size of an os.Pipe, so that a write of that many bytes
// to an empty one never blocks.
const peekSize = 4096

// A peeker is a source that takes from a pipe only what the program has read. It
// gives the program a copy of the available bytes, waits until they are read or
// the attempt ends, and then consumes as many as were read.
type peeker struct {
	input *input
	file  *os.File
}

func (in *input) newPeeker(f *os.File, _ os.FileInfo) source { return &peeker{in, f} }

func (p *peeker) feedPipe(pipe *os.File, onTaken func([]byte), stop <-chan struct{}) (written int64, err error) {
	buf := make([]byte, peekSize)
	if _, err := peekPipe(p.file, buf); err != nil && !errors.Is(err, io.EOF) && p.input.takenSize == 0 {
		return 0, errPeekUnsupported // a socket, for example
	}
	// Unread bytes are counted by reading them. Peeking at the program's end instead
	// would wait behind the program's own read: Windows serialises the calls on a
	// synchronous handle and its duplicates.
	unreadSize, returned := make(chan int64, 1), make(chan struct{})
	defer close(returned)
	go func(readEnd *os.File) {
		select {
		case <-stop:
			size, _ := io.Copy(io.Discard, readEnd) // until input.end has closed the write end
			unreadSize <- size
		case <-returned:
		}
	}(p.input.readEnd)

	_ = pipe.Sync() // returns when the replay has been read
	for pollInterval := time.Duration(0); !isClosed(stop); {
		n, err := peekPipe(p.file, buf)
		switch {
		case errors.Is(err, io.EOF):
			return written, nil
		case err != nil:
			return written, err
		case n == 0: // no call waits for an anonymous pipe without consuming from it
			pollInterval = min(2*pollInterval+50*time.Microsecond, 20*time.Millisecond)
			select {
			case <-time.After(pollInterval):
			case <-stop:
			}
			continue
		}
		if n, err = pipe.Write(buf[:n]); err != nil {
			return written, err
		}
		written, pollInterval = written+int64(n), 0
		if _ = pipe.Sync(); isClosed(stop) {
			n -= int(<-unreadSize)
		}
		n, err = io.ReadFull(p.file, buf[:max(n, 0)])
		if onTaken(buf[:n]); err != nil {
			return written, err
		}
	}
	return written, nil
}

var peekNamedPipe = windows.NewLazySystemDLL("kernel32.dll").NewProc("PeekNamedPipe")

// peekPipe copies available bytes to buf without consuming them or waiting.
func peekPipe(f *os.File, buf []byte) (n int, err error) {
	var size uint32
	handleErr := useHandle(f, func(handle windows.Handle) {
		if ok, _, callErr := peekNamedPipe.Call(uintptr(handle), uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)), uintptr(unsafe.Pointer(&size)), 0, 0); ok == 0 {
			err = callErr
		}
	})
	if errors.Is(err, windows.ERROR_BROKEN_PIPE) {
		return 0, io.EOF
	}
	return int(size), errors.Join(handleErr, err)
}

func growPipe(*os.File) {}
