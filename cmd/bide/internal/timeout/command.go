// Package timeout is the command "bide timeout", which replaces GNU timeout.
package timeout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bide/bide/cmd/bide/internal/cli"
	"github.com/bide/bide/cmd/bide/internal/ui"
	"github.com/bide/bide/proc"
)

const help = `Run a program, and signal it and all its descendants after DURATION.

This replaces GNU timeout, also when bide is linked under that name.
Unlike it, bide reaches descendants that have left the process group, and lets
the program use the terminal inside a script.

DURATION is a number of seconds, or has s, m, h or d after it, or is a form such
as 1m30s or 250ms. 0 is no timeout.

Exit status: the program's own; 124 if it timed out, or 137 if it then died of
KILL; 125 for bad usage or a failure of bide; 126 if PROGRAM cannot be run; 127
if it is not found.`

const examples = `  bide timeout 30s make test
  bide timeout -k 10s 5m ./server
  bide timeout -s INT -p 1m30s ping example.com`

type options struct {
	program                    *proc.Cmd
	preserve, verbose, version bool
}

// Command returns the command.
func Command() *cobra.Command {
	o := &options{program: cli.NewWrapperCmd()}
	cmd := &cobra.Command{
		Use:         "timeout [flags] DURATION PROGRAM [ARG...]",
		Short:       "Run a program with a time limit",
		Long:        help,
		Example:     examples,
		Annotations: map[string]string{cli.NameAnnotation: "timeout"},
		RunE:        o.runProgram,
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.SortFlags = false
	flags.SetNormalizeFunc(expandAbbreviation)
	flags.VarP(cli.NewSignalValue(&o.program.Signal), "signal", "s", "the signal to send")
	flags.VarP(cli.NewValue(&o.program.KillAfter, "DURATION", parseDuration, func(time.Duration) string { return "" }),
		"kill-after", "k", "send KILL to whatever is left this long after that signal")
	flags.BoolVarP(&o.program.ProgramOnly, "foreground", "f", false, "signal the program alone, not its descendants")
	flags.BoolVarP(&o.preserve, "preserve-status", "p", false, "exit as the program did, even after a timeout")
	flags.BoolVarP(&o.verbose, "verbose", "v", false, "report each signal that is sent")
	cli.AddMessageFlags(cmd)
	flags.BoolVar(&o.version, "version", false, "print the version of bide")
	return cmd
}

// expandAbbreviation returns the long option that an abbreviation stands for, as getopt does.
func expandAbbreviation(_ *pflag.FlagSet, word string) pflag.NormalizedName {
	var names []string
	for _, name := range [...]string{"signal", "kill-after", "foreground", "preserve-status", "verbose", "version", "help"} {
		if strings.HasPrefix(name, word) {
			names = append(names, name)
		}
	}
	if len(names) == 1 {
		word = names[0]
	}
	return pflag.NormalizedName(word)
}

func (o *options) runProgram(cmd *cobra.Command, args []string) error {
	if o.version {
		_, err := fmt.Fprintln(cmd.OutOrStdout(), "timeout (bide)", cli.GetVersion())
		return err
	}
	if len(args) == 0 {
		return cli.Usagef(cmd, "no DURATION and no PROGRAM to run")
	}
	timeout, err := parseDuration(args[0])
	switch {
	case err != nil:
		return cli.Usagef(cmd, "%w", err)
	case len(args) == 1:
		return cli.Usagef(cmd, "no PROGRAM to run")
	}

	program, printer := o.program, cli.NewPrinter(cmd)
	program.Args, program.KillAfter = args[1:], cmp.Or(program.KillAfter, proc.Never)
	printer.ShareStream() // a pipe stays the program's own, so there a message may follow a partial line
	program.OnWarning = cli.NewWarningHandler(printer)
	if o.verbose {
		program.OnSignal = func(sig syscall.Signal) {
			name := cli.FormatSignal(sig)
			printer.Print(ui.Message{
				Style: ui.StyleWarning, Text: fmt.Sprintf("sending signal %s to command '%s'", name, args[1]),
				Event: "signal", Attrs: []slog.Attr{slog.String("program", args[1]), slog.String("signal", name)},
			})
		}
	}
	if !program.ProgramOnly {
		createProcessGroup()
	}
	ctx, cancel := context.WithCancelCause(cmd.Context())
	defer cancel(nil)
	if timeout > 0 {
		// Not a deadline: however short the time is, the program is started.
		program.OnAttempt = func(int) { time.AfterFunc(timeout, func() { cancel(context.DeadlineExceeded) }) }
	}
	return o.exitWithResult(printer, program.Once(ctx))
}

// exitWithResult ends bide, or returns the error with which to do that.
func (o *options) exitWithResult(printer *ui.Printer, err error) error {
	exit, failed := errors.AsType[*proc.ExitError](err)
	if !failed {
		return cli.GetOwnFailure(err)
	}
	if exit.Core {
		printer.Print(ui.Message{Style: ui.StyleError, Text: "the monitored command dumped core", Event: "core"})
	}
	switch {
	case exit.Cause == nil:
		proc.Exit(err)
	case o.preserve || exit.Signal == syscall.SIGKILL:
		return cli.NewExitError(exit.Status, nil)
	}
	return cli.NewExitError(cli.StatusTimedOut, nil)
}
