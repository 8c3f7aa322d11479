//go:build linux

package main

import (
	"io"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
)

// startOnTerminal starts the job under a terminal, whose output waitForStderr reads, and
// returns a function that types on it.
func (j *job) startOnTerminal(columns uint16, env ...string) (typeKeys func(string)) {
	keyboard, tty, err := pty.Open()
	j.requireNoError(err)
	defer tty.Close()
	j.requireNoError(pty.Setsize(tty, &pty.Winsize{Cols: columns, Rows: 24}))
	j.Stdin, j.Stdout, j.Stderr, j.SysProcAttr.Setctty = tty, tty, tty, true
	j.Env = append(append(os.Environ(), "TERM=xterm", "NO_COLOR="), env...)
	j.t.Cleanup(func() { keyboard.Close() })
	j.start()
	go func() { _, _ = io.Copy(&j.stderr, keyboard) }() // it ends with EIO
	return func(keys string) {
		_, err := keyboard.WriteString(keys)
		j.requireNoError(err)
	}
}

func TestTerminalInsideAScript(t *testing.T) {
	forEachWrapper(t, func(t *testing.T, wrapper string) {
		j := newJob(t, wrapper+` sh -c 'test -t 0 && test -t 1 && read name && echo "hello $name"'; exit $?`)
		j.startOnTerminal(80)("you\n")
		j.waitForStderr("hello you")
		j.expectResult("exit 0", "")
	})
}

func TestCtrlC(t *testing.T) {
	skipIfIgnored(t, syscall.SIGINT)
	requireCommand(t, "bash", "bash -c :")
	forEachWrapper(t, func(t *testing.T, wrapper string) {
		arrivesOnce := func(t *testing.T, script string) {
			j := newJob(t, "exec "+wrapper+" sh script").writeScript(script)
			typeKeys := j.startOnTerminal(80)
			j.waitForStderr("ready")
			typeKeys("\x03")
			j.expectResult("exit 7", "")
			if j.waitForStderr("INT"); strings.Count(j.stderr.String(), "INT") != 1 {
				t.Errorf("%q", &j.stderr)
			}
		}
		t.Run("arrives once", func(t *testing.T) { arrivesOnce(t, signalCounterScript) })
		// As on a busy machine, bide gets no further than the fork until later.
		t.Run("arrives once if bide is slow", func(t *testing.T) {
			for range 5 {
				arrivesOnce(t, `kill -STOP $PPID
					trap 'echo INT; kill -CONT $PPID; left=10' INT
					sleep 0.02; echo ready; left=500
					while [ $((left -= 1)) -gt 0 ]; do sleep 0.02; done; exit 7`)
			}
		})
		// Bash goes on unless what it waits for dies of the signal too.
		t.Run("stops the script", func(t *testing.T) {
			j := newJob(t, `exec bash -c "`+wrapper+` sh -c 'echo ready; exec sleep 30'; echo >went-on"`)
			typeKeys := j.startOnTerminal(80)
			j.waitForStderr("ready")
			typeKeys("\x03")
			if j.expectResult("interrupt", ""); j.readFile("went-on") != "" || strings.Contains(j.stderr.String(), "retrying") {
				t.Errorf("%q", &j.stderr)
			}
		})
	})
}

func TestOwnGroupOnlyWithoutATerminal(t *testing.T) {
	const leads = `bide timeout 1h sh -c '[ $(cut -d" " -f5 /proc/$$/stat) = $PPID ]'; exit $?`
	startJob(t, leads).expectResult("exit 0", "")
	j := newJob(t, leads)
	j.startOnTerminal(80)
	j.expectResult("exit 1", "")
}

func TestTimeRunsOutInTheBackground(t *testing.T) {
	j := newJob(t, "set -m; bide timeout 0.3 sh -c 'sleep 0.1; cat /dev/tty' & wait $!; exit $?")
	j.startOnTerminal(80)
	j.expectResult("exit 124", "")
}

func TestCountdown(t *testing.T) {
	j := newJob(t, `exec bide retry -b 'custom 1.2s' sh -c 'echo "run $BIDE_ATTEMPT"; [ $BIDE_ATTEMPT = 2 ]'`)
	j.startOnTerminal(32, "NO_COLOR=1")
	j.expectResult("exit 0", "")
	j.waitForStderr("succeeded")
	live := `(bide: retrying in \ds \(attempt …\r\x1b\[J)+`
	whole := regexp.MustCompile(`^run 1\r\n {32}\r\x1b\[Kbide: sh exited with 1 on attempt 1 of 2\r\n` + live + `run 2\r\n {32}\r\x1b\[Kbide: sh succeeded [^\x1b]*$`)
	if !whole.MatchString(j.stderr.String()) {
		t.Errorf("%q", &j.stderr)
	}
}

func TestIdleTimeoutKeepsATerminal(t *testing.T) {
	// Like Python, sed buffers its output unless that is a terminal.
	j := newJob(t, `exec bide retry -n 1 --idle-timeout 2s sh script`).writeScript(`
		stty size <&1; for i in $(seq 15); do echo $i; sleep 0.2; done | sed ''`)
	j.startOnTerminal(50)
	j.expectResult("exit 0", "")
	if j.waitForStderr("15\r\n"); !strings.HasPrefix(j.stderr.String(), "24 50\r\n1\r\n2\r\n") {
		t.Errorf("%q", &j.stderr)
	}
}

func TestTimeoutRestoresTheTerminal(t *testing.T) {
	for _, wrapper := range []string{"bide retry -n 1 -t 1s", "bide timeout 1"} {
		t.Run(wrapper, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, `before=$(stty -g); `+wrapper+` sh -c 'stty raw -echo; echo changed; sleep 30'; [ "$before" = "$(stty -g)" ]`)
			j.startOnTerminal(80)
			j.expectResult("exit 0", "")
			j.waitForStderr("changed")
		})
	}
}

func TestSuccessfulProgramKeepsItsTerminalModes(t *testing.T) {
	j := newJob(t, `before=$(stty -g); bide retry -t 1h stty -echo; [ "$before" != "$(stty -g)" ]`)
	j.startOnTerminal(80)
	j.expectResult("exit 0", "")
}
