package stream

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/windows"
)

func isBrokenPipe(err error) bool {
	return errors.Is(err, windows.ERROR_BROKEN_PIPE) || errors.Is(err, windows.ERROR_NO_DATA) || errors.Is(err, io.ErrClosedPipe)
}

// useHandle calls fn with f's handle, unless f is closed.
func useHandle(f *os.File, fn func(windows.Handle)) error {
	conn, err := f.SyscallConn()
	if err != nil {
		return err
	}
	return conn.Control(func(handle uintptr) { fn(windows.Handle(handle)) })
}

var compareObjectHandles = windows.NewLazySystemDLL("kernelbase.dll").NewProc("CompareObjectHandles")

// isSameFile uses os.SameFile only for regular files. Pipes and devices have no
// file index, so it takes any two of them for one.
func isSameFile(a, b *os.File) (same bool) {
	if infoA, infoB := statStream(a), statStream(b); infoA != nil && infoB != nil && infoA.Mode().IsRegular() && infoB.Mode().IsRegular() {
		return os.SameFile(infoA, infoB)
	}
	if compareObjectHandles.Find() != nil {
		return a == b
	}
	_ = useHandle(a, func(handleA windows.Handle) {
		_ = useHandle(b, func(handleB windows.Handle) {
			result, _, _ := compareObjectHandles.Call(uintptr(handleA), uintptr(handleB))
			same = uint32(result) != 0
		})
	})
	return same
}

// Windows has no /dev/fd.
func (*Set) addInheritedInputs() {}

func isTerminalOrNull(*os.File, os.FileInfo) bool { return true }

// setReadDeadline cancels reads that are waiting, since these pipes have no deadlines.
func (o *output) setReadDeadline(deadline time.Time) {
	go func() {
		for next := time.Until(deadline); ; next = 10 * time.Millisecond {
			select {
			case <-o.done:
				return
			case <-time.After(next):
				o.expired.Store(true)
				_ = useHandle(o.pipe, func(handle windows.Handle) { _ = windows.CancelIoEx(handle, nil) })
			}
		}
	}()
}

func (o *output) read(buf []byte) (int, error) { return o.pipe.Read(buf) }

// Windows has no SIGPIPE from which to shield what the program left running.
func (*Set) startForwarder(_, _ *os.File) {}

// A lost reader shows only when the output is written.
func isReaderClosed(io.Writer) bool               { return false }
func watchReader(io.Writer, func()) (stop func()) { return func() {} }
