//go:build unix && !linux

package spool

import (
	"io"
	"os"
)

func createFile(dir string) (*os.File, error) { return createNamed(dir) }

func (*File) sendFile(io.Writer) int64 { return 0 }
