//go:build unix

package timeout

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// createProcessGroup makes a process group of our own, as GNU timeout does, for scripts
// that signal it as one. Under a terminal that would put us in the background,
// where reading stops the program and Ctrl-C does not reach it.
func createProcessGroup() {
	tty, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil {
		unix.Close(tty)
		ignoreTerminalStops()
		return
	}
	_ = unix.Setpgid(0, 0) // a session's leader may not, and need not
}

// ignoreTerminalStops lets the timeout expire in a background job too, whose whole group
// is stopped when the program touches the terminal. The signals are caught at
// first, or the program would inherit that they are ignored.
func ignoreTerminalStops() {
	stops := make(chan os.Signal, 1)
	signal.Notify(stops, unix.SIGTTIN, unix.SIGTTOU)
	go func() {
		<-stops
		signal.Ignore(unix.SIGTTIN, unix.SIGTTOU)
	}()
}
