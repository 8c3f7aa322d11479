package measure

import (
	"syscall"
	"time"
)

// CPUTime returns the user and system CPU time of this process.
func CPUTime() time.Duration {
	var created, exited, kernel, user syscall.Filetime
	Check(syscall.GetProcessTimes(Must(syscall.GetCurrentProcess()), &created, &exited, &kernel, &user))
	return time.Duration(kernel.Nanoseconds() + user.Nanoseconds() - 2*new(syscall.Filetime).Nanoseconds())
}
