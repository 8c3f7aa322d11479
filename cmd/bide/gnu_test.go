//go:build linux

package main

import (
	"strings"
	"testing"
)

// listGNUCommandLines returns lines to run under GNU timeout and under bide's, as $T.
// GNU timeout signals the program and then its group, so a handler that prints
// first replaces its own trap. The tests in signals_test.go count bide's signals.
func listGNUCommandLines() (lines []string) {
	const (
		// These make the time run out when they are ready for it.
		alarm       = `sleep 0.05; kill -ALRM $PPID; `
		spin        = `i=0; while [ $i -lt 9000000 ]; do i=$((i+1)); done`
		ignoresTERM = ` 1h sh -c 'trap "" TERM; ` + alarm + `exec sleep 30'`
		handlesTERM = ` 1h sh -c 'trap "trap : TERM; echo bye; exit 9" TERM; ` + alarm + spin + `'`
	)
	lines = []string{
		"$T 9 true", "$T 9 sh -c 'exit 3'", "$T 9 sh -c 'exit 124'", "$T 9 sh -c 'echo out; echo err >&2'", "echo in | $T 9 cat",
		"$T 9 echo -v -s --help", "$T -- 9 echo --", "$T 9 -- true", "$T 9 -v true", "env -i A=1 $T 9 env",
		"$T 9 sh -c 'kill -TERM $$'", "$T 9 sh -c 'kill -KILL $$'", "$T 9 sh -c 'kill -USR2 $$'",
		"$T 9 absent", "$T 9 ./absent", "$T 9 ''", "$T 9 .", "$T 9 /dev/null", "$T 9 /dev/null/x", "$T 9 ./script", "PATH=. $T 9 script",
		"chmod +x script; $T 9 ./script 1", "chmod +x script; PATH=:$PATH $T 9 script 1", "$T 0.01 sh -c 'kill -STOP $$'",
		"$T", "$T 9", "$T -s", "$T -k", "$T -k 1", "$T -x 9 true", "$T --bogus 9 true", "$T --v 9 true", "$T --ver 9 true", "$T -k x 9 true",
		"$T --signal= 9 true", "$T --kill-after= 9 true", "$T --help >/dev/null", "$T --vers >/dev/null", "$T --he >/dev/null",
		"$T" + handlesTERM, "$T --preserve-status" + handlesTERM, "$T -v -k 9" + handlesTERM, "$T --foreground" + handlesTERM,
		"$T -k 0.01" + ignoresTERM, "$T -vk.01" + ignoresTERM, "$T --kill-after=0.01 --preserve-status" + ignoresTERM, "$T --k 0.01 --foreground --verbose" + ignoresTERM,
		`$T -k 0 1h sh -c 'trap "" TERM; ` + alarm + `sleep 0.5; echo done'`,
		`$T 1h sh -c 'trap "exit 0" TERM; ` + alarm + spin + `'`,
		`$T --foreground 1h sh -c '(sleep 1; echo spared) & ` + alarm + `wait' | cat`,
		`$T 1h sh -c '(sleep 9; echo spared) & ` + alarm + `wait' | cat`,
		// The outer timeout's ALRM makes the inner send its own signal.
		`$T -sALRM 1h sh -c 'export OUTER=$PPID; exec "$0" -sUSR1 1h sh -c "trap \"trap : USR1; echo USR1; exit\" USR1; sleep 0.1; kill -ALRM \$OUTER; while :; do sleep 0.05; done 2>/dev/null"' $T | cat`,
		`$T 1h sh -c 'sleep 0.05; kill -TERM $PPID; exec sleep 30'`,
	}
	for _, flags := range []string{
		"", "-v", "--verb", "--p", "--preserve", "--f", "--foreground -s KILL", "-vs9", "-sINT --pres", "--sig HUP -v", "--s=usr1 --p", "-s HUP -s ALRM -v",
	} {
		lines = append(lines, "$T "+flags+" 0.01 sleep 30")
	}
	// With time to spare, with too little, and wrong.
	for word := range strings.FieldsSeq(`0 0s 0.0d -0 9 9s 9. +9 '\t9' 1m 1h 1d .5h 1e1 1E+1 1e1m 0x9 0X1p4 0x1d 0x.8p1d 0x0 inf INF infinity infd +infs
		1e400 1e5000d 0x1p9999 99999999999999999999 106752d
		'' x s 42D 1.5D 1x 1ss 1d2 1e 0x 0xg 0x1p 0x1_0 1_0 -1 -inf -0x1 nan NAN infin 1,5 ++1 .`) {
		lines = append(lines, "$T -- "+strings.ReplaceAll(word, `\t`, "\t")+" true")
	}
	for word := range strings.FieldsSeq("1e-300 0x1p-999 0x0.01 1e-2 .0001m 0x1p-20d") {
		lines = append(lines, "$T "+word+" sleep 30")
	}
	// --foreground, or GNU timeout would stop itself with some of these.
	for word := range strings.FieldsSeq(`HUP hup SigHup SIGTERM QUIT ABRT IOT USR1 PIPE ALRM STKFLT XCPU VTALRM PROF POLL IO PWR SYS
		1 9 15 015 SIG15 34 50 64 129 143 271 RTMIN RTMIN+1 rtmin+15 RTMIN+16 RTMAX-1 SIGRTMAX
		'' SIG BOGUS SIGSIGHUP -1 +1 1x 32 65 127 255 RTMIN-1 RTMAX+1 RTMIN+31 RTMINx 99999999999`) {
		lines = append(lines, "ulimit -c 0; $T -v --foreground --preserve-status -s "+word+" 0.05 sleep 30")
	}
	for word := range strings.FieldsSeq("0 EXIT 128 CONT WINCH URG") {
		lines = append(lines, "$T -v --foreground -s "+word+" 0.01 sleep 0.5")
	}
	return lines
}

func TestSameAsGNUTimeout(t *testing.T) {
	requireCommand(t, "GNU timeout", "timeout --version | grep -q GNU")
	type result struct{ status, out, stderr string }
	run := func(t *testing.T, setUp, line string) result {
		// The shell's own words about a signal are not timeout's.
		j := newJob(t, "export LC_ALL=C; "+setUp+"; exec 4>&2 2>/dev/null; ("+line+") 2>&4; exit $?").writeScript(`echo "script $1"`).start()
		r := result{j.waitForExit(), j.stdout.String(), j.stderr.String()}
		r.stderr = strings.ReplaceAll(r.stderr, "./timeout", "timeout")
		if r.status >= "exit 125" && r.status <= "exit 127" && strings.Contains(r.stderr, "timeout: ") || strings.HasPrefix(r.stderr, "Try ") {
			r.stderr = "an error message" // the wording differs
		}
		return r
	}
	for _, line := range listGNUCommandLines() {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			gnu := run(t, `T=./timeout; ln -s "$(command -v timeout)" $T`, line)
			bideResult := run(t, `T=./timeout; ln -s "$(command -v bide)" $T`, line)
			if gnu != bideResult {
				t.Errorf("GNU: %q\nbide: %q", gnu, bideResult)
			}
		})
	}
}
