//go:build linux

package main

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestFailedOutputInCI(t *testing.T) {
	// This test process stands in for the runner.
	const retry, program = "bide retry -q -n 2 --delay 0 ", ` sh -c 'echo log$BIDE_ATTEMPT; false'`
	for step, expectedStderr := range map[string]string{
		retry + program:                                     "log1\n",
		"(" + retry + program + "; true)":                   "log1\n",
		retry + "--failed-output drop" + program:            "",
		"CI= " + retry + program:                            "",
		"CI=false " + retry + program:                       "",
		"CI= " + retry + "--failed-output STDERR" + program: "log1\n",
		"echo $(" + retry + program + ")":                   "",
		"echo $(" + retry + program + "; true)":             "",
		"(" + retry + program + "; true) | cat":             "",
		retry + program + " >out; cat out":                  "",
		"bide retry sh script | cat":                        "",
	} {
		j := newJob(t, step+"; true").writeScript(retry + program + "; true")
		j.Env = append(os.Environ(), "CI=true", "BIDE_ATTEMPT=")
		if j.start().expectResult("exit 0", "log2\n"); j.stderr.String() != expectedStderr {
			t.Errorf("%s: standard error is %q, expected %q", step, &j.stderr, expectedStderr)
		}
	}
}

func TestProcessSubstitution(t *testing.T) {
	requireCommand(t, "bash", "bash -c :")
	// The output substitution has the highest descriptor, and must stay as it is.
	j := newJob(t, "exec bash script").writeScript(`bide retry -q --delay 0 sh -c 'cat $1 ${2#--file=}; echo $BIDE_ATTEMPT >$0; [ $BIDE_ATTEMPT = 3 ]' \
		>(sleep 0.1; tail -n 1 >&2) <(echo a) --file=<(seq 100000) | sed -n '1p;$p'`)
	j.start().expectResult("exit 0", "a\n100000\n")
	j.waitForStderr("3\n")
}

func TestSignalDuringBeforeRetry(t *testing.T) {
	j := startJob(t, `exec bide retry --delay 0 --before-retry 'trap "exit 0" TERM; sleep 30 & echo ready; wait' sh -c 'echo $BIDE_ATTEMPT; false'`)
	j.waitForStderr("ready")
	j.requireNoError(j.Process.Signal(syscall.SIGTERM))
	j.expectResult("terminated", "1\n")
	j.expectNoProcesses()
}

func TestBeforeRetryMayStartAServer(t *testing.T) {
	j := newJob(t, `exec bide retry -q -n 4 --delay 0 --before-retry '[ -e pid ] || { sleep 30 >/dev/null 2>&1 & echo $! >pid; }' sh script`)
	j.writeScript(`[ $BIDE_ATTEMPT = 4 ] && kill $(cat pid)`).start().expectResult("exit 0", "")
}

func TestRestartStopsOnASignal(t *testing.T) {
	j := startJob(t, `exec bide retry --restart --delay 0 sh -c '[ $BIDE_ATTEMPT -lt 7 ] && exit; trap "exit 0" TERM; sleep 30 & echo ready >&2; wait'`)
	j.waitForStderr("ready")
	j.requireNoError(j.Process.Signal(syscall.SIGTERM))
	j.expectResult("exit 0", "")
	j.waitForStderr("sh exited with 0 on attempt 7; stopping")
	j.expectNoProcesses()
}

func TestRestartAsPID1(t *testing.T) {
	const unshare = "unshare -r -p -f --mount-proc --kill-child "
	requireCommand(t, "a PID namespace", unshare+"true")
	j := newJob(t, unshare+"bide retry --restart -n 60 --delay 0 sh script").writeScript(`
		case $BIDE_ATTEMPT in 1|60) set -- /proc/[0-9]*; echo $#;; esac
		(sleep 30 >/dev/null 2>&1 &)`)
	outcome := j.start().waitForExit()
	if processCounts := strings.Fields(j.stdout.String()); outcome != "exit 0" || len(processCounts) != 2 || processCounts[0] != processCounts[1] {
		t.Errorf("%s, with the process counts %v", outcome, processCounts)
	}
}

func TestMessageStartsALine(t *testing.T) {
	const retry = ` -n 2 --delay 0 sh -c '[ $BIDE_ATTEMPT = 1 ] && printf 50%% >&2; false'`
	for line, expected := range map[string]string{
		"bide retry" + retry + " 2>&1 | cut -c 1-5":            "50%\nbide:\nbide:\n",
		"bide retry" + retry + " 2>&1 >/dev/null | cut -c 1-5": "50%\nbide:\nbide:\n",
		"bide retry" + retry + " 2>log; cut -c 1-5 log":        "50%\nbide:\nbide:\n",
		"bide retry --json" + retry + " 2>&1 | cut -c 1-5":     "50%\n{\"tim\n{\"tim\n",
		"bide retry sh -c 'printf 50%% >&2' 2>&1":              "50%",
	} {
		startJob(t, line).expectResult("exit 0", expected)
	}
}
