package statem

import "slices"

// A backlog is the part of an eventQueue that many machines never need. It is
// guarded by eventQueue.mu.
type backlog[E any] struct {
	// events holds the postponed events, oldest first, and then, from firstReady
	// on, the inserted and released events in order of handling.
	events     messageList[E]
	firstReady *message[E]

	openCalls messageList[E] // calls that were handled and have no reply yet
	notFull   chan struct{}  // set while a state task waits for mailbox capacity

	haltRequested bool // the run must end before its next step, with haltReason
	haltReason    error
}

func (q *eventQueue[E]) getBacklogLocked() *backlog[E] {
	if q.backlog == nil {
		q.backlog = new(backlog[E])
	}
	return q.backlog
}

// takeReady removes the first ready event. b may be nil.
func (b *backlog[E]) takeReady() *message[E] {
	if b == nil || b.firstReady == nil {
		return nil
	}
	msg := b.firstReady
	b.firstReady = msg.next
	b.events.remove(msg)
	return msg
}

// signalNotFull wakes the state tasks that wait to cast. b may be nil.
func (b *backlog[E]) signalNotFull() {
	if b != nil && b.notFull != nil {
		close(b.notFull)
		b.notFull = nil
	}
}

// postpone appends a copy of msg to the postponed events, and returns the
// length of the backlog.
func (q *eventQueue[E]) postpone(msg *message[E]) (backlogLength int) {
	postponed := new(*msg)
	postponed.postponed = true
	q.mu.Lock()
	defer q.mu.Unlock()
	b := q.getBacklogLocked()
	if !postponed.isObsolete() {
		b.events.insertBefore(postponed, b.firstReady)
	}
	return b.events.eventCount
}

// releasePostponed makes the postponed events the first ready ones.
func (q *eventQueue[E]) releasePostponed() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.setFirstReadyLocked(q.backlog.events.head)
}

// insert makes events the first ready ones, and returns the length of the backlog.
func (q *eventQueue[E]) insert(events []E) (backlogLength int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := q.getBacklogLocked()
	for _, event := range slices.Backward(events) {
		msg := &message[E]{event: event, kind: KindInsert}
		b.events.insertBefore(msg, b.firstReady)
		q.setFirstReadyLocked(msg)
	}
	return b.events.eventCount
}

func (q *eventQueue[E]) setFirstReadyLocked(msg *message[E]) {
	q.backlog.firstReady = msg
	q.hasPriorityWork.Store(true)
	q.addWorkLocked()
}

// addOpenCall keeps c, unless it has an outcome, so that it fails if the run ends.
func (q *eventQueue[E]) addOpenCall(c *call) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if c.flags.Or(flagOpen)&flagClaimed == 0 {
		q.getBacklogLocked().openCalls.insertBefore(&message[E]{call: c}, nil)
	}
}
