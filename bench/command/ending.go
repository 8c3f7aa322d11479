package command

import (
	"bufio"
	"fmt"
	"os/exec"
	"time"

	"github.com/bide/bide/bench/measure"
)

// measureOvershoot reports the time by which a run overshoots its deadline, start-up
// included. GNU timeout signals one process group, and looks for nothing else.
func (p programs) measureOvershoot(t *measure.Table) {
	const (
		deadline    = 200 * time.Millisecond
		sampleCount = 15
		script      = "i=0; while [ $i -lt 100 ]; do sleep 20 & i=$((i+1)); done; wait"
		baseline    = "bide without them"
	)
	newTrial := func(name string, args ...string) measure.Trial {
		return measure.Trial{Name: name, Run: func() float64 {
			cmd := exec.Command(args[0], append(args[1:], fmt.Sprint(deadline.Seconds()), "sh", "-c", script)...)
			return measureRunTime(124, cmd) - float64(deadline)
		}}
	}
	results := measure.Sample(sampleCount, measure.Nanoseconds, newTrial(baseline, p.bide, "timeout"))
	defer startIdleProcesses(3000)()
	results = append(measure.Sample(sampleCount, measure.Nanoseconds, newTrial(measure.Bide, p.bide, "timeout"), newTrial(gnu, p.timeout)), results...)
	// The second target is "no growth", with a margin for noise.
	t.Case("From the deadline to exit, 100 descendants, among 3,000 other processes", results, measure.Within(2.5, gnu), measure.Within(1.25, baseline))
}

// startIdleProcesses starts count processes in a session of their own, as a server's would be.
func startIdleProcesses(count int) (stop func()) {
	script := fmt.Sprintf("exec 3<&0; i=0; while [ $i -lt %d ]; do read x <&3 & i=$((i+1)); done; echo; wait", count)
	cmd := exec.Command("setsid", "-w", "sh", "-c", script)
	stdin, stdout := measure.Must(cmd.StdinPipe()), measure.Must(cmd.StdoutPipe())
	measure.Check(cmd.Start())
	measure.Must(bufio.NewReader(stdout).ReadByte())
	return func() {
		measure.Check(stdin.Close())
		measure.Check(cmd.Wait())
	}
}
