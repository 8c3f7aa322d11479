package statem

// A message is an event with its origin, or a callback that the machine sends
// to itself.
type message[E any] struct {
	event      E
	laterCasts []E        // in the mailbox, casts that arrived right after event
	call       *call      // set for a KindCall event
	name       *string    // set for a KindNamedTimeout event
	task       *stateTask // set for an event that a state task cast
	callback   func()     // if set, the message has no event
	kind       Kind
	postponed  bool // the event was postponed at least once

	// arrival orders a mailbox message against expired timeouts. It is
	// immediately unless the message was posted while eventQueue.timerFired.
	arrival instant

	list       *messageList[E] // nil unless the message is in a list
	prev, next *message[E]
}

// isObsolete reports whether the event must be dropped, because its caller has
// returned or the state of the task that cast it was left.
func (msg *message[E]) isObsolete() bool {
	return msg.call != nil && msg.call.isAbandoned() || msg.task != nil && msg.task.isStateLeft()
}

// isBatchable reports whether msg is a cast with no property but its event.
func (msg *message[E]) isBatchable() bool {
	return msg.kind == KindCast && msg.task == nil && msg.arrival == immediately
}

// A messageList is a doubly linked list, so that a cancelled call can be
// removed in constant time. Unlike container/list, it needs one allocation for
// each message and none while it is empty.
type messageList[E any] struct {
	head, tail *message[E]
	eventCount int // callbacks are not counted
}

// insertBefore links msg ahead of next, or at the tail if next is nil.
func (l *messageList[E]) insertBefore(msg, next *message[E]) {
	msg.list, msg.next = l, next
	if next == nil {
		msg.prev, l.tail = l.tail, msg
	} else {
		msg.prev, next.prev = next.prev, msg
	}
	if msg.prev == nil {
		l.head = msg
	} else {
		msg.prev.next = msg
	}
	if msg.callback == nil {
		l.eventCount += 1 + len(msg.laterCasts)
	}
	if msg.call != nil {
		msg.call.message = msg
	}
}

func (l *messageList[E]) remove(msg *message[E]) {
	if msg.prev == nil {
		l.head = msg.next
	} else {
		msg.prev.next = msg.next
	}
	if msg.next == nil {
		l.tail = msg.prev
	} else {
		msg.next.prev = msg.prev
	}
	if msg.callback == nil {
		l.eventCount -= 1 + len(msg.laterCasts)
	}
	if msg.call != nil {
		msg.call.message = nil
	}
	msg.list, msg.prev, msg.next = nil, nil, nil
}
