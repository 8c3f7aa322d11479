package spool

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

func createFile(dir string) (*os.File, error) {
	f, err := os.OpenFile(dir, os.O_RDWR|os.O_EXCL|unix.O_TMPFILE, 0o600)
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EISDIR) { // by this file system, or this kernel
		return createNamed(dir)
	}
	return f, err
}

// sendFile copies to a file inside the kernel, as far as that works. io.Copy does
// not do so for pipes.
func (f *File) sendFile(w io.Writer) (sent int64) {
	file, ok := w.(*os.File)
	if !ok || f.size == 0 {
		return 0
	}
	conn, err := file.SyscallConn()
	if err != nil {
		return 0
	}
	spoolFD := int(f.file.Fd())
	_ = conn.Write(func(fd uintptr) (done bool) {
		for sent < f.size {
			n, err := unix.Sendfile(int(fd), spoolFD, &sent, int(min(f.size-sent, 1<<30)))
			if n <= 0 && !errors.Is(err, unix.EINTR) {
				return !errors.Is(err, unix.EAGAIN)
			}
		}
		return true
	})
	return sent
}
