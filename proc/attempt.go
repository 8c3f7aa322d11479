package proc

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"github.com/bide/bide"
	"github.com/bide/bide/proc/internal/relay"
	"github.com/bide/bide/proc/internal/stream"
	"github.com/bide/bide/proc/internal/tree"
)

var surviveBrokenPipes = sync.OnceFunc(relay.SurviveBrokenPipes)

// runProgram runs the program once, with variables added to its environment, and
// returns nil, an *ExitError or an *Error. treeID tells its orphans from those of
// the run's other programs.
func (r *run) runProgram(ctx context.Context, attempt stream.Attempt, treeID string, variables ...string) error {
	attempt.RecordHeartbeat = func() { bide.RecordHeartbeat(ctx) }
	files, err := r.streams.Open(attempt)
	if err != nil {
		return &Error{statusFailed, err}
	}
	spec := tree.Spec{Args: r.Args, Dir: r.Dir, Files: files, Adopt: r.isReaper}
	if r.markName != "" {
		spec.Mark = r.markName + "=" + treeID
		variables = append(variables, spec.Mark)
	}
	spec.Env = r.buildEnvironment(variables)
	s, err := r.startProgram(spec)
	if err != nil {
		return newStartError(r.Args[0], err)
	}
	if r.Wrapper {
		surviveBrokenPipes()
	}
	r.streams.Begin()
	err = s.superviseAttempt(ctx)

	exit, _ := errors.AsType[*ExitError](err)
	if exit != nil {
		exit.idleTimeout = r.IdleTimeout
	}
	r.runBlockingWrite(func() { r.streams.End(exit != nil && exit.wasInterrupted()) })
	for len(r.streams.Faults()) > 0 {
		r.recordStreamError(<-r.streams.Faults())
	}
	return err
}

func (r *run) buildEnvironment(variables []string) []string {
	env := r.Env
	if env == nil {
		env = os.Environ()
		if r.Dir != "" {
			if dir, err := filepath.Abs(r.Dir); err == nil {
				variables = append(variables, "PWD="+dir)
			}
		}
	}
	if variables == nil {
		return env
	}
	// Environ lets the last entry of each name win.
	return (&exec.Cmd{Env: slices.Concat(env, variables)}).Environ()
}
