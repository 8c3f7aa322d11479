//go:build !linux

package testserver

import "syscall"

func newProcessAttributes(syscall.Signal) *syscall.SysProcAttr { return nil }

func chownToServerUser(string) error { return nil }
