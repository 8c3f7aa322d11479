package cli

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bide/bide/cmd/bide/internal/ui"
)

// ScheduleHelp explains the text form of a schedule, for a command's help.
const ScheduleHelp = `A schedule is a mode, its first pause, and key=value words:

  modes   immediate, constant, linear, exponential, polynomial, fibonacci,
          and custom, which takes a list: 'custom 1s 5s 30s'
  shape   basis=N, scale=D, offset=D, cap=D
  jitter  jitter=D, random=none|always|increasing|first|equal|decorrelated
  limits  max-attempts=N, max-retries=N, max-elapsed=D

A duration D is a number of seconds, or a form such as 250ms, 1m30s or 2d.`

// printUsage writes the part of the help that follows the description. Unlike
// cobra's own, it wraps the flags at words, to the terminal's width.
func printUsage(cmd *cobra.Command) error {
	var b strings.Builder
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(&b, "Usage:\n  %s COMMAND [flags]\n\nCommands:\n", cmd.CommandPath())
		for _, subcommand := range cmd.Commands() {
			if subcommand.IsAvailableCommand() {
				fmt.Fprintf(&b, "  %-*s %s\n", subcommand.NamePadding(), subcommand.Name(), subcommand.Short)
			}
		}
	} else {
		fmt.Fprintf(&b, "Usage:\n  %s\n", cmd.UseLine())
	}
	if cmd.HasExample() {
		fmt.Fprintf(&b, "\nExamples:\n%s\n", cmd.Example)
	}
	// Not cmd's stream, which cobra replaces with a buffer.
	columns, _ := ui.DetectTerminal(os.Stdout).GetSize()
	fmt.Fprintf(&b, "\nFlags:\n%s", cmd.LocalFlags().FlagUsagesWrapped(columns))
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(&b, "\nRun '%s COMMAND --help' for the manual of a command.\n", cmd.CommandPath())
	}
	_, err := io.WriteString(cmd.OutOrStderr(), b.String())
	return err
}
