// Package spool keeps a stream in a private temporary file that has no name, so
// that it cannot outlive the process.
package spool

import (
	"errors"
	"fmt"
	"io"
	"os"
)

// A File is written from start to end, and can be copied out many times. It
// touches the disk only once it is written to.
type File struct {
	Limit int64 // the most bytes that it takes

	file *os.File
	size int64
}

// Size returns how many bytes are kept.
func (f *File) Size() int64 { return f.size }

// Write keeps as much of p as the limit and the disk allow.
func (f *File) Write(p []byte) (int, error) {
	if err := f.reserveSpace(len(p)); err != nil {
		return 0, err
	}
	n, err := f.file.WriteAt(p, f.size)
	f.size += int64(n)
	return n, hidePath(err)
}

func (f *File) reserveSpace(n int) (err error) {
	if int64(n) > f.Limit-f.size {
		return fmt.Errorf("it is over the limit of %s", formatSize(f.Limit))
	}
	if f.file == nil {
		f.file, err = createFile(os.TempDir())
	}
	return hidePath(err)
}

// hidePath keeps the value of TMPDIR, as of any variable, out of messages.
func hidePath(err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return fmt.Errorf("temporary directory: %w", pathErr.Err)
	}
	return err
}

func formatSize(n int64) string {
	if n%(1<<30) == 0 {
		return fmt.Sprint(n>>30, " GiB")
	}
	return fmt.Sprint(n, " bytes")
}

// WriteTo copies all that is kept to w.
func (f *File) WriteTo(w io.Writer) (int64, error) {
	sent := f.sendFile(w)
	if sent == f.size {
		return sent, nil
	}
	// An ordinary copy also reports whatever error stopped sendFile.
	rest := io.NewSectionReader(f.file, sent, f.size-sent)
	n, err := io.CopyBuffer(struct{ io.Writer }{w}, rest, make([]byte, min(rest.Size(), 256<<10)))
	return sent + n, err
}

// Reset drops what is kept. The file is not truncated and used again, because
// a pipe may still refer to its pages.
func (f *File) Reset() {
	if f.file != nil {
		f.file.Close()
	}
	f.file, f.size = nil, 0
}
