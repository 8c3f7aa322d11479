//go:build unix

package tree

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A process is a row of the process table.
type process struct {
	pid, parent, group       int
	name                     string
	threadCount              int
	handledSignals           uint64 // bit n-1 is set if signal n is caught or blocked
	zombie, running, stopped bool

	// startTime is in the system's own unit, or zero if unknown. With pid, it
	// identifies the process.
	startTime int64

	// hidden means that the process exists, but its row cannot be read, as under
	// the hidepid option of /proc. Only pid and group are then valid.
	hidden bool
}

// findProcess is readProcess, but also finds a hidden process.
func findProcess(pid int) (p process, found bool) {
	if p, found = readProcess(pid); found {
		return p, true
	}
	group, _ := unix.Getpgid(pid)
	return process{pid: pid, group: group, hidden: true}, !errors.Is(unix.Kill(pid, 0), unix.ESRCH)
}

// A member is a process that is known to belong to the tree.
type member struct {
	process
	order            int // of discovery, so a parent precedes its children
	permissionDenied bool

	// isFrozen means that the process was seen stopped, so its row and its children
	// cannot change. Scans skip it, unless it may have adopted an orphan.
	isFrozen bool
}

// refreshState reads m's row again, and reports whether m is still alive.
func (m *member) refreshState() bool {
	current, found := findProcess(m.pid)
	if !found || current.zombie || !current.hidden && !m.hidden && current.startTime != m.startTime {
		return false
	}
	m.process = current
	return true
}

// A descendantTracker finds the members of a tree, and remembers them between scans.
type descendantTracker struct {
	root         process
	mark         string
	adopt        bool
	self         int
	session      int
	members      map[int]*member // those alive when last read
	memberCount  int             // including those that have exited
	hasHidden    bool            // a member is or was hidden
	hasChildList bool

	// excludedPIDs are zombies, and processes that cannot be members. They are
	// not read again until the set expires.
	excludedPIDs map[int]bool
	lastScan     time.Time
}

// exclusionLifetime is how long after a scan its excludedPIDs stay valid: too
// short for a pid to be freed and allocated again.
const exclusionLifetime = 50 * time.Millisecond

// newDescendantTracker returns nil if no process table describes this process's
// children.
func newDescendantTracker(t *Tree) *descendantTracker {
	self := os.Getpid()
	if !hasProcessTable(self) {
		return nil
	}
	session, _ := unix.Getsid(0)
	d := &descendantTracker{
		root: t.root.process, mark: t.mark, adopt: t.adopt, self: self, session: session,
		members: map[int]*member{}, hasChildList: hasChildLists(self),
	}
	if !t.root.hasExited() {
		d.addMember(d.root)
	}
	return d
}

func (d *descendantTracker) addMember(p process) *member {
	m := &member{process: p, order: d.memberCount}
	d.members[p.pid] = m
	d.memberCount++
	return m
}

// listMembers returns the members, parents first.
func (d *descendantTracker) listMembers() []*member {
	return slices.SortedFunc(maps.Values(d.members), func(a, b *member) int { return a.order - b.order })
}

// scanMembers calls visit for each living member, parents first, and before it lists
// that member's children. If prepare is not nil, it is called for each new child
// before any of their rows is read. scan returns consistent=false if a process exited during
// the scan, and so may have left a child unseen; the caller must then scan again.
func (d *descendantTracker) scanMembers(prepare func(pid int), visit func(*member)) (consistent bool) {
	if time.Since(d.lastScan) > exclusionLifetime {
		d.excludedPIDs = map[int]bool{}
	}
	s := &treeScan{descendantTracker: d, prepare: prepare, visit: visit, visited: map[int]bool{}, consistent: true}
	// A subreaper's orphans are its own children, so it can follow the kernel's
	// lists of children and read no unrelated process.
	readsTable := !d.adopt || !d.hasChildList || d.hasHidden
	var candidates []process
	if readsTable {
		candidates = s.readTable()
	}
	for _, m := range d.listMembers() {
		s.visitPID(m.pid)
	}
	if d.adopt && d.hasChildList {
		candidates = append(candidates, s.readAdoptedChildren()...)
	}
	slices.SortStableFunc(candidates, func(a, b process) int { return cmp.Compare(a.startTime, b.startTime) })
	for _, p := range candidates {
		switch {
		case s.visited[p.pid]:
		case d.isOrphanedMember(p):
			s.visitPID(p.pid)
		case p.zombie: // its mark can no longer be read
			s.excludeExited(p.pid)
		}
	}
	if d.lastScan = time.Now(); !s.consistent {
		d.unfreezeMembers()
	}
	return s.consistent && (readsTable || !d.hasHidden)
}

func (d *descendantTracker) unfreezeMembers() {
	for _, m := range d.members {
		m.isFrozen = false
	}
}

// A treeScan is the state of one call of scan.
type treeScan struct {
	*descendantTracker
	prepare       func(pid int)
	visit         func(*member)
	visited       map[int]bool
	tableChildren map[int][]int // by parent, if the whole table was read
	consistent    bool
}

// visitPID visits a process that belongs to the tree, and then its descendants.
func (s *treeScan) visitPID(pid int) {
	m := s.members[pid]
	if s.visited[pid] || m == nil && s.excludedPIDs[pid] {
		return
	}
	s.visited[pid] = true
	switch {
	case m == nil:
		p, found := findProcess(pid)
		if !found || p.zombie {
			s.excludeExited(pid)
			return
		}
		m = s.addMember(p)
	case m.isFrozen:
		return
	case !m.refreshState():
		delete(s.members, pid)
		s.excludeExited(pid)
		return
	}
	s.hasHidden = s.hasHidden || m.hidden
	s.visit(m)
	children := s.tableChildren[pid]
	if s.hasChildList {
		children = append(children, listChildren(m.process)...)
	}
	for _, child := range children {
		if s.prepare != nil && s.members[child] == nil && !s.excludedPIDs[child] {
			s.prepare(child)
		}
	}
	for _, child := range children {
		s.visitPID(child)
	}
}

func (s *treeScan) excludeExited(pid int) { s.excludedPIDs[pid], s.consistent = true, false }

// readAdoptedChildren reads the children of this process that it did not start,
// and that are newer than the program.
func (s *treeScan) readAdoptedChildren() (adopted []process) {
	for _, pid := range reaper.listAdoptedChildren(s.self) {
		if s.visited[pid] || s.excludedPIDs[pid] {
			continue
		}
		if p, found := findProcess(pid); !found {
			s.excludeExited(pid)
		} else if s.isNewerThanRoot(p) {
			p.parent = s.self
			adopted = append(adopted, p)
		}
	}
	return adopted
}

// readTable reads the processes that are no older than the program, and fills
// tableChildren.
func (s *treeScan) readTable() (newer []process) {
	s.tableChildren = map[int][]int{}
	// A session is inherited or created, never joined. So one that holds an older
	// process, and is not ours, holds no member: that spares most of the reading.
	foreignSessions := map[int]bool{}
	pids := listPIDs()
	// In order of allocation: up from the program's pid, and then from the lowest.
	slices.SortFunc(pids, func(a, b int) int { return cmp.Compare(uint(a-s.root.pid), uint(b-s.root.pid)) })
	for _, pid := range pids {
		if s.excludedPIDs[pid] || s.members[pid] != nil {
			continue
		}
		session, err := unix.Getsid(pid)
		if err == nil && foreignSessions[session] {
			s.excludedPIDs[pid] = true
			continue
		}
		p, found := findProcess(pid)
		switch {
		case !found:
			s.excludeExited(pid)
		case p.hidden: // only its parent's list of children can identify it
		case s.isNewerThanRoot(p):
			newer = append(newer, p)
			s.tableChildren[p.parent] = append(s.tableChildren[p.parent], pid)
		default:
			s.excludedPIDs[pid] = true
			foreignSessions[session] = err == nil && session != s.session
		}
	}
	return newer
}

// isNewerThanRoot compares start times, or else pids. Linux counts start times
// in hundredths of a second, in which pids advance by less than half their
// smallest range.
func (d *descendantTracker) isNewerThanRoot(p process) bool {
	const halfRange = 1 << 14
	distance := p.pid - d.root.pid
	switch {
	case p.startTime == 0 || d.root.startTime == 0:
		return distance >= 0 || distance < -halfRange
	case p.startTime == d.root.startTime:
		return 0 <= distance && distance < halfRange || distance < -halfRange
	}
	return p.startTime > d.root.startTime
}

// isOrphanedMember classifies a new process whose parent is no member.
func (d *descendantTracker) isOrphanedMember(p process) bool {
	if d.adopt && (p.parent != d.self || reaper.hasStarted(p.pid)) {
		return false // this process would have adopted an orphan of the tree
	}
	if hasMark, matches := d.readMark(p.pid); hasMark || !d.adopt {
		return matches
	}
	// This process also adopts the orphans of a child that it had before the
	// program, and as PID 1 any orphan. The session may identify those.
	session, err := unix.Getsid(p.pid)
	if err != nil || session == d.session || session == p.pid {
		return true
	}
	leader, hasLeader := findProcess(session)
	return !hasLeader || leader.zombie || d.members[session] != nil
}

// readMark looks for the mark's name in the environment of pid.
func (d *descendantTracker) readMark(pid int) (hasMark, matches bool) {
	name, _, ok := strings.Cut(d.mark, "=")
	if !ok {
		return false, false
	}
	for entry := range bytes.SplitSeq(readEnvironment(pid), []byte{0}) {
		if bytes.HasPrefix(entry, []byte(name+"=")) {
			return true, string(entry) == d.mark
		}
	}
	return false, false
}
