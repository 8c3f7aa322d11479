package statem

import (
	"container/heap"
	"time"
)

// A timeoutSet holds a machine's timeouts. They expire in order of deadline and
// then of setting, so those of length zero need no list of their own.
type timeoutSet[E any] struct {
	event, state timeout[E]
	named        *namedTimeouts[E] // nil until it is needed
	lastSequence uint64
}

type timeout[E any] struct {
	event    E
	duration time.Duration
	deadline instant // valid while it is running
	sequence uint64  // the order of setting
	phase    timeoutPhase
}

type timeoutPhase uint8

const (
	timeoutUnset   timeoutPhase = iota
	timeoutPending              // set by the current transition, at whose end it starts
	timeoutRunning
)

func (t *timeout[E]) cancel() {
	if t.phase != timeoutUnset {
		*t = timeout[E]{}
	}
}

func (t *timeout[E]) getDeadline() instant {
	if t.phase != timeoutRunning {
		return never
	}
	return t.deadline
}

func (t *timeout[E]) expiresBefore(other *timeout[E]) bool {
	deadline, otherDeadline := t.getDeadline(), other.getDeadline()
	return deadline < otherDeadline || deadline == otherDeadline && t.sequence < other.sequence
}

// startPending gives a pending timeout its deadline. It returns that deadline
// if a timer is needed for it, and otherwise never.
func (t *timeout[E]) startPending(now instant) instant {
	if t.phase != timeoutPending {
		return never
	}
	t.phase = timeoutRunning
	if t.duration <= 0 {
		t.deadline = immediately
		return never
	}
	t.deadline = now.add(t.duration)
	return t.deadline
}

func (s *timeoutSet[E]) set(t *timeout[E], duration time.Duration, event E) {
	s.lastSequence++
	*t = timeout[E]{event: event, duration: duration, sequence: s.lastSequence, phase: timeoutPending}
}

func (s *timeoutSet[E]) hasPending() bool {
	return s.event.phase == timeoutPending || s.state.phase == timeoutPending || s.named != nil && len(s.named.pending) > 0
}

// startPending starts the pending timeouts, and returns the earliest deadline
// among them that needs a timer.
func (s *timeoutSet[E]) startPending(now instant) instant {
	earliest := min(s.event.startPending(now), s.state.startPending(now))
	if s.named == nil {
		return earliest
	}
	for _, t := range s.named.pending {
		if t.phase == timeoutPending {
			earliest = min(earliest, t.startPending(now))
			heap.Push(&s.named.running, t)
		}
	}
	clear(s.named.pending)
	s.named.pending = s.named.pending[:0]
	return earliest
}

func (s *timeoutSet[E]) getEarliestDeadline() instant {
	earliest := min(s.event.getDeadline(), s.state.getDeadline())
	if t := s.named.getEarliest(); t != nil {
		return min(earliest, t.deadline)
	}
	return earliest
}

// takeEarliest removes the earliest timeout, and returns its event.
func (s *timeoutSet[E]) takeEarliest() message[E] {
	earliest, kind := &s.event, KindEventTimeout
	if s.state.expiresBefore(earliest) {
		earliest, kind = &s.state, KindStateTimeout
	}
	if t := s.named.getEarliest(); t != nil && t.expiresBefore(earliest) {
		defer s.cancelNamed(t.name)
		return message[E]{event: t.event, kind: KindNamedTimeout, name: &t.name}
	}
	defer earliest.cancel()
	return message[E]{event: earliest.event, kind: kind}
}

type namedTimeouts[E any] struct {
	byName  map[string]*namedTimeout[E]
	running timeoutHeap[E]
	pending []*namedTimeout[E]
}

type namedTimeout[E any] struct {
	timeout[E]
	name      string
	heapIndex int
}

// maxIdleCapacity is the largest capacity that an empty namedTimeouts keeps.
const maxIdleCapacity = 16

func (s *timeoutSet[E]) setNamed(name string, duration time.Duration, event E) {
	if s.named == nil {
		s.named = &namedTimeouts[E]{byName: make(map[string]*namedTimeout[E])}
	}
	named := s.named
	t := named.byName[name]
	switch {
	case t == nil:
		t = &namedTimeout[E]{name: name}
		named.byName[name] = t
	case t.phase == timeoutRunning:
		heap.Remove(&named.running, t.heapIndex)
	}
	if t.phase != timeoutPending {
		named.pending = append(named.pending, t)
	}
	s.set(&t.timeout, duration, event)
}

func (s *timeoutSet[E]) cancelNamed(name string) {
	named := s.named
	if named == nil || named.byName[name] == nil {
		return
	}
	t := named.byName[name]
	if t.phase == timeoutRunning {
		heap.Remove(&named.running, t.heapIndex)
	}
	t.cancel()
	delete(named.byName, name)
	if len(named.byName) == 0 && cap(named.running)+cap(named.pending) > maxIdleCapacity {
		s.named = nil // a map never shrinks
	}
}

func (n *namedTimeouts[E]) getEarliest() *namedTimeout[E] {
	if n == nil || len(n.running) == 0 {
		return nil
	}
	return n.running[0]
}

// timeoutHeap is a [heap.Interface], ordered by expiresBefore.
type timeoutHeap[E any] []*namedTimeout[E]

func (h *timeoutHeap[E]) Len() int           { return len(*h) }
func (h *timeoutHeap[E]) Less(i, j int) bool { return (*h)[i].expiresBefore(&(*h)[j].timeout) }

func (h *timeoutHeap[E]) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].heapIndex, s[j].heapIndex = i, j
}

func (h *timeoutHeap[E]) Push(x any) {
	t := x.(*namedTimeout[E])
	t.heapIndex = len(*h)
	*h = append(*h, t)
}

func (h *timeoutHeap[E]) Pop() any {
	s, last := *h, len(*h)-1
	t := s[last]
	s[last], *h = nil, s[:last]
	return t
}
