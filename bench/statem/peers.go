package statem

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/looplab/fsm"
	qmuntal "github.com/qmuntal/stateless"

	"github.com/bide/bide/bench/measure"
)

// A lockedMachine is a library that has neither timeouts nor replies, with the
// lock and the timer that its users add.
type lockedMachine struct {
	mu sync.Mutex
	counter
	timer     *time.Timer
	stateless *qmuntal.StateMachine
	looplab   *fsm.FSM
}

// The lock makes the default queue needless, and it is faster without.
func startStatelessMutex(w workload) machine  { return startStateless(qmuntal.FiringImmediate, w) }
func startStatelessQueued(w workload) machine { return startStateless(qmuntal.FiringQueued, w) }

func startStateless(mode qmuntal.FiringMode, w workload) machine {
	sm := qmuntal.NewStateMachineWithMode(false, mode)
	sm.Configure(false).Permit(0, true)
	sm.Configure(true).Permit(0, false)
	return (&lockedMachine{stateless: sm}).startTimer(w)
}

var looplabEvents = fsm.Events{
	{Name: "toggle", Src: []string{"off"}, Dst: "on"},
	{Name: "toggle", Src: []string{"on"}, Dst: "off"},
}

func startLooplab(w workload) machine {
	return (&lockedMachine{looplab: fsm.NewFSM("off", looplabEvents, nil)}).startTimer(w)
}

func (m *lockedMachine) startTimer(w workload) machine {
	m.workload = w
	if w.timeout > 0 {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.timer = time.AfterFunc(w.timeout, func() { m.call(context.Background()) })
	}
	return m
}

func (m *lockedMachine) call(ctx context.Context) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stateless != nil {
		measure.Check(m.stateless.FireCtx(ctx, 0))
	} else {
		measure.Check(m.looplab.Event(ctx, "toggle"))
	}
	m.countEvent()
	if m.timer != nil {
		m.timer.Reset(m.timeout)
	}
	return m.count
}

func (m *lockedMachine) stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timer != nil {
		m.timer.Stop()
		m.timer = nil
	}
}

var getActorSystem = sync.OnceValue(func() *actor.ActorSystem {
	newSilentLogger := func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }
	return actor.NewActorSystem(actor.WithLoggerFactory(newSilentLogger))
})

type toggleActor struct {
	counter
	on    bool
	timer *time.Timer
}

type toggleMessage struct{}

func (a *toggleActor) Receive(c actor.Context) {
	switch c.Message().(type) {
	case *actor.Started:
		if self := c.Self(); a.timeout > 0 {
			a.timer = time.AfterFunc(a.timeout, func() { actorMachine{self}.cast() })
		}
	case toggleMessage:
		a.on = !a.on
		a.countEvent()
		if a.timer != nil {
			a.timer.Reset(a.timeout)
		}
		if c.Sender() != nil {
			c.Respond(a.count)
		}
	case *actor.Stopped:
		if a.timer != nil {
			a.timer.Stop()
		}
	}
}

type actorMachine struct{ pid *actor.PID }

func startActor(w workload) machine {
	return actorMachine{getActorSystem().Root.Spawn(actor.PropsFromProducer(func() actor.Actor {
		return &toggleActor{counter: counter{workload: w}}
	}))}
}

// call has a timeout in place of a context that can end, and otherwise none.
func (p actorMachine) call(ctx context.Context) int {
	timeout := time.Duration(-1)
	if ctx.Done() != nil {
		timeout = time.Minute
	}
	return measure.Must(getActorSystem().Root.RequestFuture(p.pid, toggleMessage{}, timeout).Result()).(int)
}

func (p actorMachine) cast() { getActorSystem().Root.Send(p.pid, toggleMessage{}) }
func (p actorMachine) stop() { measure.Check(getActorSystem().Root.StopFuture(p.pid).Wait()) }
