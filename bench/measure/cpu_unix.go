//go:build unix

package measure

import (
	"syscall"
	"time"
)

// CPUTime returns the user and system CPU time of this process.
func CPUTime() time.Duration {
	var usage syscall.Rusage
	Check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
