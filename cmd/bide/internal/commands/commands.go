// Package commands builds the tree of commands, for the program and for what is
// generated from it.
package commands

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bide/bide/cmd/bide/internal/cli"
	"github.com/bide/bide/cmd/bide/internal/plan"
	"github.com/bide/bide/cmd/bide/internal/retry"
	"github.com/bide/bide/cmd/bide/internal/timeout"
	"github.com/bide/bide/cmd/bide/internal/wait"
)

// NewRoot returns a new tree of all commands.
func NewRoot() *cobra.Command {
	return cli.NewRoot(retry.Command(), timeout.Command(), wait.Command(), plan.Command())
}

// Run runs the command line args, which begins with the name of the binary,
// and returns the exit status. A binary linked under the name "timeout" is
// that subcommand.
func Run(args []string) int {
	words := args[1:]
	if strings.TrimSuffix(filepath.Base(args[0]), ".exe") == "timeout" {
		words = append([]string{"timeout"}, words...)
	}
	return cli.Run(NewRoot(), words)
}
