//go:build !linux

package stream

import "os"

func openPseudoterminal(*os.File) (master, slave *os.File) { return nil, nil }

func forwardWindowSize(_, _ *os.File) (stop func()) { return func() {} }
