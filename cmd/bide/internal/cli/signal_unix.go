//go:build unix

package cli

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// The real-time signals of Linux that its C library leaves to programs.
const minRealTimeSignal, maxRealTimeSignal = 34, 64

func isRealTime(n int) bool {
	return runtime.GOOS == "linux" && minRealTimeSignal <= n && n <= maxRealTimeSignal
}

func lookUpSignalName(sig syscall.Signal) string {
	switch n := int(sig); {
	case n == 0:
		return "EXIT"
	case sig == syscall.SIGIO && runtime.GOOS == "linux":
		return "POLL" // as GNU's tools call it
	case !isRealTime(n):
		return strings.TrimPrefix(unix.SignalName(sig), "SIG")
	case n <= (minRealTimeSignal+maxRealTimeSignal)/2:
		return strings.TrimSuffix(fmt.Sprintf("RTMIN%+d", n-minRealTimeSignal), "+0")
	default:
		return strings.TrimSuffix(fmt.Sprintf("RTMAX%+d", n-maxRealTimeSignal), "+0")
	}
}

func lookUpSignal(name string) (syscall.Signal, bool) {
	switch name {
	case "EXIT":
		return 0, true
	case "IOT":
		return syscall.SIGABRT, true
	case "CLD":
		return syscall.SIGCHLD, true
	case "POLL":
		return syscall.SIGIO, true
	}
	for base, from := range map[string]int{"RTMIN": minRealTimeSignal, "RTMAX": maxRealTimeSignal} {
		if offset, ok := strings.CutPrefix(name, base); ok {
			n, err := strconv.Atoi(offset)
			return syscall.Signal(from + n), (offset == "" || err == nil) && isRealTime(from+n)
		}
	}
	sig := unix.SignalNum("SIG" + name)
	return sig, sig != 0
}
