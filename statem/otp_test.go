package statem_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bide/bide/statem"
)

// A scenario is a recording of gen_statem: see testdata/FORMAT.md.
type scenario struct {
	Name   string
	Script struct {
		StateEnter bool `json:"state_enter"`
		Init       scriptStep
		Steps      []scriptStep
	}
	Inputs []traceEntry
	Trace  []traceEntry
}

type scriptStep struct {
	Do, State string
	Actions   []scriptAction
}

type scriptAction struct {
	Op, Kind, Name   string
	ID, Ticks, Value int
}

type traceEntry struct {
	At                      int
	Kind, Name, From, State string
	ID, Value               int
}

type numberedEvent struct {
	statem.Request[int]
	id int
}

type (
	otpTurn  = statem.Turn[string, struct{}, *numberedEvent]
	otpEntry = statem.Entry[string, struct{}, *numberedEvent]
)

const tick = 100 * time.Millisecond

var otpKinds = map[statem.Kind]string{
	statem.KindCast: "cast", statem.KindCall: "call", statem.KindInsert: "internal",
	statem.KindEventTimeout: "event_timeout", statem.KindStateTimeout: "state_timeout",
	statem.KindNamedTimeout: "named_timeout",
}

// TestOTPTraces replays testdata/public.jsonl, or the file named in STATEM_TRACES.
func TestOTPTraces(t *testing.T) {
	file, err := os.Open(cmp.Or(os.Getenv("STATEM_TRACES"), "testdata/public.jsonl"))
	requireNoError(t, err)
	defer file.Close()
	count := 0
	for decoder := json.NewDecoder(file); decoder.More(); count++ {
		var s scenario
		requireNoError(t, decoder.Decode(&s))
		t.Run(s.Name, func(t *testing.T) {
			// Calls are handled on their own goroutines in one run, and on the
			// machine's in the other.
			for _, inline := range []bool{false, true} {
				synctest.Test(t, func(t *testing.T) { replayScenario(t, &s, inline) })
			}
		})
	}
	if count == 0 {
		t.Fatal("the file holds no scenario")
	}
}

// A scriptPlayer runs a script, and logs the trace.
type scriptPlayer struct {
	t     *testing.T
	start time.Time
	steps []scriptStep
	calls map[int]*numberedEvent

	mu   sync.Mutex
	gate chan struct{} // closed unless a batch is being sent
	log  []traceEntry
}

func (p *scriptPlayer) logf(e traceEntry) {
	elapsed := time.Since(p.start)
	if elapsed%tick != 0 {
		p.t.Errorf("%+v happened between ticks, at %v", e, elapsed)
	}
	e.At = int(elapsed / tick)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.log = append(p.log, e)
}

// recordInvocation logs a call of a handler, and returns its step.
func (p *scriptPlayer) recordInvocation(e traceEntry) scriptStep {
	p.mu.Lock()
	gate := p.gate
	p.mu.Unlock()
	<-gate
	p.logf(e)
	if len(p.steps) == 0 {
		p.t.Errorf("the script has no step for %+v", e)
		return scriptStep{Do: "stop"}
	}
	step := p.steps[0]
	p.steps = p.steps[1:]
	return step
}

// applyAction takes an action that enter calls may take too.
func (p *scriptPlayer) applyAction(t *otpEntry, a scriptAction) {
	d, event := time.Duration(a.Ticks)*tick, &numberedEvent{id: a.ID}
	switch a.Op + " " + a.Kind {
	case "reply ":
		p.calls[a.ID].Reply(a.Value)
	case "set event_timeout":
		t.SetEventTimeout(d, event)
	case "set state_timeout":
		t.SetStateTimeout(d, event)
	case "set named_timeout":
		t.SetNamedTimeout(a.Name, d, event)
	case "cancel event_timeout":
		t.CancelEventTimeout()
	case "cancel state_timeout":
		t.CancelStateTimeout()
	case "cancel named_timeout":
		t.CancelNamedTimeout(a.Name)
	default:
		p.t.Errorf("unknown action %+v", a)
	}
}

func (p *scriptPlayer) applyStep(t *otpTurn, step scriptStep) statem.Next[string] {
	next := map[string]statem.Next[string]{
		"keep": t.Keep(), "next": t.Goto(step.State), "repeat": t.Repeat(), "stop": t.Stop(nil),
	}[step.Do]
	for _, a := range step.Actions {
		switch a.Op {
		case "postpone":
			next = next.Postpone()
		case "insert":
			t.Insert(&numberedEvent{id: a.ID})
		default:
			p.applyAction(&t.Entry, a)
		}
	}
	return next
}

func (p *scriptPlayer) handle(t *otpTurn, e *numberedEvent) statem.Next[string] {
	if t.Kind() == statem.KindCall {
		p.calls[e.id] = e
	}
	return p.applyStep(t, p.recordInvocation(traceEntry{Kind: otpKinds[t.Kind()], Name: t.Name(), ID: e.id, State: t.State()}))
}

func (p *scriptPlayer) enter(t *otpEntry, from string) statem.Stay {
	step := p.recordInvocation(traceEntry{Kind: "enter", From: from, State: t.State()})
	for _, a := range step.Actions {
		p.applyAction(t, a)
	}
	return map[string]statem.Stay{"keep": t.Keep(), "repeat": t.Repeat(), "stop": t.Stop(nil)}[step.Do]
}

func (p *scriptPlayer) send(m *statem.Machine[string, struct{}, *numberedEvent], in traceEntry) {
	var value int
	var err error
	if in.Kind == "cast" {
		err = m.Cast(&numberedEvent{id: in.ID})
	} else {
		value, err = statem.Call(p.t.Context(), m, &numberedEvent{id: in.ID})
	}
	switch {
	case err != nil && !errors.Is(err, statem.ErrStopped):
		p.t.Errorf("input %d: %v", in.ID, err)
	case in.Kind == "cast":
	case err != nil:
		p.logf(traceEntry{Kind: "failed", ID: in.ID})
	default:
		p.logf(traceEntry{Kind: "reply", ID: in.ID, Value: value})
	}
}

func replayScenario(t *testing.T, s *scenario, inline bool) {
	p := &scriptPlayer{t: t, start: time.Now(), steps: s.Script.Steps, calls: map[int]*numberedEvent{}, gate: make(chan struct{})}
	close(p.gate)
	spec := statem.Spec[string, struct{}, *numberedEvent]{
		Init:   func(t *otpTurn) statem.Next[string] { return p.applyStep(t, s.Script.Init) },
		Handle: p.handle,
		Terminate: func(x statem.Exit[string, struct{}, *numberedEvent]) {
			p.logf(traceEntry{Kind: "stop", State: x.State})
		},
		NonBlocking: inline,
	}
	if s.Script.StateEnter {
		spec.Enter = p.enter
	}
	m, err := spec.Start(s.Script.Init.State, struct{}{})
	requireNoError(t, err)
	sleepUntil := func(at int) { advanceTime(time.Duration(at)*tick - time.Since(p.start)) }

	for inputs := s.Inputs; len(inputs) > 0; {
		at, gate := inputs[0].At, make(chan struct{})
		sleepUntil(at)
		p.mu.Lock()
		p.gate = gate
		p.mu.Unlock()
		for ; len(inputs) > 0 && inputs[0].At == at; inputs = inputs[1:] {
			go p.send(m, inputs[0])
			synctest.Wait()
		}
		close(gate)
	}
	sleepUntil(100)

	actual, actualAnswers := splitAnswers(p.log)
	expected, expectedAnswers := splitAnswers(s.Trace)
	assertEqual(t, "steps left", len(p.steps), 0)
	assertEqual(t, "trace", actual, expected)
	assertEqual(t, "answers", actualAnswers, expectedAnswers)
	requireNoError(t, m.Stop(t.Context()))
	synctest.Wait()
}

// splitAnswers sets apart what callers saw, which comes in no fixed order.
func splitAnswers(trace []traceEntry) (rest, answers []traceEntry) {
	for _, e := range trace {
		if e.Kind == "reply" || e.Kind == "failed" {
			answers = append(answers, e)
		} else {
			rest = append(rest, e)
		}
	}
	slices.SortFunc(answers, func(a, b traceEntry) int { return a.ID - b.ID })
	return rest, answers
}
