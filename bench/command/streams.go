package command

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/bide/bide/bench/measure"
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

// newZeroWriter returns a command line that writes n bytes about as fast as a pipe takes them.
func newZeroWriter(n int) []string {
	return []string{"dd", "if=/dev/zero", "bs=128K", fmt.Sprint("count=", n>>17), "status=none"}
}

// A stage is a contender in the middle of a pipeline.
type stage struct {
	name   string
	args   []string
	input  []string // the program before it, if any
	output int      // how many bytes it must write
	status int

	// warmsUp runs it once more just before each timing. A virtual machine may hand
	// idle memory back to its host, and getting that again costs more than the job.
	warmsUp bool
}

// compareStages returns the times of stages, and their peak memory.
func compareStages(rounds int, stages ...stage) (times, memory []measure.Result) {
	var trials []measure.Trial
	memory = make([]measure.Result, len(stages))
	for i, s := range stages {
		memory[i] = measure.Result{Name: s.name, Unit: measure.Bytes, Allocs: -1}
		trials = append(trials, measure.Trial{Name: s.name, Run: func() float64 {
			if s.warmsUp {
				s.runStage()
			}
			elapsed, peak := s.runStage()
			memory[i].Value = max(memory[i].Value, peak)
			return elapsed
		}})
	}
	return measure.Sample(rounds, measure.Nanoseconds, trials...), memory
}

func (s stage) runStage() (elapsed, peak float64) {
	cmd := exec.Command(s.args[0], s.args[1:]...)
	if s.input != nil {
		producer := exec.Command(s.input[0], s.input[1:]...)
		cmd.Stdin = measure.Must(producer.StdoutPipe())
		measure.Check(producer.Start())
		defer func() { measure.Check(producer.Wait()) }()
	}
	out := measure.Must(cmd.StdoutPipe())
	out.(*os.File).Fd() // makes reads block, as the next program in a pipeline's would
	start := time.Now()
	measure.Check(cmd.Start())
	outputSize, buf, lastSampleTime := 0, make([]byte, 128<<10), start
	for {
		n, err := out.Read(buf)
		// Not getrusage: that counts the memory of the process that forked.
		if outputSize == 0 || time.Since(lastSampleTime) > 10*time.Millisecond {
			peak, lastSampleTime = max(peak, readPeakMemory(cmd.Process.Pid)), time.Now()
		}
		if outputSize += n; err != nil {
			break
		}
	}
	err := cmd.Wait()
	if outputSize != s.output || cmd.ProcessState.ExitCode() != s.status {
		panic(fmt.Sprintf("%v: %d bytes and %v, expected %d bytes and status %d", cmd, outputSize, err, s.output, s.status))
	}
	return float64(time.Since(start)), peak
}

func readPeakMemory(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // it may have exited
	_, rest, _ := bytes.Cut(status, []byte("VmHWM:"))
	number, _, _ := bytes.Cut(rest, []byte("kB"))
	kib, _ := strconv.Atoi(string(bytes.TrimSpace(number)))
	return float64(kib << 10)
}

func (p programs) measureHeldOutput(t *measure.Table) {
	times, memory := compareStages(3,
		stage{name: measure.Bide, args: append([]string{p.bide, "retry"}, newZeroWriter(gib)...), output: gib, warmsUp: true},
		stage{name: debian, args: append([]string{p.retry, "--"}, newZeroWriter(gib)...), output: gib, warmsUp: true})
	t.Case("1 GiB of held output", times, measure.Better(5, debian))
	t.Case("Its memory", memory, measure.AtMost(10*mib))
}

// measurePatterns searches the log of a failure, in which nothing matches.
func (p programs) measurePatterns(t *measure.Table) {
	var lines bytes.Buffer
	for i := 0; lines.Len() < mib; i++ {
		fmt.Fprintf(&lines, "2026-03-%02d INFO  worker-%d: Compiling module %x, connection ok, time %dms\n", i%28+1, i%16, i*7919, i%997)
	}
	const size, copies = 16 * mib, gib / (16 * mib)
	log := filepath.Join(p.dir, "log")
	measure.Check(os.WriteFile(log, bytes.Repeat(lines.Bytes()[:mib], size/mib), 0o600))
	script := fmt.Sprintf(`for i in $(seq %d); do cat "$0"; done`, copies)

	const grep = "grep -E"
	for _, c := range []struct{ pattern, grepFlag, grepPattern string }{
		{"ECONNRESET", "-c", "ECONNRESET"},
		{"(?i)timed? out|connection (reset|refused)|HTTP 5[0-9][0-9]", "-ci", "timed? out|connection (reset|refused)|HTTP 5[0-9][0-9]"},
	} {
		times, _ := compareStages(3,
			stage{name: measure.Bide, args: []string{p.bide, "retry", "-q", "--stream", "--retry-on-output", c.pattern, "sh", "-c", script + "; exit 1", log}, output: gib, status: 1},
			stage{name: grep, args: []string{"env", "LC_ALL=C", "grep", "-E", c.grepFlag, c.grepPattern}, input: []string{"sh", "-c", script, log}, output: 2, status: 1})
		name := "a word"
		if c.pattern != c.grepPattern {
			name = "several phrases in any case"
		}
		t.Case("1 GiB passed on and searched for "+name, times, measure.Within(2, grep))
	}
}
