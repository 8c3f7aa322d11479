package statem

import (
	"cmp"
	"errors"
)

// A Spec defines a kind of machine with states S, data D and events E. Only
// Handle is required. One Spec may start any number of machines, and must not
// change while one of them runs.
//
// A machine runs one of these functions at a time. A panic or [runtime.Goexit]
// in any of them stops it, with a [*bide.PanicError] as the reason.
type Spec[S comparable, D, E any] struct {
	// Init is the machine's first step, taken before the first enter call.
	Init func(t *Turn[S, D, E]) Next[S]

	// Handle gets every event.
	Handle func(t *Turn[S, D, E], event E) Next[S]

	// Enter is called after each state change, before any further event, with
	// the state just left. It is also called at the start and after a Repeat,
	// but at the start of a wait only if that names During.
	Enter func(t *Entry[S, D, E], from S) Stay

	// Terminate is called once, however the machine stops. A supervised machine
	// calls it at the end of each run.
	Terminate func(Exit[S, D, E])

	// Trace is called after every step. See [LogSteps] and [Recorder].
	Trace func(Step[S, D, E])

	// NonBlocking declares that none of the machine's functions ever blocks.
	// A [Call] to an idle machine then runs on the caller's goroutine even if
	// its context can be cancelled, which is several times faster.
	NonBlocking bool

	// MaxMailbox is how many casts and calls may be queued. Further senders get
	// [ErrMailboxFull]. Zero is a million.
	MaxMailbox int

	// MaxBacklog is how many postponed and inserted events the machine may
	// hold. One more stops it with [ErrBacklogFull]. Zero is a million.
	MaxBacklog int
}

// An Exit describes a machine that is stopping to [Spec.Terminate].
type Exit[S comparable, D, E any] struct {
	State S
	Data  *D
	Err   error // the reason; nil for a normal stop

	// Unhandled holds the events that were left: those postponed, those
	// inserted or about to be retried, and then the mailbox. Calls among them
	// can still be answered, and fail once Terminate returns. Before a restart,
	// the mailbox is kept for the next run instead.
	Unhandled []E
}

// Start starts a machine in the given state. It runs Init and the first enter
// call on the caller's goroutine, and returns the reason if they stop the
// machine with one.
func (s *Spec[S, D, E]) Start(state S, data D) (*Machine[S, D, E], error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	m := newMachine(s)
	return m.start(func() { m.beginRun(state, data) })
}

// start makes the first transition of a new machine.
func (m *Machine[S, D, E]) start(transition func()) (*Machine[S, D, E], error) {
	if running := m.runInline(transition); !running {
		if err := m.Err(); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func (s *Spec[S, D, E]) validate() error {
	switch {
	case s.Handle == nil:
		return errors.New("bad Spec.Handle: it is nil")
	case s.MaxMailbox < 0:
		return newNegativeError("Spec.MaxMailbox", s.MaxMailbox)
	case s.MaxBacklog < 0:
		return newNegativeError("Spec.MaxBacklog", s.MaxBacklog)
	}
	return nil
}

// getLimit returns the value of MaxMailbox or MaxBacklog, with its default.
func getLimit(setting int) int { return cmp.Or(setting, 1_000_000) }
