package statem

import (
	"sync"
	"sync/atomic"
)

// An eventQueue holds every message that a machine has accepted and not
// finished, and decides which goroutine owns the machine.
//
// Only the owner runs the machine's functions. A goroutine becomes the owner
// when a method returns acquired=true, and must then run the machine, or pass it
// to a new goroutine, until takeNext or tryRelease releases it. The owner of a
// stopped machine never releases it.
type eventQueue[E any] struct {
	mu         sync.Mutex
	mailbox    messageList[E]
	maxEvents  int           // Spec.MaxMailbox
	closedErr  error         // if set, the machine will not restart, and senders get this error
	ownership  atomic.Uint32 // changed under mu, except by tryAcquire and tryRelease
	suspended  bool          // between two runs of a supervised machine: the mailbox is not read
	timerFired bool          // the machine's timer has fired and is not armed again yet

	backlog *backlog[E] // nil until it is needed

	// castBatch holds casts that the owner has removed from the head of the
	// mailbox and reads without mu, until hasPriorityWork is set. A lock for each
	// cast would make the owner contend with the senders.
	castBatch       []E
	castBatchLength atomic.Int32 // len(castBatch), for other goroutines
	hasPriorityWork atomic.Bool  // there may be a halt request or a ready event
}

// The values of eventQueue.ownership.
const (
	ownedWithoutWork uint32 = iota // as a new machine is
	ownedWithWork                  // only takeNext may release it
	unownedIdle                    // the queue has nothing to handle
	unownedSuspended
)

// maxCastBatch is the most casts that one message holds.
const maxCastBatch = 256

// addWorkLocked keeps the owner from releasing the machine or, if there is no
// owner, makes the caller the owner.
func (q *eventQueue[E]) addWorkLocked() (acquired bool) {
	if q.ownership.Load() == ownedWithWork {
		return false
	}
	previous := q.ownership.Swap(ownedWithWork)
	return previous == unownedIdle || previous == unownedSuspended
}

// tryAcquire makes the caller the owner of an idle machine.
func (q *eventQueue[E]) tryAcquire() (acquired bool) {
	return q.ownership.CompareAndSwap(unownedIdle, ownedWithoutWork)
}

// tryRelease gives up ownership, unless the queue may have work.
func (q *eventQueue[E]) tryRelease() (released bool) {
	return q.ownership.CompareAndSwap(ownedWithoutWork, unownedIdle)
}

// post appends a copy of msg to the mailbox, unless that is closed or full.
func (q *eventQueue[E]) post(msg *message[E]) (acquired bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closedErr != nil:
		return false, q.closedErr
	case msg.task != nil && msg.task.ctx.Err() != nil:
		return false, msg.task.ctx.Err()
	case msg.callback == nil && q.isFullLocked():
		return false, ErrMailboxFull
	}
	q.appendLocked(msg)
	return !q.suspended && q.addWorkLocked(), nil
}

// postFinal appends a callback and closes the mailbox, unless that is closed.
func (q *eventQueue[E]) postFinal(callback func()) (acquired bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closedErr == nil {
		q.closedErr = ErrStopped
		q.appendLocked(&message[E]{callback: callback})
	}
	return q.addWorkLocked()
}

func (q *eventQueue[E]) appendLocked(msg *message[E]) {
	msg.arrival = immediately
	if q.timerFired {
		msg.arrival = readClock()
	}
	if tail := q.mailbox.tail; tail != nil && tail.isBatchable() && msg.isBatchable() && len(tail.laterCasts) < maxCastBatch {
		tail.laterCasts = append(tail.laterCasts, msg.event)
		q.mailbox.eventCount++
		return
	}
	q.mailbox.insertBefore(new(*msg), nil)
}

func (q *eventQueue[E]) getMailboxLengthLocked() int {
	return q.mailbox.eventCount + int(q.castBatchLength.Load())
}

// isFullLocked reads castBatchLength only near the limit, as the owner keeps writing it.
func (q *eventQueue[E]) isFullLocked() bool {
	return q.mailbox.eventCount+maxCastBatch >= q.maxEvents && q.getMailboxLengthLocked() >= q.maxEvents
}

// getNotFullSignal returns a channel that is closed when the mailbox may have
// capacity, or nil if it has now.
func (q *eventQueue[E]) getNotFullSignal() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.isFullLocked() {
		return nil
	}
	b := q.getBacklogLocked()
	if b.notFull == nil {
		b.notFull = make(chan struct{})
	}
	return b.notFull
}

// markTimerFired records that a deadline may have passed.
func (q *eventQueue[E]) markTimerFired() (acquired bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.timerFired = true
	return q.addWorkLocked()
}

// An action is what the owner must do next.
type action uint8

const (
	actionHandleMessage action = iota
	actionHandleBatchedCast
	actionHandleDeadline // deliver the earliest timeout, or make the next attempt
	actionArmTimer
	actionHalt
	actionReturn // the machine was released
)

// takeNext implements the order of events. deadline is the earliest among the
// machine's timeouts and pauses.
func (q *eventQueue[E]) takeNext(deadline instant) (action, *message[E]) {
	if len(q.castBatch) > 0 && deadline != immediately && !q.hasPriorityWork.Load() {
		return actionHandleBatchedCast, nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.backlog.signalNotFull()
	if q.mustHaltLocked() {
		return actionHalt, nil
	}
	if msg := q.backlog.takeReady(); msg != nil {
		return actionHandleMessage, msg
	}
	if q.hasPriorityWork.Load() {
		q.hasPriorityWork.Store(false)
	}
	switch msg := q.mailbox.head; {
	case deadline == immediately:
		return actionHandleDeadline, nil
	case q.timerFired && deadline > readClock():
		q.timerFired = false
		return actionArmTimer, nil
	case len(q.castBatch) > 0:
		return actionHandleBatchedCast, nil
	case msg != nil && !q.suspended:
		if deadline <= msg.arrival {
			return actionHandleDeadline, nil
		}
		if q.mailbox.remove(msg); msg.laterCasts != nil {
			q.setCastBatch(msg.laterCasts)
			msg.laterCasts = nil
		}
		return actionHandleMessage, msg
	case q.timerFired:
		return actionHandleDeadline, nil
	case q.suspended:
		q.ownership.Store(unownedSuspended)
	default:
		q.ownership.Store(unownedIdle)
	}
	return actionReturn, nil
}

func (q *eventQueue[E]) mustHaltLocked() bool {
	return q.backlog != nil && q.backlog.haltRequested || q.suspended && q.closedErr != nil
}

func (q *eventQueue[E]) takeBatchedCast() (event E) {
	event, q.castBatch[0] = q.castBatch[0], event
	q.setCastBatch(q.castBatch[1:])
	return event
}

func (q *eventQueue[E]) setCastBatch(casts []E) {
	if q.castBatch = casts; len(casts) == 0 {
		q.castBatch = nil
	}
	q.castBatchLength.Store(int32(len(casts)))
}

// removeCall frees what the queue holds of a call whose caller is returning.
func (q *eventQueue[E]) removeCall(c *call) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if msg, ok := c.message.(*message[E]); ok {
		q.removeLocked(msg)
	}
}

func (q *eventQueue[E]) removeLocked(msg *message[E]) {
	if b := q.backlog; b != nil && msg == b.firstReady {
		b.firstReady = msg.next
	}
	msg.list.remove(msg)
	q.backlog.signalNotFull()
}

// requestHalt ends the run before its next step. If final is set, the mailbox
// closes and the machine will not restart.
func (q *eventQueue[E]) requestHalt(reason error, final bool) (acquired bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := q.getBacklogLocked()
	b.haltRequested, b.haltReason = true, joinErrors(b.haltReason, reason)
	q.hasPriorityWork.Store(true)
	if final {
		q.closedErr = wrapReason(ErrStopped, reason)
	}
	return q.addWorkLocked()
}

// suspend stops the reading of the mailbox at the end of a run. It returns the
// reason given to requestHalt, and whether the mailbox is closed.
func (q *eventQueue[E]) suspend() (closed bool, haltReason error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if casts := q.castBatch; len(casts) > 0 {
		q.mailbox.insertBefore(&message[E]{event: casts[0], laterCasts: casts[1:], kind: KindCast, arrival: immediately}, q.mailbox.head)
		q.setCastBatch(nil)
	}
	q.addWorkLocked()
	if b := q.backlog; b != nil {
		haltReason, b.haltRequested, b.haltReason = b.haltReason, false, nil
	}
	q.suspended = true
	return q.closedErr != nil, haltReason
}

// resume lets a new run read the mailbox, unless the machine was told to stop.
func (q *eventQueue[E]) resume() (resumed bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.suspended = q.mustHaltLocked()
	return !q.suspended
}

// close refuses further messages with err.
func (q *eventQueue[E]) close(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closedErr = err
}

// drain removes what belongs to a run that has ended, and returns its unhandled
// events and its calls. With keepMailbox, casts and calls from outside the
// machine stay in the mailbox for the next run.
func (q *eventQueue[E]) drain(keepMailbox bool) (unhandled []E, calls []*call) {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := q.getBacklogLocked()
	for _, list := range []*messageList[E]{&b.events, &q.mailbox, &b.openCalls} {
		for next := list.head; next != nil; {
			msg := next
			next = msg.next
			if keepMailbox && list == &q.mailbox && msg.callback == nil && msg.task == nil {
				continue
			}
			q.removeLocked(msg)
			if msg.call != nil {
				calls = append(calls, msg.call)
			}
			if list != &b.openCalls && msg.callback == nil && !msg.isObsolete() {
				unhandled = append(append(unhandled, msg.event), msg.laterCasts...)
			}
		}
	}
	b.signalNotFull()
	if !b.haltRequested {
		q.backlog = nil
	}
	return unhandled, calls
}

func (q *eventQueue[E]) getLengths() (mailboxLength, backlogLength int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.backlog != nil {
		backlogLength = q.backlog.events.eventCount
	}
	return q.getMailboxLengthLocked(), backlogLength
}
