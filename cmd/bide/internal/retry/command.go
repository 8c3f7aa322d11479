// Package retry is the command "bide retry".
package retry

import (
	"github.com/spf13/cobra"

	"github.com/bide/bide/cmd/bide/internal/cli"
	"github.com/bide/bide/proc"
)

const help = `Run a program until it succeeds.

Every attempt reads the same standard input, and standard output gets the output
of the last attempt only, so it is safe inside a pipeline. With 2>&1, as on a
terminal, every attempt's output is streamed instead. An attempt that times out
is ended with all its descendants, and what a failed attempt leaves running is
ended before the retry. The program finds the number of its attempt, from 1, in
BIDE_ATTEMPT.

Exit 0 is success, if the output also satisfies --until-output and
--while-output. A stop rule wins over the retry rules, of which any one is
enough. For the rules, a timeout is 124 and death by signal n is 128+n.

` + cli.ScheduleHelp + `

Exit status: that of the last attempt; 1 if its output was not as required; 124
if it timed out; 125 for bad usage or a failure of bide; 126 if PROGRAM cannot
be run; 127 if it is not found.`

const examples = `  bide retry curl -fsS https://example.com/
  bide retry -n 10 -t 30s git fetch
  bide retry --retry-on-output 'timed out|connection reset' npm ci
  bide retry --before-retry 'rm -rf node_modules' npm install
  bide retry --delay 2s --total-timeout 5m --until-output Running \
      kubectl get pod x
  bide retry --restart ./server
  pg_dump app | bide retry ssh backup 'cat > app.sql'`

// Command returns the command.
func Command() *cobra.Command {
	o := &options{program: cli.NewWrapperCmd()}
	cmd := &cobra.Command{
		Use:     "retry [flags] [--] PROGRAM [ARG...]",
		Short:   "Run a program until it succeeds",
		Long:    help,
		Example: examples,
		RunE:    o.runCommand,
	}
	o.addFlags(cmd.Flags())
	cli.AddMessageFlags(cmd)
	return cmd
}

func (o *options) runCommand(cmd *cobra.Command, args []string) error {
	program, policy := o.program, o.policyFlags.BuildPolicy(o.policyFlags.Backoff)
	program.Args, policy.ResetAfter = args, o.resetAfter
	if err := o.validate(cmd.Flags(), policy); err != nil {
		return cli.Usagef(cmd, "%w", err)
	}
	printer := cli.NewPrinter(cmd)
	if printer.ShareStream() {
		program.OnStderr = printer.RecordOutput
	}
	if o.failedOutput == failedOutputStderr || o.failedOutput == "" && isStdoutCILog() {
		program.FailedOutput = printer
	}
	reporter := newReporter(printer, program, &policy)
	err := program.Run(cmd.Context(), policy)
	reporter.reportOutcome(err)
	if own := cli.GetOwnFailure(err); own != nil {
		return own
	}
	proc.Exit(err)
	return nil
}
