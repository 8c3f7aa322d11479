package proc_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/windows"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/proc"
)

// childFlag makes the test binary act as a program under test.
const childFlag = "-child"

const testTimeout = 30 * time.Second

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == childFlag {
		runChildSteps(os.Args[2:])
		return
	}
	goleak.VerifyTestMain(m)
}

// runChildSteps runs steps of the form NAME or NAME=NUMBER in order.
func runChildSteps(steps []string) {
	attempt, _ := strconv.Atoi(os.Getenv("BIDE_ATTEMPT"))
	for index, step := range steps {
		name, value, _ := strings.Cut(step, "=")
		number, _ := strconv.Atoi(value)
		switch name {
		case "print-attempt":
			fmt.Println("out", attempt)
			fmt.Fprintln(os.Stderr, "err", attempt)
		case "print-args":
			fmt.Printf("%q", steps[index+1:])
			return
		case "copy": // NUMBER bytes for each attempt so far
			_, _ = io.CopyN(os.Stdout, os.Stdin, int64(number*attempt)) // the input may be shorter
		case "spawn", "spawn-breakaway":
			child := exec.Command(getExecutable(), childFlag, "sleep")
			if name == "spawn-breakaway" {
				child.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_BREAKAWAY_FROM_JOB}
			}
			panicOnError(child.Start())
			fmt.Fprintln(os.Stderr, child.Process.Pid)
		case "fail-before":
			if attempt < number {
				os.Exit(3)
			}
		case "sleep":
			time.Sleep(2 * testTimeout)
		case "wrap":
			cmd := newChild(steps[index+1:]...)
			cmd.Stderr, cmd.Wrapper = os.Stderr, true
			proc.Exit(cmd.Once(context.Background()))
		}
	}
}

func panicOnError(err error) {
	if err != nil {
		panic(err)
	}
}

func getExecutable() string {
	path, err := os.Executable()
	panicOnError(err)
	return path
}

func newChild(steps ...string) *proc.Cmd {
	return proc.Command(getExecutable(), append([]string{childFlag}, steps...)...)
}

func allowAttempts(count int) bide.Policy {
	return bide.Policy{Backoff: backoff.Immediate().MaxAttempts(count)}
}

func newPipe(t *testing.T) (readEnd, writeEnd *os.File) {
	readEnd, writeEnd, err := os.Pipe()
	panicOnError(err)
	t.Cleanup(func() { writeEnd.Close(); readEnd.Close() })
	return readEnd, writeEnd
}

func readAll(reader io.Reader) string {
	content, err := io.ReadAll(reader)
	panicOnError(err)
	return string(content)
}

func expectText(t *testing.T, name, actual, expected string) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s: got %d bytes %.200q, expected %d bytes %.200q", name, len(actual), actual, len(expected), expected)
	}
}

func expectStatus(t *testing.T, err error, expected int) {
	t.Helper()
	if actual := proc.Status(err); actual != expected {
		t.Errorf("got status %d (%v), expected %d", actual, err, expected)
	}
}

// openDescendant reads a pid that a spawn step has printed. hasExited waits up to
// its timeout for that process, which is terminated when the test ends.
func openDescendant(t *testing.T, pids *bufio.Reader) (hasExited func(timeout time.Duration) bool) {
	var pid uint32
	_, err := fmt.Fscanln(pids, &pid)
	panicOnError(err)
	handle, err := windows.OpenProcess(windows.SYNCHRONIZE|windows.PROCESS_TERMINATE, false, pid)
	if errors.Is(err, windows.ERROR_INVALID_PARAMETER) {
		return func(time.Duration) bool { return true }
	}
	panicOnError(err)
	t.Cleanup(func() {
		_ = windows.TerminateProcess(handle, 1) // it may have exited
		panicOnError(windows.CloseHandle(handle))
	})
	return func(timeout time.Duration) bool {
		event, err := windows.WaitForSingleObject(handle, uint32(timeout.Milliseconds()))
		return err == nil && event == windows.WAIT_OBJECT_0
	}
}

func TestTwoPipesGetOneAttemptsOutput(t *testing.T) {
	stdoutReadEnd, stdout := newPipe(t)
	stderrReadEnd, stderr := newPipe(t)
	cmd := newChild("print-attempt", "fail-before=3")
	cmd.Stdout, cmd.Stderr = stdout, stderr
	expectStatus(t, cmd.Run(t.Context(), allowAttempts(4)), 0)
	stdout.Close()
	stderr.Close()
	expectText(t, "stdout", readAll(stdoutReadEnd), "out 3\n")
	expectText(t, "stderr", readAll(stderrReadEnd), "err 1\nerr 2\nerr 3\n")
}

func TestDuplicatedPipeGetsEveryAttemptsOutput(t *testing.T) {
	readEnd, stdout := newPipe(t)
	var duplicate windows.Handle
	self := windows.CurrentProcess()
	panicOnError(windows.DuplicateHandle(self, windows.Handle(stdout.Fd()), self, &duplicate, 0, false, windows.DUPLICATE_SAME_ACCESS))
	stderr := os.NewFile(uintptr(duplicate), "stderr")
	cmd := newChild("print-attempt", "fail-before=2")
	cmd.Stdout, cmd.Stderr = stdout, stderr
	expectStatus(t, cmd.Run(t.Context(), allowAttempts(3)), 0)
	stdout.Close()
	stderr.Close()
	expectText(t, "output", readAll(readEnd), "out 1\nerr 1\nout 2\nerr 2\n")
}

func TestPipeLosesOnlyWhatWasRead(t *testing.T) {
	var builder strings.Builder
	for index := 0; builder.Len() < 200_000; index++ {
		fmt.Fprintln(&builder, index)
	}
	input := builder.String()
	for _, size := range []int{0, 3, 4096, 30_001, len(input)} {
		t.Run(strconv.Itoa(size), func(t *testing.T) {
			stdin, writeEnd := newPipe(t)
			go func() {
				defer writeEnd.Close()
				_, _ = writeEnd.WriteString(input) // a short write shows in the comparison
			}()
			cmd := newChild(fmt.Sprint("copy=", size), "fail-before=2")
			cmd.Stdin = stdin
			output, err := cmd.Output(t.Context(), allowAttempts(3))
			expectStatus(t, err, 0)
			readSize := min(2*size, len(input))
			expectText(t, "stdout", string(output), input[:readSize])
			expectText(t, "the rest of stdin", readAll(stdin), input[readSize:])
		})
	}
}

func TestIdleInputPipeDoesNotBlock(t *testing.T) {
	cmd, policy := newChild("copy=1"), allowAttempts(2)
	cmd.Stdin, _ = newPipe(t)
	policy.Timeout = 500 * time.Millisecond
	expectStatus(t, cmd.Run(t.Context(), policy), 124)
}

func TestFailedAttemptsDescendantsEnd(t *testing.T) {
	for _, keep := range []bool{false, true} {
		readEnd, stderr := newPipe(t)
		pids := bufio.NewReader(readEnd)
		cmd := newChild("spawn", "fail-before=9")
		cmd.Stderr, cmd.KeepDescendants = stderr, keep
		cmd.OnAttempt = func(attempt int) {
			if attempt == 2 && openDescendant(t, pids)(0) == keep {
				t.Errorf("KeepDescendants is %v, and attempt 1's descendant has exited: %v", keep, keep)
			}
		}
		expectStatus(t, cmd.Run(t.Context(), allowAttempts(2)), 3)
		if openDescendant(t, pids)(100 * time.Millisecond) {
			t.Error("the last attempt's descendant has exited")
		}
	}
}

func TestCancellationEndsTheJobExceptABreakaway(t *testing.T) {
	readEnd, stderr := newPipe(t)
	cmd := newChild("spawn", "spawn-breakaway", "sleep")
	cmd.Stderr = stderr
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error)
	go func() { result <- cmd.Once(ctx) }()
	pids := bufio.NewReader(readEnd)
	memberHasExited, breakawayHasExited := openDescendant(t, pids), openDescendant(t, pids)
	cancel()
	expectStatus(t, <-result, 143)
	if member, breakaway := memberHasExited(0), breakawayHasExited(100*time.Millisecond); !member || breakaway {
		t.Errorf("the job's member has exited: %v; the breakaway has exited: %v", member, breakaway)
	}
}

func TestTreeDiesWithTheWrapper(t *testing.T) {
	readEnd, stderr := newPipe(t)
	wrapper := exec.Command(getExecutable(), childFlag, "wrap", "spawn", "sleep")
	wrapper.Stderr = stderr
	panicOnError(wrapper.Start())
	hasExited := openDescendant(t, bufio.NewReader(readEnd))
	panicOnError(wrapper.Process.Kill())
	_ = wrapper.Wait() // it reports the kill
	if !hasExited(testTimeout) {
		t.Error("the descendant has outlived the wrapper")
	}
}

// writeBatchFile writes a batch file that passes its arguments on to a program.
func writeBatchFile(path string) {
	panicOnError(os.WriteFile(path, fmt.Appendf(nil, "@\"%s\" %s print-args %%*\r\n", getExecutable(), childFlag), 0o700))
}

func TestBatchFileArgumentsStayText(t *testing.T) {
	directory := filepath.Join(t.TempDir(), "a directory")
	panicOnError(os.Mkdir(directory, 0o700))
	path := filepath.Join(directory, "print.CMD")
	writeBatchFile(path)
	args := []string{"a&ver", "b|ver", "c>out", "<", "^", "(d)", "", "two words", `C:\a b\`, "e=f,g;h", "!OS!"}
	output, err := proc.Command(path, args...).Output(t.Context(), allowAttempts(1))
	expectStatus(t, err, 0)
	expectText(t, "arguments", string(output), fmt.Sprintf("%q", args))

	for _, argument := range []string{`s3cret"&ver`, "s3cret\nver", "s3cret\r", "s3cret%OS%"} {
		output, err := proc.Command(path, argument).Output(t.Context(), allowAttempts(1))
		if expectStatus(t, err, 126); len(output) > 0 || !strings.Contains(fmt.Sprint(err), "argument 1") || strings.Contains(fmt.Sprint(err), "s3cret") {
			t.Errorf("%q: got %q, %v", argument, output, err)
		}
	}
}

func TestProgramInTheCurrentDirectory(t *testing.T) {
	directory := t.TempDir()
	writeBatchFile(filepath.Join(directory, "local.bat"))
	cmd := proc.Command(`.\local`)
	cmd.Dir = directory
	expectStatus(t, cmd.Once(t.Context()), 0)

	t.Chdir(directory)
	expectStatus(t, proc.Command("local").Once(t.Context()), 0)
	expectStatus(t, proc.Command("absent").Once(t.Context()), 127)
	panicOnError(os.WriteFile("cmd.bat", []byte("@exit 7\r\n"), 0o700))
	expectStatus(t, proc.Command("cmd", "/c", "exit", "5").Once(t.Context()), 5) // PATH comes first
	t.Setenv("NoDefaultCurrentDirectoryInExePath", "1")
	expectStatus(t, proc.Command("local").Once(t.Context()), 127)
}
