//go:build unix

package proc_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"

	"github.com/bide/bide/proc"
)

// newInputStream returns a pipe or a socket on which text arrives.
func newInputStream(text string, socket bool) *os.File {
	r, w, err := os.Pipe()
	panicOnError(err)
	if socket {
		r.Close()
		w.Close()
		syscall.ForkLock.RLock()
		fds := must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0))
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
		syscall.ForkLock.RUnlock()
		r, w = os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket")
	}
	go func() {
		defer w.Close()
		_, _ = w.WriteString(text) // the reader may leave early
	}()
	return r
}

func TestEveryAttemptReadsTheSameInput(t *testing.T) {
	text := generateText(3 << 20)
	path := filepath.Join(t.TempDir(), "in")
	panicOnError(os.WriteFile(path, []byte("skip"+text), 0o600))
	file, seeker := must(os.Open(path)), strings.NewReader("skip"+text)
	must(file.Seek(4, io.SeekStart))
	must(seeker.Seek(4, io.SeekStart))
	for name, in := range map[string]io.Reader{
		"file": file, "seeker": seeker, "reader": iotest.DataErrReader(strings.NewReader(text)),
		"pipe": newInputStream(text, false), "socket": newInputStream(text, true),
	} {
		t.Run(name, func(t *testing.T) {
			cmd := newScript(t, `case $BIDE_ATTEMPT in 1) head -c 10;; 2) head -c 1000000;; 3) ;; *) cat;; esac | tee $BIDE_ATTEMPT; [ $BIDE_ATTEMPT = 5 ]`)
			cmd.Stdin = in
			expectText(t, "output", string(must(cmd.Output(t.Context(), allowAttempts(5)))), text)
			for i, n := range []int{10, 1000000, 0, len(text)} {
				expectText(t, fmt.Sprint("attempt ", i+1), readFile(cmd, fmt.Sprint(i+1)), text[:n])
			}
			if f, ok := in.(*os.File); ok {
				f.Close()
			}
		})
	}
}

func TestOnlyWhatIsReadIsTaken(t *testing.T) {
	requireLinux(t)
	text, dir := generateText(3<<20), t.TempDir()
	sizes := rapid.OneOf(rapid.IntRange(0, 10_000), rapid.IntRange(250_000, 2<<20))
	rapid.Check(t, func(t *rapid.T) {
		reads := rapid.SliceOfN(sizes, 1, 3).Draw(t, "reads")
		in := newInputStream(text, rapid.Bool().Draw(t, "socket"))
		defer in.Close()
		cmd := proc.Command("sh", "-c", `shift $((BIDE_ATTEMPT - 1)); head -c $1; [ $# = 1 ]`, "sh")
		cmd.Stdin, cmd.Dir = in, dir
		maxRead := 0
		for _, n := range reads {
			cmd.Args, maxRead = append(cmd.Args, fmt.Sprint(n)), max(maxRead, n)
		}
		out := must(cmd.Output(t.Context(), allowAttempts(len(reads)+rapid.IntRange(0, 1).Draw(t, "spare"))))
		if rest := must(io.ReadAll(in)); string(out) != text[:reads[len(reads)-1]] || string(rest) != text[maxRead:] {
			t.Fatalf("%d bytes came out, and %d were taken", len(out), len(text)-len(rest))
		}
	})
}

func TestInputThatNeverComes(t *testing.T) {
	file, _ := newPipe(t)
	reader, writer := io.Pipe()
	defer writer.Close()
	for _, in := range []io.Reader{file, reader} {
		cmd := newScript(t, "exit 1")
		cmd.Stdin = in
		expectStatus(t, cmd.Run(t.Context(), allowAttempts(3)), 1, 3)
	}
}

func TestBrokenInputIsNotItsEnd(t *testing.T) {
	broken := errors.New("broken")
	cmd := newScript(t, "cat && echo complete >log")
	cmd.Stdin = io.MultiReader(strings.NewReader("part"), iotest.ErrReader(broken))
	err := cmd.Run(t.Context(), allowAttempts(3))
	if expectStatus(t, err, 125, 1); !errors.Is(err, broken) || readFile(cmd, "log") != "" {
		t.Errorf("got %v, and the program saw its input %s", err, readFile(cmd, "log"))
	}
}

func TestOutputRouting(t *testing.T) {
	const script = `echo out$BIDE_ATTEMPT; echo err$BIDE_ATTEMPT >&2; exit 1`
	run := func(cmd *proc.Cmd, out, errs io.Writer) {
		cmd.Stdout, cmd.Stderr = out, errs
		expectStatus(t, cmd.Run(t.Context(), allowAttempts(2)), 1, 2)
	}
	var held, errs, streamed, merged, stopped strings.Builder
	run(newScript(t, script), &held, &errs)
	expectText(t, "held", held.String()+errs.String(), "out2\nerr1\nerr2\n")

	cmd := newScript(t, script)
	cmd.Stream = true
	run(cmd, &streamed, nil)
	expectText(t, "streamed", streamed.String(), "out1\nout2\n")

	run(newScript(t, script), &merged, &merged)
	expectText(t, "merged", merged.String(), "out1\nerr1\nout2\nerr2\n")

	cmd = newScript(t, `echo out$BIDE_ATTEMPT; exit $BIDE_ATTEMPT`)
	cmd.Stdout, cmd.StopOn.Statuses = &stopped, []int{2}
	expectStatus(t, cmd.Run(t.Context(), allowAttempts(5)), 2, 2)
	expectText(t, "stopped by a rule", stopped.String(), "out2\n")
}

func TestLastAttemptStreams(t *testing.T) {
	r, w := newPipe(t)
	cmd := newScript(t, `echo $BIDE_ATTEMPT; [ $BIDE_ATTEMPT = 2 ] && read x <gate`)
	release := createGateFIFO(t, cmd)
	cmd.Stdout = w
	got := make([]byte, 2)
	go func() {
		must(io.ReadFull(r, got))
		release()
	}()
	p := allowAttempts(2)
	p.Timeout = time.Minute // so that the output goes through a queue
	expectStatus(t, cmd.Run(t.Context(), p), 0, 2)
}

func TestSlowReaderDoesNotTimeTheLastAttemptOut(t *testing.T) {
	t.Parallel()
	text := generateText(2 << 20)
	cmd, p := newScript(t, "cat"), allowAttempts(1)
	readEnd, writeEnd := newPipe(t)
	cmd.Stdin, cmd.Stdout, p.Timeout = strings.NewReader(text), writeEnd, 2*time.Second
	received := make(chan []byte)
	go func() {
		time.Sleep(p.Timeout + 500*time.Millisecond)
		received <- must(io.ReadAll(readEnd))
	}()
	expectStatus(t, cmd.Run(t.Context(), p), 0, 1)
	writeEnd.Close()
	expectText(t, "output", string(<-received), text)
}

func TestOutputToAnAppendedFile(t *testing.T) {
	cmd := newScript(t, "echo new")
	path := filepath.Join(cmd.Dir, "out")
	panicOnError(os.WriteFile(path, []byte("old\n"), 0o600))
	out := must(os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0))
	defer out.Close()
	cmd.Stdout = out
	expectStatus(t, cmd.Run(t.Context(), allowAttempts(2)), 0, 1)
	expectText(t, "file", readFile(cmd, "out"), "old\nnew\n")
}

func TestSpoolFailure(t *testing.T) {
	text := generateText(2 << 20)
	for name, c := range map[string]struct {
		script, tmp, warning string
		limit                int64
	}{
		"output":       {"cat in", "", "hold the output (it is over the limit of 500000 bytes)", 500_000},
		"input":        {"cat >copy; cat copy", "", "record the input (it is over the limit", 500_000},
		"no directory": {"cat", "/no/such/directory", "temporary directory: no such file", 0},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := newScript(t, c.script+"; exit 1")
			panicOnError(os.WriteFile(filepath.Join(cmd.Dir, "in"), []byte(text), 0o600))
			if name != "output" {
				in := newInputStream(text, false)
				defer in.Close()
				cmd.Stdin = in
			}
			t.Setenv("TMPDIR", c.tmp)
			var warnings []error
			cmd.HoldLimit, cmd.OnWarning = c.limit, func(err error) { warnings = append(warnings, err) }
			out, err := cmd.Output(t.Context(), allowAttempts(3))
			expectStatus(t, err, 1, 1)
			expectText(t, "output", string(out), text)
			if len(warnings) != 1 || !strings.Contains(warnings[0].Error(), c.warning) {
				t.Error("warnings:", warnings)
			}
		})
	}
}

func TestClosedReader(t *testing.T) {
	requireLinux(t)
	for name, c := range map[string]struct {
		script string
		stream bool
	}{
		"held":            {"echo x; sleep 30", false},
		"held, and done":  {"echo x", false},
		"ignores SIGPIPE": {"trap '' PIPE; while echo x; do :; done; exit 1", false},
		"streamed":        {"exec yes", true},
	} {
		t.Run(name, func(t *testing.T) {
			r, w := newPipe(t)
			r.Close()
			cmd := newScript(t, "echo >>log; "+c.script)
			cmd.Stdout, cmd.Stream = w, c.stream
			if err := cmd.Run(t.Context(), allowAttempts(3)); proc.Status(err) != 141 || readFile(cmd, "log") != "\n" {
				t.Errorf("got %v after %d attempts", err, len(readFile(cmd, "log")))
			}
		})
	}
}

func TestUnwritableOutputIsNoSuccess(t *testing.T) {
	requireLinux(t)
	full := must(os.OpenFile("/dev/full", os.O_WRONLY, 0))
	defer full.Close()
	cmd := newScript(t, "echo x")
	cmd.Stdout = full
	if err := cmd.Run(t.Context(), allowAttempts(2)); proc.Status(err) != 125 || !errors.Is(err, syscall.ENOSPC) {
		t.Error("got", err)
	}
}
