//go:build linux

package main

import (
	"fmt"
	"os/signal"
	"strings"
	"syscall"
	"testing"
)

// signalCounterScript prints a line for each signal, and exits a while after the first.
const signalCounterScript = `
for s in HUP INT QUIT TERM USR1; do trap "echo $s; got=1" $s; done
sleep 30 >/dev/null 2>&1 & echo ready >&2
until [ "$got" ]; do wait $!; done
kill -KILL $! 2>/dev/null; sleep 0.3 & until wait $!; do :; done; exit 7`

func skipIfIgnored(t *testing.T, sig syscall.Signal) {
	if signal.Ignored(sig) || sig == syscall.SIGQUIT && signal.Ignored(syscall.SIGINT) {
		t.Skip("the test was started with this signal ignored:", sig)
	}
}

func TestSignalReachesTheProgramOnce(t *testing.T) {
	for name, sig := range map[string]syscall.Signal{
		"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "QUIT": syscall.SIGQUIT, "TERM": syscall.SIGTERM, "USR1": syscall.SIGUSR1,
	} {
		for recipient, sign := range map[string]int{"bide": 1, "its group": -1} {
			t.Run(name+" to "+recipient, func(t *testing.T) {
				skipIfIgnored(t, sig)
				t.Parallel()
				forEachWrapper(t, func(t *testing.T, wrapper string) {
					j := newJob(t, "ulimit -c 0; exec "+strings.Replace(wrapper, "retry", "retry --stop-on 7", 1)+" sh script").writeScript(signalCounterScript).start()
					j.waitForStderr("ready")
					j.waitForSentinel()
					j.requireNoError(syscall.Kill(sign*j.Process.Pid, sig))
					j.expectResult("exit 7", name+"\n")
					j.expectNoProcesses()
				})
			})
		}
	}
}

func TestGroupSignalReachesAProgramThatLeftTheGroup(t *testing.T) {
	j := newJob(t, "exec bide retry setsid sh script").writeScript(signalCounterScript).start()
	j.waitForStderr("ready")
	j.waitForSentinel()
	j.requireNoError(syscall.Kill(-j.Process.Pid, syscall.SIGTERM))
	j.expectResult("exit 7", "TERM\n")
}

func TestSignalByNameReachesTheProgram(t *testing.T) {
	j := newJob(t, "exec bide retry sh script").writeScript(signalCounterScript).start()
	j.waitForStderr("ready")
	j.waitForSentinel()
	if pid := j.findChild("bide"); pid != 0 { // as "pkill -f bide" would
		j.requireNoError(syscall.Kill(pid, syscall.SIGTERM))
	}
	j.requireNoError(j.Process.Signal(syscall.SIGTERM))
	j.expectResult("exit 7", "TERM\n")
}

func TestSignalAfterTheSentinelWasKilled(t *testing.T) {
	for _, sign := range []int{1, -1} {
		j := newJob(t, "exec bide retry sh script").writeScript(signalCounterScript).start()
		j.waitForStderr("ready")
		var first int
		j.waitUntil("the sentinel", func() bool { first = j.findChild(sentinelMarker); return first != 0 })
		j.requireNoError(syscall.Kill(first, syscall.SIGTERM))
		j.waitUntil("another sentinel", func() bool { pid := j.findChild(sentinelMarker); return pid != 0 && pid != first })
		j.requireNoError(syscall.Kill(sign*j.Process.Pid, syscall.SIGTERM))
		j.expectResult("exit 7", "TERM\n")
	}
}

func TestSignalEndsTheTreeAndTheRetries(t *testing.T) {
	forEachWrapper(t, func(t *testing.T, wrapper string) {
		j := startJob(t, "exec "+wrapper+` sh -c 'echo partial; (setsid sleep 30 &); sleep 30 & echo ready >&2; wait'`)
		j.waitForStderr("ready")
		j.requireNoError(j.Process.Signal(syscall.SIGTERM))
		j.expectResult("terminated", "partial\n")
		j.expectNoProcesses()
	})
}

func TestSignalDuringAPause(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGALRM} {
		t.Run(sig.String(), func(t *testing.T) {
			skipIfIgnored(t, sig)
			j := startJob(t, `exec bide retry -b 'constant 1h' sh -c 'echo last; exit 3'`)
			j.waitForStderr("retrying in 1h")
			j.requireNoError(j.Process.Signal(sig))
			j.expectResult(sig.String(), "last\n")
		})
	}
}

func TestSignalWhileTheReaderIsStuck(t *testing.T) {
	j := startJob(t, `mkfifo out; exec bide retry sh -c 'head -c 5000000 /dev/zero' 1<>out`)
	j.waitUntil("the output begin", func() bool {
		j := newJob(t, "timeout 1 head -c 1 "+j.Dir+"/out").start()
		return j.waitForExit() == "exit 0"
	})
	j.requireNoError(j.Process.Signal(syscall.SIGTERM))
	j.expectResult("terminated", "")
}

func TestDiesAsTheProgramDid(t *testing.T) {
	for _, sig := range []syscall.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGKILL, syscall.SIGSEGV,
		syscall.SIGUSR1, syscall.SIGPIPE, syscall.SIGALRM, syscall.SIGTERM,
	} {
		t.Run(sig.String(), func(t *testing.T) {
			skipIfIgnored(t, sig)
			forEachWrapper(t, func(t *testing.T, wrapper string) {
				startJob(t, fmt.Sprintf(`exec %s sh -c 'ulimit -c 0; kill -%d $$'`, strings.Replace(wrapper, "retry", "retry -n 1", 1), sig)).expectResult(sig.String(), "")
			})
		})
	}
}

func TestIgnoredSignalsStayIgnored(t *testing.T) {
	forEachWrapper(t, func(t *testing.T, wrapper string) {
		const signalAll = `for s in HUP INT QUIT; do kill -$s $PPID $$; done; sleep 0.1; echo alive`
		startJob(t, "trap '' HUP INT QUIT; exec "+wrapper+" sh -c '"+signalAll+"'").expectResult("exit 0", "alive\n")
	})
	startJob(t, `trap '' INT QUIT; exec bide wait -q file://. -- sh -c 'kill -QUIT $$; echo alive'`).expectResult("exit 0", "alive\n")
	// Except the one that is to end the program.
	startJob(t, "trap '' INT; exec bide timeout -p -s INT 0.01 sleep 30").expectResult("exit 130", "")
}

func TestKillFollowsASignalOnlyIfAskedFor(t *testing.T) {
	for _, wrapper := range []string{"bide retry -k 0.1", "bide timeout -k 0.1 1h"} {
		j := startJob(t, "exec "+wrapper+` sh -c 'trap "" TERM; echo ready >&2; sleep 30'`)
		j.waitForStderr("ready")
		j.requireNoError(j.Process.Signal(syscall.SIGTERM))
		j.expectResult("killed", "")
		j.expectNoProcesses()
	}
}

func TestNestedWrappers(t *testing.T) {
	j := newJob(t, "exec bide timeout 1h bide retry sh script").writeScript("sleep 0.2\n" + signalCounterScript).start()
	j.waitForStderr("ready")
	j.requireNoError(j.Process.Signal(syscall.SIGTERM))
	j.expectResult("exit 7", "TERM\n")
}

func TestEarlyGroupSignalArrivesOnce(t *testing.T) {
	forEachWrapper(t, func(t *testing.T, wrapper string) {
		for range 5 {
			startJob(t, "exec "+wrapper+` sh -c 'trap "echo TERM" TERM; kill -TERM 0; sleep 0.1; exit 7'`).expectResult("exit 7", "TERM\n")
		}
	})
}

func TestMasterProcessGetsTheSignalAlone(t *testing.T) {
	j := newJob(t, "exec bide retry sh script").writeScript(`
		(trap 'echo worker; exit' TERM; echo ready >&2; while :; do sleep 0.02; done) &
		trap 'sleep 0.2; echo master; exit 7' TERM
		echo started >&2; wait`).start()
	j.waitForStderr("ready")
	j.waitForStderr("started")
	j.requireNoError(j.Process.Signal(syscall.SIGTERM))
	if j.expectResult("exit 7", "master\nworker\n"); j.hasProcesses() {
		t.Error("the worker has outlived bide")
	}
}

func TestNotificationIsForwardedAndRetriesContinue(t *testing.T) {
	for name, sig := range map[string]syscall.Signal{"USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2, "WINCH": syscall.SIGWINCH} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, "exec bide retry --stream -b 'constant 1s' sh script").writeScript(`
				trap 'echo signal; exit 1' ` + name + `
				[ $BIDE_ATTEMPT = 1 ] || { sleep 0.1; echo retried; exit 0; }
				echo ready >&2; while :; do sleep 0.02; done`).start()
			j.waitForStderr("ready")
			j.requireNoError(j.Process.Signal(sig))
			j.waitForStderr("retrying in")
			j.requireNoError(j.Process.Signal(sig)) // no program is running, so this one is dropped
			j.expectResult("exit 0", "signal\nretried\n")
		})
	}
}

func TestTreeDiesWithBide(t *testing.T) {
	forEachWrapper(t, func(t *testing.T, wrapper string) {
		// The sleep lets bide tell the sentinel what to kill.
		startJob(t, wrapper+` sh -c '(sleep 60 &); sleep 60 & sleep 0.3; kill -KILL $PPID; exec sleep 60'; exit $?`).expectNoProcesses()
		startJob(t, "exec "+wrapper+` sh -c 'kill -KILL $PPID; exec sleep 60'`).expectNoProcesses()
	})
}

func TestNotificationDuringBeforeRetryIsDropped(t *testing.T) {
	startJob(t, `exec bide retry --delay 0 --before-retry 'kill -USR1 $PPID; kill -USR2 $PPID; sleep 0.3' `+
		`sh -c '[ $BIDE_ATTEMPT = 2 ] && sleep 0.1 && echo retried'`).expectResult("exit 0", "retried\n")
}
