package statem

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/bide/bide"
)

// StartStateTask calls run on a new goroutine that belongs to the state, such as
// a connection's reader. Started by the step that changes state, it belongs to
// the new state.
//
// A state change or a stop cancels ctx, and does not wait for run. No event
// passed to cast is delivered after that, even if it was queued or postponed.
// ctx also ends when run returns.
// cast blocks while the mailbox is full, and fails only when the state is left
// or the machine is stopping; run should then return.
//
// A panic in run stops the machine or, if it has stopped or restarted since, is
// logged to [slog.Default].
func (t *Entry[S, D, E]) StartStateTask(run func(ctx context.Context, cast func(E) error)) {
	m := t.machine
	parent, scope := m.getRunContext(), m.getScope()
	task := new(stateTask)
	task.ctx, task.cancel = context.WithCancel(parent.ctx)
	scope.newTasks = append(scope.newTasks, task)
	go bide.CapturePanic(func() {
		defer task.cancel()
		run(task.ctx, func(event E) error { return m.castFromTask(task, event) })
	}, func(err *bide.PanicError) { m.handleTaskPanic(parent, err) })
}

func (m *Machine[S, D, E]) castFromTask(task *stateTask, event E) error {
	msg := &message[E]{event: event, kind: KindCast, task: task}
	for {
		if err := m.post(msg); !errors.Is(err, ErrMailboxFull) || errors.Is(err, ErrStopped) {
			return err
		}
		if notFull := m.queue.getNotFullSignal(); notFull != nil {
			select {
			case <-notFull:
			case <-task.ctx.Done():
			}
		}
	}
}

func (m *Machine[S, D, E]) handleTaskPanic(run *runContext, err *bide.PanicError) {
	m.mu.Lock()
	isCurrentRun := m.context == run
	acquired := isCurrentRun && m.queue.requestHalt(err, false)
	m.mu.Unlock()
	if acquired {
		go m.serve()
	}
	if !isCurrentRun {
		slog.ErrorContext(run.ctx, "state task panicked after its machine stopped", "error", err)
	}
}

// A stateTask is the machine's record of a goroutine started by StartStateTask.
type stateTask struct {
	ctx    context.Context // ends also when the goroutine returns
	cancel context.CancelFunc

	// stateLeft is shared by the tasks of one state, so that it also covers the
	// queued events of a task that has returned. It is nil until the end of the
	// step that started the task. Only the machine's owner uses it.
	stateLeft *bool
}

func (t *stateTask) isStateLeft() bool { return getOrDefault(t.stateLeft, false) }

// A stateScope holds what ends with the current state.
type stateScope struct {
	tasks        []*stateTask // started by earlier steps
	newTasks     []*stateTask // started by the current step, and so kept by its state change
	stateLeft    *bool
	heldContexts []func() // each ends the context of a background attempt's result
}

func (m *Machine[S, D, E]) getScope() *stateScope {
	if m.scope == nil {
		m.scope = &stateScope{stateLeft: new(false)}
	}
	return m.scope
}

// adoptNewTasks makes the tasks of the step that has ended those of the state.
func (s *stateScope) adoptNewTasks() {
	for _, task := range s.newTasks {
		if len(s.tasks) == cap(s.tasks) { // amortised removal of tasks that have returned
			s.tasks = slices.DeleteFunc(s.tasks, func(t *stateTask) bool { return t.ctx.Err() != nil })
			s.tasks = slices.Grow(s.tasks, len(s.tasks))
		}
		task.stateLeft, s.tasks = s.stateLeft, append(s.tasks, task)
	}
	s.newTasks = nil
}

// cancelTasks ends the tasks of earlier steps, and makes their events obsolete.
func (s *stateScope) cancelTasks() {
	if len(s.tasks) == 0 {
		return
	}
	*s.stateLeft = true
	for _, task := range s.tasks {
		task.cancel()
	}
	s.tasks, s.stateLeft = nil, new(false)
}

// maxHeldContexts bounds the memory of a machine that polls without leaving its
// state. The earliest contexts are kept, as they are the likeliest to be streams.
const maxHeldContexts = 16

func (s *stateScope) addHeldContext(release func()) {
	if last := maxHeldContexts - 1; len(s.heldContexts) > last {
		s.heldContexts[last]()
		s.heldContexts = s.heldContexts[:last]
	}
	s.heldContexts = append(s.heldContexts, release)
}

func (s *stateScope) releaseHeldContexts() {
	for _, release := range s.heldContexts {
		release()
	}
	s.heldContexts = nil
}
