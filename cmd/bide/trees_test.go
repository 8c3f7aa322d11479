//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// detachedDescendantScript starts a descendant that has lost its parent, its session and its
// environment, and ignores TERM.
const detachedDescendantScript = `(env -i setsid sh -c 'trap "" TERM; echo >hidden; exec sleep 30' &); until [ -e hidden ]; do sleep 0.01; done; `

// expireScript makes the time of "bide timeout" run out, when the script is ready for it.
const expireScript = "kill -ALRM $PPID; sleep 30"

func TestHiddenDescendantEnds(t *testing.T) {
	j := newJob(t, "exec bide timeout -k 0.1 1h sh script").writeScript(detachedDescendantScript + expireScript).start()
	j.expectResult("exit 124", "")
	if j.expectNoProcesses(); j.stderr.String() != "" {
		t.Error(&j.stderr)
	}

	j = newJob(t, "exec bide retry -n 1 --idle-timeout 1s -k 0.1 sh script").writeScript(detachedDescendantScript + "sleep 30").start()
	j.expectResult("exit 124", "")
	j.expectNoProcesses()
}

func TestNoChildIsForkedPastTheSignal(t *testing.T) {
	// There is no KILL here to make up for one that was missed.
	const spawner = `i=0; while [ $i -lt 300 ]; do (env -i sleep 30 &); i=$((i+1)); done & `
	for range 5 {
		j := newJob(t, "exec bide timeout 1h sh script").writeScript(spawner + spawner + "sleep 0.02; " + expireScript).start()
		j.expectResult("exit 124", "")
		j.expectNoProcesses()
	}
}

func TestRetryDoesNotMeetThePreviousServer(t *testing.T) {
	// Each attempt's server holds a lock, and has lost its parent and environment.
	const script = `exec 9>lock; flock -n 9 && echo own || echo previous
		(env -i setsid sh -c 'while [ -e script ]; do sleep 0.05; done' >/dev/null 2>&1 &); [ $BIDE_ATTEMPT = 3 ]`
	requireCommand(t, "flock", "command -v flock")
	for flags, expected := range map[string]string{"": "own\nown\nown\n", "-k 0": "own\nown\nown\n", "--keep-descendants": "own\nprevious\nprevious\n"} {
		j := newJob(t, "exec bide retry --stream -b immediate "+flags+" sh script").writeScript(script).start()
		if j.expectResult("exit 0", expected); !j.hasProcesses() {
			t.Errorf("%q: the last attempt's server was ended", flags)
		}
	}
}

func TestHidepid(t *testing.T) {
	// A program that its user cannot read is not dumpable, so /proc hides it.
	const (
		mount       = "unshare -m -p -f --kill-child sh -c 'mount -t proc -o hidepid=2 proc /proc && "
		asOtherUser = "setpriv --reuid 65534 --regid 65534 --clear-groups "
	)
	requirePrivilege(t, mount+asOtherUser+"true'")
	for name, script := range map[string]string{
		"child":                   "./sleep 30 & wait",
		"program":                 "exec ./sleep 30",
		"orphan":                  "(./sleep 30 &); sleep 30",
		"hidden parent":           `./sh -c 'sleep 30; :' & wait`,
		"hidden parent and child": `./sh -c './sleep 30; :' & wait`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// cat exits only when no process holds its input open.
			j := newJob(t, `install -m 711 /bin/sh "$(command -v sleep)" . && `+mount+asOtherUser+"bide timeout 1 sh script | cat'").writeScript("echo started; " + script).dropPrivileges()
			j.SysProcAttr.Credential = nil // setpriv changes the user
			j.start().expectResult("exit 0", "started\n")
		})
	}
}

func TestTimeoutReadsNoUnrelatedProcess(t *testing.T) {
	requireCommand(t, "strace", "strace -o /dev/null true")
	requireCommand(t, "/proc/PID/task/TID/children", "test -e /proc/$$/task/$$/children")
	j := startJob(t, `strace -f -o trace -e trace=openat bide timeout -k 1 0.2 sh -c 'sleep 30 & wait'`)
	j.expectResult("exit 124", "")
	if trace := j.readFile("trace"); strings.Contains(trace, `"/proc",`) || !strings.Contains(trace, "/children") {
		t.Error(trace)
	}
}

func TestTreeLargerThanTheLimitOnFiles(t *testing.T) {
	const spawner = `i=0; while [ $i -lt 100 ]; do sleep 30 & i=$((i+1)); done; `
	j := newJob(t, "ulimit -n 64; exec bide timeout 1h sh script").writeScript(spawner + expireScript).start()
	j.expectResult("exit 124", "")
	j.expectNoProcesses()
}

func TestUnrelatedProcessesSurvive(t *testing.T) {
	// One is bide's child from before, one is the orphan of an earlier attempt's
	// leftover, and one is next in the pipeline.
	j := newJob(t, `mkfifo out go
		(read x <out; echo reader) &
		(until [ -e done ]; do sleep 0.01; done; echo older) &
		exec bide retry --keep-descendants -q -b immediate --stop-on 124 --idle-timeout 1s sh script >out 2>&1`).writeScript(`
		if [ $BIDE_ATTEMPT = 1 ]; then
			(read x <go; (until [ -e done ]; do sleep 0.01; done; echo leftover >log) &) >/dev/null 2>&1 &
			exit 1
		fi
		echo >go; sleep 30`)
	j.Stdout, j.Stderr = createFile(j, "stdout"), nil
	if got := j.start().waitForExit(); got != "exit 124" {
		t.Error(got)
	}
	createFile(j, "done")
	j.expectNoProcesses()
	if got := j.readFile("stdout") + j.readFile("log"); len(got) != len("reader\nelder\nleftover\n") {
		t.Errorf("only these lived: %q", got)
	}
}

func createFile(j *job, name string) *os.File {
	f, err := os.Create(filepath.Join(j.Dir, name))
	j.requireNoError(err)
	j.t.Cleanup(func() { f.Close() })
	return f
}

func TestLeftoverDoesNotBlock(t *testing.T) {
	forEachWrapper(t, func(t *testing.T, wrapper string) {
		j := newJob(t, "exec "+wrapper+" sh -c 'sleep 30 & echo done'")
		j.Stdout, j.Stderr = createFile(j, "stdout"), nil
		if j.start().waitForExit() != "exit 0" || j.readFile("stdout") != "done\n" || !j.hasProcesses() {
			t.Errorf("got %s and %q; the leftover lives: %v", j.waitForExit(), j.readFile("stdout"), j.hasProcesses())
		}
	})
}

func TestLeftoverMayWriteAfterALaterTimeout(t *testing.T) {
	j := newJob(t, "exec bide retry --keep-descendants -q -b immediate --stop-on 124 -t 1s sh script").writeScript(`
		[ $BIDE_ATTEMPT = 1 ] || exec sleep 30
		(until [ -e done ]; do sleep 0.01; done; echo late; echo lived >log) &
		exit 1`)
	j.Stdout, j.Stderr = createFile(j, "stdout"), nil
	j.start().expectResult("exit 124", "")
	createFile(j, "done")
	if j.expectNoProcesses(); j.readFile("log") != "lived\n" {
		t.Error("its write killed it")
	}
}

func TestLeftoverDoesNotKeepWhatItClosed(t *testing.T) {
	// Descriptor 9 stands for a lock, as taken by flock.
	j := newJob(t, "exec bide retry sh script 9>&3").writeScript(`(until [ -e done ] || [ ! -e script ]; do sleep 0.01; done; echo late) 3>&- 9>&- &`)
	j.Stdout, j.Stderr = createFile(j, "stdout"), nil
	j.start().expectResult("exit 0", "")
	j.expectNoProcesses()
	createFile(j, "done")
	j.waitUntil("the late output", func() bool { return j.readFile("stdout") == "late\n" })
}

func TestNoFileOutlivesAKill(t *testing.T) {
	j := startJob(t, `mkdir tmp; mkfifo in; seq 100000 >in & TMPDIR=tmp exec bide retry sh -c 'cat; echo ready >&2; sleep 30' <in`)
	j.waitForStderr("ready")
	j.waitUntil("two private files", func() bool {
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", j.Process.Pid))
		n := 0
		for _, path := range files {
			link, _ := os.Readlink(path)
			if info, err := os.Stat(path); err == nil && strings.HasSuffix(link, "(deleted)") && info.Mode() == 0o600 {
				n++
			}
		}
		return n == 2
	})
	j.requireNoError(j.Process.Kill())
	if left, err := os.ReadDir(filepath.Join(j.Dir, "tmp")); len(left) > 0 || err != nil {
		t.Error(left, err)
	}
}

func TestNoScanAndNoPolling(t *testing.T) {
	requireCommand(t, "strace", "strace -o /dev/null true")
	j := startJob(t, `echo in | strace -f -o trace -e trace=openat,getsid,poll,ppoll bide retry -t 1h sleep 0.5`)
	j.expectResult("exit 0", "")
	if trace := j.readFile("trace"); strings.Contains(trace, `"/proc",`) || strings.Contains(trace, "getsid") || strings.Count(trace, "poll(") > 10 {
		t.Error(trace)
	}
}

// requirePrivilege skips a test whose probe fails, except under CI.
func requirePrivilege(t *testing.T, probe string) {
	t.Helper()
	requireCommand(t, "the privilege to run "+probe, probe)
}

func TestAsPID1(t *testing.T) {
	const unshare = "unshare -r -p -f --mount-proc --kill-child "
	requirePrivilege(t, unshare+"true")
	forEachWrapper(t, func(t *testing.T, wrapper string) {
		const orphans = `(true &); (true &); for i in $(seq 200); do sleep 0.05; grep -q ') Z ' /proc/[0-9]*/stat || exit 0; done; exit 1`
		newJob(t, unshare+wrapper+" sh script").writeScript(orphans).start().expectResult("exit 0", "")
		startJob(t, unshare+wrapper+` sh -c 'kill -TERM 1; sleep 30'`).expectResult("exit 143", "")
	})
	// This /proc is another namespace's, so its numbers must not be used.
	startJob(t, "unshare -r -p -f --kill-child bide timeout 0.05 sleep 30").expectResult("exit 124", "")
}

func TestFullDisk(t *testing.T) {
	const small = "mkdir tmp && unshare -r -m sh -c 'mount -t tmpfs -o size=100k none tmp && "
	requirePrivilege(t, "cd "+t.TempDir()+" && "+small+"true'")
	j := startJob(t, small+`seq 200000 | TMPDIR=tmp bide retry -b immediate sh -c "cat; exit 1"' | cksum >got; seq 200000 | cksum | cmp - got`)
	j.expectResult("exit 0", "")
	j.waitForStderr("no space left on device), so this attempt is the last")
	j.waitForStderr("on attempt 1 of 5; giving up")
}

// dropPrivileges makes the job run as a user without privileges, if this one is root.
func (j *job) dropPrivileges() *job {
	if os.Getuid() != 0 {
		return j
	}
	j.requireNoError(os.Chmod(filepath.Dir(j.Dir), 0o755))
	j.requireNoError(os.Chmod(j.Dir, 0o777))
	j.requireNoError(exec.Command("/bin/sh", "-c", `install "$(command -v bide)" "$0"`, j.Dir).Run())
	j.Env = append(os.Environ(), "PATH="+j.Dir+":"+os.Getenv("PATH"), "TMPDIR="+j.Dir, "GOCOVERDIR="+j.Dir)
	j.SysProcAttr.Credential = &syscall.Credential{Uid: 65534, Gid: 65534}
	return j
}

func TestAsAnUnprivilegedUser(t *testing.T) {
	j := newJob(t, `echo in | bide retry -q -b immediate sh -c 'cat; [ $BIDE_ATTEMPT = 2 ]' && exec bide timeout -k 0.1 1h sh script`)
	j.writeScript(detachedDescendantScript+expireScript).dropPrivileges().start().expectResult("exit 124", "in\n")
	j.expectNoProcesses()
}

func TestDescendantThatMayNotBeSignalled(t *testing.T) {
	// Without CAP_KILL even root may not signal another user's process.
	const noKill, otherUser = "setpriv --bounding-set -kill --inh-caps -kill ", "setpriv --reuid 65534 "
	requirePrivilege(t, noKill+otherUser+"true")
	for _, script := range []string{otherUser + "sleep 30 & wait", "exec " + otherUser + "sleep 30"} {
		j := newJob(t, "exec "+noKill+"bide retry -b immediate -t 1s -k 0.1 sh script").writeScript(script)
		j.WaitDelay = 1
		j.Stderr = createFile(j, "stderr")
		j.start().expectResult("exit 124", "")
		if errs := j.readFile("stderr"); !strings.Contains(errs, "(not permitted)") || !strings.Contains(errs, "attempt 1 of 5; giving up") {
			t.Error(errs)
		}
	}
}
