package tree

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// hasProcessTable is false without /proc, and with that of another PID
// namespace, whose numbers would name the wrong processes.
func hasProcessTable(self int) bool {
	link, err := os.Readlink("/proc/self")
	return err == nil && link == strconv.Itoa(self)
}

func listPIDs() []int { return listNumericEntries("/proc") }

func listNumericEntries(path string) (numbers []int) {
	dir, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0) // the names read before an error are valid
	for _, name := range names {
		if number, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func formatProcPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

func formatChildListPath(pid, thread int) string {
	return formatProcPath(pid, "task/"+strconv.Itoa(thread)+"/children")
}

// readProcFile returns what it could read. It makes four system calls, where
// os.ReadFile makes ten.
func readProcFile(path string) []byte {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	var content []byte
	for {
		content = slices.Grow(content, 512)
		n, _ := unix.Read(fd, content[len(content):cap(content)])
		if n <= 0 {
			return content
		}
		content = content[:len(content)+n]
	}
}

// hasChildLists reports whether the kernel was built with CONFIG_PROC_CHILDREN.
func hasChildLists(self int) bool {
	return unix.Access(formatChildListPath(self, self), unix.R_OK) == nil
}

// listChildren returns the children of all threads of p, hidden ones too.
func listChildren(p process) (children []int) {
	threads := []int{p.pid}
	if p.threadCount != 1 {
		threads = listNumericEntries(formatProcPath(p.pid, "task"))
	}
	for _, thread := range threads {
		for field := range bytes.FieldsSeq(readProcFile(formatChildListPath(p.pid, thread))) {
			if pid, err := strconv.Atoi(string(field)); err == nil && pid > 0 {
				children = append(children, pid)
			}
		}
	}
	return children
}

// A procStat holds the fields of proc_pid_stat(5), indexed by their numbers there.
type procStat [fieldEnvEnd + 1][]byte

const (
	fieldName           = 2
	fieldState          = 3
	fieldParent         = 4
	fieldGroup          = 5
	fieldTerminal       = 7
	fieldThreadCount    = 20
	fieldStartTime      = 22
	fieldVirtualSize    = 23
	fieldCodeStart      = 26
	fieldBlockedSignals = 32
	fieldCaughtSignals  = 34
	fieldEnvStart       = 50
	fieldEnvEnd         = 51
)

func (s *procStat) read(pid int) bool {
	text := readProcFile(formatProcPath(pid, "stat"))
	// The name may hold any character, parentheses too.
	nameStart, nameEnd := bytes.IndexByte(text, '(')+1, bytes.LastIndexByte(text, ')')
	if nameEnd < nameStart {
		return false
	}
	s[fieldName] = text[nameStart:nameEnd]
	return copy(s[fieldState:], bytes.Fields(text[nameEnd+1:])) > fieldStartTime-fieldState
}

func (s *procStat) getNumber(field int) int64 {
	n, _ := strconv.ParseInt(string(s[field]), 10, 64)
	return n
}

func readProcess(pid int) (process, bool) {
	var s procStat
	if !s.read(pid) {
		return process{}, false
	}
	state, threadCount := s[fieldState][0], int(s.getNumber(fieldThreadCount))
	return process{
		pid:            pid,
		parent:         int(s.getNumber(fieldParent)),
		group:          int(s.getNumber(fieldGroup)),
		name:           string(s[fieldName]),
		threadCount:    threadCount,
		handledSignals: uint64(s.getNumber(fieldBlockedSignals) | s.getNumber(fieldCaughtSignals)),
		startTime:      s.getNumber(fieldStartTime),
		running:        state == 'R',
		stopped:        state == 'T',
		// A process whose first thread has exited is in state Z too.
		zombie: (state == 'Z' || state == 'X') && threadCount <= 1,
	}, true
}

// readEnvironment returns the entries that a process started with, each ended by
// NUL. They read as empty or truncated during an exec, so it waits for that.
func readEnvironment(pid int) []byte {
	for pollInterval := 50 * time.Microsecond; ; pollInterval *= 2 {
		entries, err := os.ReadFile(formatProcPath(pid, "environ"))
		var s procStat
		if err != nil || !s.read(pid) || s.getNumber(fieldVirtualSize) == 0 || pollInterval > 250*time.Millisecond {
			return entries // it is another user's, has exited, is a kernel thread, or is blocked
		}
		if s.getNumber(fieldCodeStart) != 0 {
			if int64(len(entries)) >= s.getNumber(fieldEnvEnd)-s.getNumber(fieldEnvStart) {
				return entries
			}
		} else if state := s[fieldState][0]; state != 'R' && state != 'D' {
			return entries // no exec is in progress: this kernel reports these fields as zero
		}
		time.Sleep(pollInterval)
	}
}
