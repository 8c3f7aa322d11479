// Package command times "bide retry" and "bide timeout" beside GNU timeout,
// Debian's retry and a bare Go program. It needs Linux, and those two on PATH.
package command

import (
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/bide/bide/bench/measure"
)

const (
	gnu    = "GNU timeout"
	debian = "Debian's retry"
	bare   = "bare Go program"
)

// programs holds the paths of the contenders.
type programs struct{ dir, bide, bare, timeout, retry string }

// Run prints the group's cases.
func Run(t *measure.Table) {
	dir := measure.Must(os.MkdirTemp("", "bide-bench-"))
	defer os.RemoveAll(dir)
	p := programs{
		dir:     dir,
		bide:    measure.Build(dir, "bide", "..", "./cmd/bide"),
		bare:    measure.Build(dir, "bare", ".", "./command/bare"),
		timeout: measure.Must(exec.LookPath("timeout")),
		retry:   measure.Must(exec.LookPath("retry")),
	}
	p.measureStartup(t)
	p.measureOvershoot(t)
	p.measureHeldOutput(t)
	p.measurePatterns(t)
}

func (p programs) measureStartup(t *measure.Table) {
	wrap := func(name string, args ...string) measure.Trial {
		return measure.Trial{Name: name, Run: func() float64 {
			return measureRunTime(0, exec.Command(args[0], append(args[1:], "/bin/true")...))
		}}
	}
	t.Case("Wrapping /bin/true by retry",
		measure.Sample(301, measure.Nanoseconds, wrap(measure.Bide, p.bide, "retry"), wrap(bare, p.bare), wrap(debian, p.retry), wrap(gnu, p.timeout, "10")),
		measure.Within(1.75, bare), measure.Report(gnu))
	t.Case("Wrapping /bin/true by timeout",
		measure.Sample(301, measure.Nanoseconds, wrap(measure.Bide, p.bide, "timeout", "10"), wrap(bare, p.bare), wrap(gnu, p.timeout, "10")),
		measure.Within(1.75, bare), measure.Report(gnu))
}

// measureRunTime returns the nanoseconds that cmd takes to exit with status.
func measureRunTime(status int, cmd *exec.Cmd) float64 {
	if cmd.Stdout == nil {
		// Not /dev/null, for which bide would hold nothing.
		r, w, err := os.Pipe()
		measure.Check(err)
		defer r.Close()
		defer w.Close()
		cmd.Stdout = w
	}
	start := time.Now()
	err := cmd.Run()
	elapsed := time.Since(start)
	if cmd.ProcessState.ExitCode() != status {
		panic(fmt.Sprintf("%v: got %v, expected status %d", cmd, err, status))
	}
	return float64(elapsed)
}
