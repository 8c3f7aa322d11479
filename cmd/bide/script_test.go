package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "timeout" { // not on the PATH, where it would hide GNU's
		main()
	}
	if filepath.Base(os.Args[0]) != "bide" {
		_ = os.Setenv("GORACE", os.Getenv("GORACE")+" atexit_sleep_ms=0") // or every exit of bide takes a second
	}
	testscript.Main(m, scriptPrograms)
}

// scriptPrograms are the programs that the test binary provides on the PATH.
var scriptPrograms = map[string]func(){"bide": main}

// TestScripts runs testdata/*/*.txtar, with bide on the PATH. Beside
// testscript's own commands there is
//
//	status N PROGRAM [ARG…]
//
// which is exec for a program that must exit with status N. Set BIDE_UPDATE to
// rewrite the files that a failing cmp compares with.
func TestScripts(t *testing.T) {
	directories, err := filepath.Glob("testdata/*")
	if err != nil {
		t.Fatal(err)
	}
	for _, directory := range directories {
		t.Run(filepath.Base(directory), func(t *testing.T) {
			testscript.Run(t, testscript.Params{
				Dir:                 directory,
				RequireExplicitExec: true,
				UpdateScripts:       os.Getenv("BIDE_UPDATE") != "",
				Cmds:                map[string]func(*testscript.TestScript, bool, []string){"status": runStatusCommand},
			})
		})
	}
}

func runStatusCommand(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: status N PROGRAM [ARG…]")
	}
	expected, err := strconv.Atoi(args[0])
	ts.Check(err)
	got := 0
	err = ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if got != expected {
		ts.Fatalf("exit status %d, expected %d", got, expected)
	}
}
