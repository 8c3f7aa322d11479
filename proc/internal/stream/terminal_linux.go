package stream

import (
	"os"
	"os/signal"
	"strconv"

	"golang.org/x/sys/unix"
)

const getTermiosRequest, setTermiosRequest = unix.TCGETS, unix.TCSETS

// openPseudoterminal returns a pseudoterminal with the modes and size of
// terminal, or nil if that is no terminal or the system has none to give. It is
// nobody's controlling terminal, so keys and job control stay with the real one.
func openPseudoterminal(terminal *os.File) (master, slave *os.File) {
	modes, err := unix.IoctlGetTermios(getDescriptor(terminal), getTermiosRequest)
	if err != nil {
		return nil, nil
	}
	if master, err = os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		return nil, nil
	}
	fd := getDescriptor(master)
	modes.Oflag &^= unix.OPOST // the real terminal translates the output
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	if err == nil && unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0) == nil && unix.IoctlSetTermios(fd, setTermiosRequest, modes) == nil {
		if slave, err = os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_WRONLY|unix.O_NOCTTY, 0); err == nil {
			copyWindowSize(terminal, master)
			return master, slave
		}
	}
	master.Close()
	return nil, nil
}

// forwardWindowSize resizes master whenever terminal is resized.
func forwardWindowSize(terminal, master *os.File) (stop func()) {
	return startGoroutine(func(stop <-chan struct{}) {
		resized := make(chan os.Signal, 1)
		signal.Notify(resized, unix.SIGWINCH)
		defer signal.Stop(resized)
		for {
			copyWindowSize(terminal, master)
			select {
			case <-resized:
			case <-stop:
				return
			}
		}
	})
}

func copyWindowSize(terminal, master *os.File) {
	if size, err := unix.IoctlGetWinsize(getDescriptor(terminal), unix.TIOCGWINSZ); err == nil {
		withDescriptor(master, func(fd int) { _ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, size) })
	}
}
