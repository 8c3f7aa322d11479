//go:build unix

package probe

import "syscall"

const errRefused = syscall.ECONNREFUSED

// getOpenFileLimit returns how many files the process may have open.
func getOpenFileLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return 1024
	}
	return int(min(limit.Cur, 1<<16))
}
