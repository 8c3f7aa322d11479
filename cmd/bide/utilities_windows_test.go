package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"

	"github.com/bide/bide/backoff"
)

// Windows lacks the POSIX utilities that the scripts in testdata run, so the test
// binary provides them. Each runs as a process of its own.
func init() {
	scriptPrograms["sh"] = runShell
	for _, builtin := range []string{"echo", "false", "printf", "true"} {
		scriptPrograms[builtin] = func() { interpretScript(builtin+` "$@"`, os.Args[1:]) }
	}
	scriptPrograms["touch"] = func() { interpretScript(`: >>"$1"`, os.Args[1:]) }
	scriptPrograms["cat"] = func() {
		_, err := io.Copy(os.Stdout, os.Stdin)
		exitOnError(err)
	}
	scriptPrograms["sleep"] = func() {
		duration, err := backoff.ParseDuration(os.Args[1])
		exitOnError(err)
		time.Sleep(duration)
	}
}

// runShell accepts "-c SCRIPT" or "FILE [ARG…]".
func runShell() {
	if os.Args[1] == "-c" {
		interpretScript(os.Args[2], nil)
		return
	}
	script, err := os.ReadFile(os.Args[1])
	exitOnError(err)
	interpretScript(string(script), os.Args[2:])
}

func interpretScript(script string, args []string) {
	program, err := syntax.NewParser().Parse(strings.NewReader(script), "sh")
	exitOnError(err)
	runner, err := interp.New(interp.StdIO(os.Stdin, os.Stdout, os.Stderr), interp.Params(append([]string{"--"}, args...)...))
	exitOnError(err)
	exitOnError(runner.Run(context.Background(), program))
}

func exitOnError(err error) {
	if status, ok := errors.AsType[interp.ExitStatus](err); ok {
		os.Exit(int(status))
	} else if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
}
