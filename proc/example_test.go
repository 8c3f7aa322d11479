//go:build unix

package proc_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/proc"
)

func Example() {
	ctx := context.Background()
	policy := bide.Policy{Backoff: backoff.Constant(10 * time.Millisecond), Timeout: time.Minute}

	// This program fails twice, each time after reading and printing.
	cmd := proc.Command("sh", "-c", `tr a-z A-Z; [ "$BIDE_ATTEMPT" = 3 ]`)
	cmd.Stdin = strings.NewReader("hello\n")
	out, err := cmd.Output(ctx, policy)
	fmt.Printf("%q %v\n", out, err)
	// Output: "HELLO\n" <nil>
}

func ExampleRule() {
	cmd := proc.Command("sh", "-c", "echo 'permission denied' >&2; exit 2")
	cmd.StopOn = proc.Rule{Output: regexp.MustCompile(`(?i)permission denied`)}
	err := cmd.Run(context.Background(), bide.Policy{})

	if gaveUp, ok := errors.AsType[*bide.Error](err); ok {
		fmt.Println(gaveUp.Attempts, gaveUp.Reason, proc.Status(err))
	}
	// Output: 1 a stop rule matched 2
}

func ExampleCmd_polling() {
	ctx := context.Background()
	policy := bide.Policy{Backoff: backoff.Constant(10 * time.Millisecond), TotalTimeout: time.Minute}

	cmd := proc.ShellCommand("cat status || echo Pending")
	cmd.UntilOutput = regexp.MustCompile("Running")
	cmd.BeforeRetry = proc.ShellCommand("echo Running >status").Args
	cmd.Dir, _ = os.MkdirTemp("", "")
	defer os.RemoveAll(cmd.Dir)
	out, err := cmd.Output(ctx, policy)
	fmt.Printf("%q %v\n", out, err)
	// Output: "Running\n" <nil>
}

func ExampleCmd_Once() {
	ctx, cancel := context.WithTimeout(context.Background(), 50*time.Millisecond)
	defer cancel()
	err := proc.Command("sh", "-c", "sleep 60 | sleep 60").Once(ctx)
	fmt.Println(proc.Status(err), err)
	// Output: 124 context deadline exceeded
}

func ExampleExit() {
	cmd := proc.Command(os.Args[1], os.Args[2:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Wrapper = true
	err := cmd.Run(context.Background(), bide.Policy{Timeout: time.Minute})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	proc.Exit(err)
}
