package statem

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// Context returns the context for a handler's own I/O and calls. It ends at
// [Machine.StopNow] and before Terminate, with a cause that matches [ErrStopped].
// Under [Spec.StartSupervised] it has the values of that context.
//
// It also detects deadlocks until the handler returns. Given it, or one derived
// from it, [Call] returns [ErrSelfCall] and [Machine.Stop] does not wait, if
// their machine is the handler's own or is waiting for it through such calls.
func (t *Entry[S, D, E]) Context() context.Context {
	m := t.machine
	run := m.getRunContext()
	if m.step == nil {
		m.step = &activeStep{machine: m}
		m.setActiveStep(m.step)
	}
	return context.WithValue(run.ctx, activeStepKey{}, m.step)
}

// A runContext is the context of one run of a machine.
type runContext struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	step   *activeStep // under Machine.mu
}

// getRunContext returns the run's context. Only the owner calls it.
func (m *Machine[S, D, E]) getRunContext() *runContext {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.context == nil {
		m.context = new(runContext)
		m.context.ctx, m.context.cancel = context.WithCancelCause(m.getBaseContext())
		if m.phase == machineStopping {
			m.context.cancel(ErrStopped)
		}
	}
	return m.context
}

// getBaseContext returns the machine's context values, without cancellation.
// It hides the step of a handler that started the machine, which is not waiting
// for the calls of this machine's tasks.
func (m *Machine[S, D, E]) getBaseContext() context.Context {
	if m.supervisor == nil {
		return context.Background()
	}
	return context.WithValue(context.WithoutCancel(m.supervisor.ctx), activeStepKey{}, nil)
}

func (m *Machine[S, D, E]) setActiveStep(step *activeStep) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.context.step = step
}

func (m *Machine[S, D, E]) getActiveStep() *activeStep {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.context == nil {
		return nil
	}
	return m.context.step
}

// anyMachine is a *Machine with any type arguments.
type anyMachine interface{ getActiveStep() *activeStep }

// An activeStep is a node of the wait-for graph: a handler that has not
// returned, with the machines that it is waiting for.
type activeStep struct {
	machine anyMachine

	mu           sync.Mutex
	dependencies map[*call]anyMachine
}

type activeStepKey struct{}

// getActiveStep returns the step that ctx comes from, or nil if there is none
// or its handler has returned.
func getActiveStep(ctx context.Context) *activeStep {
	if step, ok := ctx.Value(activeStepKey{}).(*activeStep); ok && step.machine.getActiveStep() == step {
		return step
	}
	return nil
}

// addDependency records that s waits for target to answer c, and reports whether
// that closes a cycle. The edge is added before the search, so of two steps that
// close a cycle concurrently, at least one detects it.
func (s *activeStep) addDependency(c *call, target anyMachine) (isCycle bool) {
	s.mu.Lock()
	if s.dependencies == nil {
		s.dependencies = make(map[*call]anyMachine)
	}
	s.dependencies[c] = target
	s.mu.Unlock()

	visited := make(map[*activeStep]bool)
	for pending := []anyMachine{target}; len(pending) > 0; pending = pending[1:] {
		step := pending[0].getActiveStep()
		if step == s {
			return true
		}
		if step != nil && !visited[step] {
			visited[step] = true
			pending = append(pending, step.listDependencies()...)
		}
	}
	return false
}

func (s *activeStep) removeDependency(c *call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.dependencies, c)
}

// listDependencies returns the machines that have yet to answer a call of s.
func (s *activeStep) listDependencies() []anyMachine {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.dependencies, func(c *call, _ anyMachine) bool { return c.isClaimed() })
	return slices.Collect(maps.Values(s.dependencies))
}
