package retry

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// isStdoutCILog reports whether standard output and standard error both go to the
// log of a CI step, so that a failed attempt's output reaches no new reader on the
// second. A runner gives the step's shell two pipes, and writes to neither itself.
// Under $(…), "| gzip" or ">file", some ancestor shares standard error alone.
func isStdoutCILog() bool {
	// An outer "bide retry" also gives its program two pipes, but they may carry data.
	if slices.Contains([]string{"", "0", "false"}, strings.ToLower(os.Getenv("CI"))) || os.Getenv("BIDE_ATTEMPT") != "" {
		return false
	}
	own, ok := readOutputLinks("self")
	if !ok || !isPipeLink(own[0]) || !isPipeLink(own[1]) {
		return false
	}
	hasShell := false
	for pid := os.Getppid(); pid != 0; pid = readParentPID(pid) {
		links, ok := readOutputLinks(strconv.Itoa(pid))
		if links != own {
			return ok && hasShell && !slices.Contains(own[:], links[0]) && !slices.Contains(own[:], links[1])
		}
		hasShell = true
	}
	return hasShell // the runner is outside this PID namespace
}

// readOutputLinks returns the names of a process's descriptors 1 and 2, which for a
// pipe or a socket hold its inode.
func readOutputLinks(pid string) (links [2]string, ok bool) {
	for i := range links {
		var err error
		if links[i], err = os.Readlink(fmt.Sprintf("/proc/%s/fd/%d", pid, i+1)); err != nil {
			return links, false
		}
	}
	return links, true
}

// isPipeLink accepts a socket too, which is what Node.js gives a child.
func isPipeLink(link string) bool {
	return strings.HasPrefix(link, "pipe:") || strings.HasPrefix(link, "socket:")
}

// readParentPID returns -1 if the process cannot be read.
func readParentPID(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := bytes.Cut(status, []byte("\nPPid:"))
	parentPID := -1
	_, _ = fmt.Sscan(string(rest), &parentPID)
	return parentPID
}
