package statem

import (
	"context"
	"fmt"
	"log/slog"
	"time"
)

// A Kind says what led to a step. [Turn.Kind] is one of the first seven.
type Kind uint8

// The kinds.
const (
	KindInit         Kind = iota // the start, with no event
	KindCast                     // an event from Cast
	KindCall                     // an event from Call
	KindInsert                   // an event from Insert
	KindEventTimeout             // an event from SetEventTimeout
	KindStateTimeout             // an event from SetStateTimeout
	KindNamedTimeout             // an event from SetNamedTimeout
	KindEnter                    // an enter call
	KindRetry                    // an attempt failed, and a pause begins
	KindWaitEnd                  // a wait succeeded, or failed
	KindStop                     // the machine has stopped, or a supervised run has ended
)

var kindNames = [...]string{
	"init", "cast", "call", "insert", "event timeout", "state timeout", "named timeout",
	"enter", "retry", "wait end", "stop",
}

// String returns the kind in words, as in "state timeout".
func (k Kind) String() string {
	if int(k) >= len(kindNames) {
		return fmt.Sprintf("Kind(%d)", uint8(k))
	}
	return kindNames[k]
}

func (k Kind) hasEvent() bool { return KindInit < k && k < KindEnter }

// A Step describes what a machine has just done to [Spec.Trace].
type Step[S comparable, D, E any] struct {
	Kind     Kind
	From, To S
	Data     *D   // valid until Trace returns
	Waiting  bool // a wait is running after the step

	// For the kinds that have an event.
	Event     E
	Name      string // of a named timeout
	Postponed bool

	// For KindRetry.
	Attempt int // the attempt that failed, counted from 1
	Pause   time.Duration

	// Err is why an attempt or a wait failed, or why the machine stopped.
	Err error
}

func (m *Machine[S, D, E]) newStep(kind Kind, from S, err error) Step[S, D, E] {
	return Step[S, D, E]{Kind: kind, From: from, To: m.state, Data: &m.turn.Data, Waiting: m.isWaiting(), Err: err}
}

func (m *Machine[S, D, E]) traceStep(kind Kind, from S, err error) {
	if m.spec.Trace != nil {
		m.spec.Trace(m.newStep(kind, from, err))
	}
}

func (m *Machine[S, D, E]) traceEvent(msg *message[E], from S, postponed bool) {
	s := m.newStep(msg.kind, from, nil)
	s.Event, s.Name, s.Postponed = msg.event, getOrDefault(msg.name, ""), postponed
	m.spec.Trace(s)
}

func (m *Machine[S, D, E]) traceRetry(err error, pause time.Duration) {
	s := m.newStep(KindRetry, m.state, err)
	s.Attempt, s.Pause = m.wait.progress.Attempts, pause
	m.spec.Trace(s)
}

// LogSteps returns a [Spec.Trace] that logs each step: as a warning if it has
// an error, and otherwise at the debug level. A nil logger stands for
// [slog.Default].
//
// Events and data may hold secrets. So the data is never logged, and an event
// only by its type, unless it is a [slog.LogValuer] or a [fmt.Stringer].
func LogSteps[S comparable, D, E any](logger *slog.Logger) func(Step[S, D, E]) {
	return func(s Step[S, D, E]) {
		ctx, l, level := context.Background(), logger, slog.LevelDebug
		if l == nil {
			l = slog.Default()
		}
		if s.Err != nil {
			level = slog.LevelWarn
		}
		if l.Enabled(ctx, level) {
			l.LogAttrs(ctx, level, s.Kind.String(), s.appendAttrs(make([]slog.Attr, 0, 8))...)
		}
	}
}

func (s *Step[S, D, E]) appendAttrs(attrs []slog.Attr) []slog.Attr {
	attrs = append(attrs, slog.Any("state", s.To))
	if s.From != s.To {
		attrs = append(attrs, slog.Any("from", s.From))
	}
	if s.Kind.hasEvent() {
		attrs = append(attrs, slog.Attr{Key: "event", Value: describeEvent(s.Event)})
	}
	if s.Kind == KindNamedTimeout {
		attrs = append(attrs, slog.String("name", s.Name))
	}
	if s.Postponed {
		attrs = append(attrs, slog.Bool("postponed", true))
	}
	if s.Waiting {
		attrs = append(attrs, slog.Bool("waiting", true))
	}
	if s.Kind == KindRetry {
		attrs = append(attrs, slog.Int("attempt", s.Attempt), slog.Duration("pause", s.Pause))
	}
	if s.Err != nil {
		attrs = append(attrs, slog.Any("error", s.Err))
	}
	return attrs
}

func describeEvent(event any) slog.Value {
	switch e := event.(type) {
	case slog.LogValuer:
		return slog.AnyValue(e)
	case fmt.Stringer:
		return slog.StringValue(fmt.Sprint(e)) // which recovers from a nil receiver
	}
	return slog.StringValue(fmt.Sprintf("%T", event))
}
