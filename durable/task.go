package durable

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

// A Task is a registered function whose arguments are of type A.
type Task[A any] struct {
	// Workers is how many of the task's jobs this process works on at once, up
	// to 10,000. Zero stands for 100. It is read when [Store.Run] starts.
	Workers int

	store *Store
	name  string
}

// A task is a Task as workers see it.
type task struct {
	policy  bide.Policy
	call    func(ctx context.Context, args []byte) error // nil if this process only submits
	workers *int
}

// namePattern is River's rule for the name of a queue, less its "|".
var namePattern = regexp.MustCompile(`^[a-z0-9]+([_-][a-z0-9]+)*$`)

const maxNameSize = 64

// Register gives fn a name under which jobs are submitted, and the Policy under
// which [Store.Run] retries it. With a nil fn this process submits the task's
// jobs and leaves them to others. Register before Run starts.
//
// The name is stored with each job: up to 64 lower-case letters and digits, in
// words joined by - or _. The Policy is not stored, so a new one applies to the
// jobs already waiting. A is stored as JSON.
//
// P means what it means to [bide.Do], except that one with no Backoff gets
// "exponential 1s cap=1h random=equal", a Timeout of five minutes unless it has
// one or an IdleTimeout, and a TotalTimeout of three days unless it has one or a
// MaxRetryDuration. Budget and StopRetries belong to one process, and are
// refused. OnDone is called, at least once, when a job succeeds or gives up.
func Register[A any](s *Store, name string, p bide.Policy, fn func(context.Context, A) error) (*Task[A], error) {
	handle := &Task[A]{store: s, name: name}
	t := &task{policy: applyDefaults(p), workers: &handle.Workers}
	if fn != nil {
		t.call = func(ctx context.Context, text []byte) error {
			var args A
			if err := json.Unmarshal(text, &args); err != nil {
				return bide.Permanent(fmt.Errorf("cannot decode the arguments: %w", err))
			}
			return fn(ctx, args)
		}
	}
	err := cmp.Or(p.Err(), checkArgs(reflect.TypeFor[A]()))
	if err == nil {
		err = s.addTask(name, t)
	}
	if err != nil {
		return nil, fmt.Errorf("register %q: %w", name, err)
	}
	return handle, nil
}

func applyDefaults(p bide.Policy) bide.Policy {
	if p.Backoff.IsZero() {
		p.Backoff = backoff.Exponential(time.Second, 2).Cap(time.Hour).Random(backoff.RandomEqual)
		if p.TotalTimeout == 0 && p.MaxRetryDuration == 0 {
			p.TotalTimeout = 3 * 24 * time.Hour
		}
		if p.Timeout == 0 && p.IdleTimeout == 0 {
			p.Timeout = 5 * time.Minute
		}
	}
	return p
}

func (s *Store) addTask(name string, t *task) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case len(name) > maxNameSize || !namePattern.MatchString(name):
		return errors.New(`bad name: expected up to 64 lower-case letters and digits, in words joined by - or _, such as "send-email"`)
	case t.policy.Budget != nil:
		return errors.New("Policy.Budget is not supported: its tokens are local to one process, and lost at a restart")
	case t.policy.StopRetries != nil:
		return errors.New("Policy.StopRetries is not supported: a job outlives its process; to stop working, end the context of Store.Run")
	case s.tasks[name] != nil:
		return errors.New("the name is registered already")
	case s.runDone != nil && t.call != nil:
		return errors.New("the store is running already: register before Run")
	}
	s.tasks[name] = t
	return nil
}
