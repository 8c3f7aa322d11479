package spool

import (
	"crypto/rand"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// createFile has the system delete the file when its handle closes, for any reason.
func createFile(dir string) (*os.File, error) {
	const flags = os.O_RDWR | os.O_CREATE | os.O_EXCL | windows.O_FILE_FLAG_DELETE_ON_CLOSE
	return os.OpenFile(filepath.Join(dir, "bide-"+rand.Text()), flags, 0o600)
}

func (*File) sendFile(io.Writer) int64 { return 0 }
