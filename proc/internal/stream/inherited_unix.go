//go:build unix

package stream

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// addInheritedInputs makes an input of each read-only inherited descriptor that
// Args name, as a shell's process substitution <(…) does. Others, such as the
// pipe of make's jobserver, must not be replayed.
func (s *Set) addInheritedInputs() {
	named := slices.DeleteFunc(findNamedDescriptors(s.Args), func(fd int) bool {
		flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0) // isInherited fails for a closed one
		return fd <= unix.Stderr || !isInherited(fd) || flags&unix.O_ACCMODE != unix.O_RDONLY
	})
	if len(named) == 0 {
		return
	}
	// A child's descriptors are set as one list, so that must hold all the others
	// too. Copies, because an os.File closes its descriptor.
	for fd, last := unix.Stderr+1, max(getMaxInheritedDescriptor(), slices.Max(named)); fd <= last; fd++ {
		var file *os.File
		if isInherited(fd) {
			if duplicate, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err == nil {
				file = os.NewFile(uintptr(duplicate), "/dev/fd/"+strconv.Itoa(fd))
			}
		}
		if s.inherited = append(s.inherited, file); slices.Contains(named, fd) {
			s.inputs = append(s.inputs, newInput(s, fd, file))
		}
	}
}

// findNamedDescriptors returns each N for which an argument holds /dev/fd/N or,
// as from zsh, /proc/self/fd/N.
func findNamedDescriptors(args []string) (descriptors []int) {
	for _, arg := range args {
		for _, directory := range []string{"/dev/fd/", "/proc/self/fd/"} {
			for _, rest := range strings.Split(arg, directory)[1:] {
				digits := strings.TrimSuffix(rest, strings.TrimLeft(rest, "0123456789"))
				if fd, err := strconv.ParseInt(digits, 10, 32); err == nil {
					descriptors = append(descriptors, int(fd))
				}
			}
		}
	}
	return descriptors
}

// isInherited reports whether a child would inherit fd.
func isInherited(fd int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0
}

func getMaxInheritedDescriptor() int {
	last := unix.Stderr
	entries, _ := os.ReadDir("/dev/fd") // without it, none is known
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); isInherited(fd) {
			last = max(last, fd)
		}
	}
	return last
}
