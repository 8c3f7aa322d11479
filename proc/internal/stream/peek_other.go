//go:build !linux && !windows

package stream

import "os"

// newPeeker returns nil: these systems cannot copy from a pipe without taking.
func (*input) newPeeker(*os.File, os.FileInfo) source { return nil }

func growPipe(*os.File) {}
