// Package wait is the command "bide wait".
package wait

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bide/bide/cmd/bide/internal/cli"
	"github.com/bide/bide/cmd/bide/internal/wait/target"
	"github.com/bide/bide/internal/lazyregexp"
	"github.com/bide/bide/probe"
)

const longHelp = `Wait until all targets are ready, then exit 0 or become PROGRAM.

Targets, and when they are ready:
  host:port  :port  tcp://host:port  unix:///path
        it accepts a connection and does not close it at once
  http://host/path  https://host/path
        GET gives 2xx
  postgres://  mysql://  redis://  rediss://
        it accepts the login, if any, and answers a query; JDBC URLs,
        libpq's keyword=value strings and Go's MySQL DSNs work too
  amqp://  mongodb://  kafka://  host:port,host:port
        each host accepts a connection
  file:///path  dns://name
        it exists; it resolves
  --cmd COMMAND
        it exits with 0

Exit status: 0 or PROGRAM's own; 124 timed out, and PROGRAM was not run;
125 bad usage, or a target that can never be ready; 126 PROGRAM cannot be run;
127 PROGRAM was not found.`

// Command returns the command.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait [flags] TARGET… [-- PROGRAM [ARG…]]",
		Short: "Wait for ports, servers and files, then run a program",
		Long:  longHelp,
		Example: `  bide wait db:5432 cache:6379 -- ./server
  bide wait -t 2m --target-env DATABASE_URL
  bide wait --status 200,401 http://localhost:8080/healthz
  bide wait --field status=UP --stable 3 http://localhost:8080/health
  bide wait --gone :8080`,
		DisableFlagsInUseLine: true,
	}
	f := addFlags(cmd.Flags())
	cli.AddMessageFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var program []string
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			args, program = args[:dash], args[dash:]
		}
		if len(program) > 0 && cli.IsURL(program[0]) {
			return cli.Usagef(cmd, "PROGRAM is a URL: targets go before --")
		}
		targets, err := f.parseTargets(args, cmd.InOrStdin())
		if err != nil {
			return cli.Usagef(cmd, "%w", err)
		}
		if err := f.waitForTargets(cmd, targets); err != nil || len(program) == 0 {
			return err
		}
		return cli.Exec(program)
	}
	return cmd
}

func (f *flags) parseTargets(args []string, stdin io.Reader) ([]target.Target, error) {
	if len(args)+len(f.targetVariables)+len(f.commands) == 0 {
		return nil, errors.New("no target to wait for")
	}
	options, err := f.buildOptions(stdin)
	if err != nil {
		return nil, err
	}
	var targets []target.Target
	for i, arg := range args {
		parsed, err := target.Parse(arg, &options)
		if err != nil {
			return nil, fmt.Errorf("bad target %d: %w", i+1, err)
		}
		targets = append(targets, parsed...)
	}
	for _, names := range f.targetVariables {
		for name := range strings.SplitSeq(names, ",") {
			parsed, err := parseTargetVariable(strings.TrimSpace(name), &options)
			if err != nil {
				return nil, fmt.Errorf("--target-env: %w", err)
			}
			targets = append(targets, parsed...)
		}
	}
	for i, script := range f.commands {
		parsed, err := target.NewCommand(script)
		if err != nil {
			return nil, fmt.Errorf("--cmd: %w", err)
		}
		if len(f.commands) > 1 { // the names show only the first word
			parsed.Name = strings.Replace(parsed.Name, " ", fmt.Sprintf(" %d ", i+1), 1)
		}
		targets = append(targets, parsed)
	}
	if name := f.findHTTPFlag(); name != "" && !slices.ContainsFunc(targets, func(t target.Target) bool { return t.IsHTTP }) {
		return nil, fmt.Errorf("--%s needs an http:// or https:// target", name)
	}
	return targets, nil
}

var variableNamePattern = lazyregexp.New(`^[A-Za-z_][\w.-]*$`)

func parseTargetVariable(name string, options *target.Options) ([]target.Target, error) {
	if !variableNamePattern().MatchString(name) { // not quoted: it may be the variable's value
		return nil, errors.New("expected the name of an environment variable, without $")
	}
	text, isSet := os.LookupEnv(name)
	if !isSet {
		return nil, fmt.Errorf("%s is not set", name)
	}
	targets, err := target.Parse(text, options)
	if err != nil {
		return nil, fmt.Errorf("bad target in %s: %w", name, err)
	}
	return targets, nil
}

func (f *flags) waitForTargets(cmd *cobra.Command, targets []target.Target) error {
	log.SetOutput(io.Discard) // net/http logs a server's unsolicited response
	// Otherwise a host seems gone when one of the two queries for it is lost.
	net.DefaultResolver.StrictErrors = f.gone
	reporter := newStatusReporter(cmd, f)
	var checks []probe.Check
	for _, t := range targets {
		if f.gone {
			t.Check = probe.Gone(t.Check)
		}
		checks = append(checks, reporter.trackCheck(t.Name, probe.RequireStable(f.stableCount, t.Check)))
	}
	wait := probe.Wait
	if f.any {
		wait = probe.WaitAny
	}
	ctx, handleCaughtSignal := catchSignals(len(f.commands) > 0)
	stopAnimation := reporter.printer.Animate(reporter.renderFrame)
	err := wait(ctx, f.buildPolicy(), checks...)
	stopAnimation()
	if signalErr := handleCaughtSignal(); signalErr != nil {
		return signalErr
	}
	if errs, ok := errors.AsType[probe.Errors](err); ok {
		return reporter.reportFailure(errs)
	}
	return err
}
