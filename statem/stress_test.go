package statem_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/internal/soak"
	"github.com/bide/bide/statem"
)

// A trackedEvent records its own outcome.
type trackedEvent struct {
	statem.Request[*trackedEvent]
	sender, number int
	seen           bool // by the handler, which may have postponed it
	finishCount    int  // crashName often it was handled for good, or given to Terminate
	replyCount     atomic.Int32

	fromTask bool
	visit    int // if fromTask, the value of visitCount in the task's state

	outcome error // the sender's
	called  bool
}

// A stressHarness is one machine under random load, in real time. Its random numbers,
// like its other plain fields, are the machine's alone, so the race detector
// also checks that handlers never overlap.
type stressHarness struct {
	t            *testing.T
	rng          *rand.Rand
	crashPercent float64
	wait         statem.Wait[int, int]
	lastNumbers  [senderCount]int
	held         []*trackedEvent
	inserted     []*trackedEvent
	timeouts     map[statem.Kind]*trackedEvent

	visitCount int // state changes and restarts so far
	taskEvents [][]trackedEvent
	tasks      sync.WaitGroup

	opened, closed atomic.Int64
	repliers       sync.WaitGroup
}

type (
	stressTurn = statem.Turn[int, int, *trackedEvent]
	stressExit = statem.Exit[int, int, *trackedEvent]
)

const senderCount = 6

func (s *stressHarness) drawChance(percent float64) bool { return s.rng.Float64()*100 < percent }
func drawDuration(rng *rand.Rand) time.Duration {
	return time.Duration(rng.IntN(4)) * 20 * time.Microsecond
}

func (p *trackedEvent) sendReply() {
	if p.Reply(p) {
		p.replyCount.Add(1)
	}
}

// checkDelivery checks that an event comes in order, and is not a cancelled timeout.
func (s *stressHarness) checkDelivery(t *stressTurn, p *trackedEvent) {
	switch kind := t.Kind(); {
	case p.fromTask:
		if p.visit != s.visitCount {
			s.t.Errorf("an event of visit %d was delivered in visit %d", p.visit, s.visitCount)
		}
	case p.seen:
	case kind == statem.KindCast || kind == statem.KindCall:
		if p.number <= s.lastNumbers[p.sender] {
			s.t.Errorf("sender %d: event %d came after %d", p.sender, p.number, s.lastNumbers[p.sender])
		}
		s.lastNumbers[p.sender] = p.number
	case kind != statem.KindInsert && s.timeouts[kind] != p:
		s.t.Errorf("a stale %v was delivered", kind)
	}
	p.seen = true
	delete(s.timeouts, statem.KindEventTimeout)
}

func (s *stressHarness) recordStateChange() {
	s.visitCount++
	delete(s.timeouts, statem.KindStateTimeout)
}

// startTask starts a state task that casts a few events, and may panic.
func (s *stressHarness) startTask(t *stressTurn) {
	events, visit, mustPanic := make([]trackedEvent, 3), s.visitCount, s.drawChance(s.crashPercent)
	s.taskEvents = append(s.taskEvents, events)
	s.tasks.Add(1)
	t.StartStateTask(func(ctx context.Context, cast func(*trackedEvent) error) {
		defer s.tasks.Done()
		for i := range events {
			p := &events[i]
			p.fromTask, p.visit = true, visit
			p.outcome = cast(p)
		}
		if mustPanic {
			panic(errDown)
		}
		<-ctx.Done()
	})
}

func (s *stressHarness) handle(t *stressTurn, p *trackedEvent) statem.Next[int] {
	s.checkDelivery(t, p)
	next := t.Keep()
	switch {
	case s.drawChance(20):
		to := s.rng.IntN(3)
		if next = t.Goto(to); to != t.State() {
			s.recordStateChange()
		}
	case s.drawChance(25):
		if next = t.Wait(&s.wait); !t.Waiting() {
			s.recordStateChange()
		}
	case s.drawChance(s.crashPercent):
		next = t.Stop(errDown)
	}
	switch timeout := new(trackedEvent); s.rng.IntN(12) {
	case 0:
		s.timeouts[statem.KindEventTimeout] = timeout
		t.SetEventTimeout(drawDuration(s.rng), timeout)
	case 1:
		s.timeouts[statem.KindStateTimeout] = timeout
		t.SetStateTimeout(drawDuration(s.rng), timeout)
	case 2:
		s.timeouts[statem.KindNamedTimeout] = timeout
		t.SetNamedTimeout("x", drawDuration(s.rng), timeout)
	case 3:
		delete(s.timeouts, statem.KindNamedTimeout)
		t.CancelNamedTimeout("x")
	case 4:
		s.inserted = append(s.inserted, timeout)
		t.Insert(timeout)
	case 5:
		s.startTask(t)
	}
	if s.drawChance(15) {
		return next.Postpone()
	}
	p.finishCount++
	s.answerCall(p)
	if s.drawChance(s.crashPercent / 2) {
		panic(errDown)
	}
	return next
}

// answerCall replies now, later, or twice at once.
func (s *stressHarness) answerCall(p *trackedEvent) {
	for _, earlier := range s.held {
		earlier.sendReply()
	}
	s.held = s.held[:0]
	switch {
	case s.drawChance(10):
		s.held = append(s.held, p)
	case s.drawChance(15):
		s.repliers.Go(p.sendReply)
		fallthrough
	default:
		p.sendReply()
	}
}

func (s *stressHarness) newWait() statem.Wait[int, int] {
	w := statem.Wait[int, int]{Backoff: backoff.Constant(drawDuration(s.rng)).MaxAttempts(s.rng.IntN(5)), ResumeWithin: drawDuration(s.rng), Success: new(1)}
	if s.drawChance(30) {
		w.Attempt = func(int, *int) error { return []error{nil, errDown, bide.Permanent(errDown)}[s.rng.IntN(3)] }
		return w
	}
	w.Background = statem.Task[int, time.Duration, bool]{
		Copy: func(*int) time.Duration { return drawDuration(s.rng) },
		Run: func(_ context.Context, d time.Duration) (bool, error) {
			if time.Sleep(d); d == 20*time.Microsecond {
				return false, errDown
			}
			s.opened.Add(1)
			return true, nil
		},
		Timeout: drawDuration(s.rng),
		Finish: func(_ *int, opened bool, err error) error {
			if opened {
				s.closed.Add(1)
			}
			return err
		},
		Cleanup: func(bool) { s.closed.Add(1) },
	}
	return w
}

func (s *stressHarness) send(m *statem.Machine[int, int, *trackedEvent], rng *rand.Rand, p *trackedEvent) {
	ctx := context.Background()
	switch rng.IntN(4) {
	case 0, 1:
		p.outcome = m.Cast(p)
		return
	case 2:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, drawDuration(rng))
		defer cancel()
	}
	var actual *trackedEvent
	p.called = true
	if actual, p.outcome = statem.Call(ctx, m, p); p.outcome == nil && actual != p {
		s.t.Error("a caller got another's reply")
	}
}

// runStress runs one stressHarness. What it checks holds however the goroutines interleave.
func runStress(t *testing.T, seed uint64) {
	s := &stressHarness{t: t, rng: rand.New(rand.NewPCG(seed, 0)), timeouts: map[statem.Kind]*trackedEvent{}}
	s.wait = s.newWait()
	terminateCount := 0
	spec := &statem.Spec[int, int, *trackedEvent]{
		Handle: s.handle,
		Trace: func(step statem.Step[int, int, *trackedEvent]) {
			if step.Kind == statem.KindWaitEnd {
				s.recordStateChange()
				delete(s.timeouts, statem.KindEventTimeout)
			}
		},
		Terminate: func(x stressExit) {
			terminateCount++
			for _, p := range x.Unhandled {
				if p.fromTask && p.visit < s.visitCount-1 { // a step that panicked may have counted a change
					t.Errorf("Terminate got an event of visit %d in visit %d", p.visit, s.visitCount)
				}
			}
			s.visitCount++
			clear(s.timeouts)
			for _, p := range x.Unhandled {
				p.finishCount++
			}
		},
		NonBlocking: s.drawChance(50),
		MaxMailbox:  []int{0, 4}[s.rng.IntN(2)],
	}
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	var m *statem.Machine[int, int, *trackedEvent]
	var err error
	runCount := 0
	if isSupervised := seed%2 == 1; isSupervised {
		s.crashPercent = 3
		policy := silentRestarts
		policy.Backoff = backoff.Constant(drawDuration(s.rng)).MaxAttempts([]int{5, backoff.Unlimited}[s.rng.IntN(2)])
		m, err = spec.StartSupervised(ctx, policy, func() (int, int) { runCount++; return 0, 0 })
	} else {
		s.crashPercent, runCount = 0.1, 1
		m, err = spec.Start(0, 0)
	}
	requireNoError(t, err)

	// The first sender only casts, so it always gets to the stop.
	events := make([][100]trackedEvent, senderCount)
	var senders sync.WaitGroup
	for sender := range senderCount {
		senders.Go(func() {
			rng := rand.New(rand.NewPCG(seed, uint64(sender)+1))
			for i := range events[sender] {
				p := &events[sender][i]
				p.sender, p.number = sender, i+1
				if sender > 0 {
					s.send(m, rng, p)
					continue
				}
				p.outcome = m.Cast(p)
				if runtime.Gosched(); i%25 == 0 {
					time.Sleep(drawDuration(rng))
				}
			}
			m.GetStatus() // for the race detector
			switch stopKind := rng.IntN(3); {
			case sender >= 2:
				return
			case stopKind == 0:
				m.StopNow(errDown)
			case stopKind == 1:
				cancel(errDown)
			}
			_ = m.Stop(context.Background())
		})
	}
	senders.Wait()
	s.repliers.Wait()
	s.tasks.Wait()

	assertEqual(t, "calls of Terminate", terminateCount, runCount)
	if err := m.Err(); err != nil {
		assertErrorIs(t, err, errDown)
	}
	for sender := range events {
		for i := range events[sender] {
			events[sender][i].checkOutcome(t, seed)
		}
	}
	for _, p := range s.inserted {
		p.checkOutcome(t, seed)
	}
	for _, events := range s.taskEvents {
		for i := range events {
			if p := &events[i]; p.finishCount > 1 || p.outcome != nil && p.finishCount > 0 {
				t.Errorf("a task's cast returned %v, and its event was finished %d times", p.outcome, p.finishCount)
			}
		}
	}
	goleak.VerifyNone(t, goleak.IgnoreAnyFunction("testing.(*M).Run"))
	assertEqual(t, "results closed", s.closed.Load(), s.opened.Load())
}

func (p *trackedEvent) checkOutcome(t *testing.T, seed uint64) {
	minCount, maxCount, replies := 1, 1, int32(0)
	switch {
	case p.outcome == nil:
		if p.called {
			replies = 1
		}
	case errors.Is(p.outcome, context.DeadlineExceeded), errors.Is(p.outcome, statem.ErrStopped) && p.called && !p.seen:
		minCount = 0 // skipped, or perhaps refused
	case errors.Is(p.outcome, statem.ErrMailboxFull), errors.Is(p.outcome, statem.ErrStopped) && !p.called:
		minCount, maxCount = 0, 0
	case errors.Is(p.outcome, statem.ErrRestarting):
		assertEqual(t, "a call that failed at a restart was handled", p.seen, true)
	default:
		assertErrorIs(t, p.outcome, statem.ErrStopped)
	}
	if p.finishCount < minCount || p.finishCount > maxCount || p.replyCount.Load() != replies {
		t.Errorf("seed %d: event %d of sender %d ended with %v, but was finished %d times and answered %d times",
			seed, p.number, p.sender, p.outcome, p.finishCount, p.replyCount.Load())
	}
}

func TestStress(t *testing.T) {
	discardDefaultLog(t)
	for seed := range uint64(400) {
		if runStress(t, seed); t.Failed() {
			t.Fatalf("seed %d failed", seed)
		}
	}
}

// TestSoak repeats runStress, beside one machine that stays in an outage throughout.
func TestSoak(t *testing.T) {
	discardDefaultLog(t)
	longLived := startMachine(t, &spec{Handle: runCommand})
	outage := &wait{Attempt: func(string, *int) error { return errDown }, Backoff: backoff.Constant(ms)}
	seed := uint64(1000)
	round := func() {
		seed++
		runStress(t, seed)
		for i := range 20 {
			ctx, cancel := context.WithCancel(t.Context())
			_, err := statem.Call(ctx, longLived, &request{run: func(t *turn, _ *request) next {
				defer cancel()
				t.SetNamedTimeout(time.Now().String(), ms, nil)
				if i%2 == 0 {
					return t.Wait(outage)
				}
				return t.Wait(outage).Postpone()
			}})
			assertErrorIs(t, err, context.Canceled)
		}
	}
	soak.Run(t, round, func() {})
}
