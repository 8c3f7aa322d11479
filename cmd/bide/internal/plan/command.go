// Package plan is the command "bide plan", which shows what a schedule will do.
package plan

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/cmd/bide/internal/cli"
	"github.com/bide/bide/cmd/bide/internal/ui"
)

const (
	maxSchedules = 16
	maxRows      = 100_000
)

// A report holds the results for one schedule.
type report struct {
	policy     bide.Policy
	bounds     bounds
	simulation *simulationResult // nil without a simulation
}

// Command returns the command.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan [flags] [SCHEDULE...]",
		Short: "Show what a schedule will do",
		Long: `Plan shows a schedule before anyone deploys it: for each retry the least and
greatest pause and the time so far, and when and why it gives up. Limits apply
as in "bide retry", whose default schedule it shows when given none.

With --clients and --outage it also simulates clients that fail together, and
plots their retries. Several schedules are shown side by side.

` + cli.ScheduleHelp,
		Example: `  bide plan exponential 1s cap=30s random=equal
  bide plan --total-timeout 5m 'constant 10s' 'fibonacci 1s'
  bide plan -n unlimited --clients 10000 --outage 1m \
      'exponential 1s cap=30s' 'exponential 1s cap=30s random=always'`,
	}
	flags := cmd.Flags()
	policies := cli.AddPolicyFlags(flags)
	rows, sc := 20, scenario{seed: 1}
	flags.Var(cli.NewValue(&rows, "N", newCountParser(maxRows), strconv.Itoa), "rows", "show at most N retries")
	flags.Var(cli.NewValue(&sc.clients, "N", newCountParser(maxClients), strconv.Itoa), "clients", "simulate N clients that fail together")
	flags.Var(cli.NewDurationValue(&sc.outage), "outage", "how long the simulated server is down")
	flags.Var(cli.NewValue(&sc.seed, "N", newCountParser(1<<31-1), strconv.Itoa), "seed", "seed the simulation")
	asJSON := flags.Bool("json", false, "print the results as JSON, a line for each schedule")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		schedules, err := parseSchedules(args)
		if err = cmp.Or(err, policies.Validate()); err != nil {
			return cli.Usagef(cmd, "%w", err)
		}
		if len(args) == 0 || policies.HasBackoff {
			schedules = append([]backoff.Schedule{policies.Backoff}, schedules...)
		}
		if (sc.clients == 0) != (sc.outage == 0) {
			return cli.Usagef(cmd, "a simulation needs both --clients and an --outage above zero")
		}
		reports := make([]report, len(schedules))
		for i, s := range schedules {
			if reports[i], err = newReport(policies.BuildPolicy(s), rows, sc); err != nil {
				return fmt.Errorf("%s: %w", ui.TruncateText(s.String(), 60), err)
			}
		}
		out := cmd.OutOrStdout()
		if *asJSON {
			return writeJSON(out, reports)
		}
		terminal := ui.DetectTerminal(out)
		width, _ := terminal.GetSize()
		_, err = io.WriteString(out, renderReports(reports, width, terminal))
		return err
	}
	return cmd
}

func newReport(p bide.Policy, rows int, sc scenario) (r report, err error) {
	r = report{policy: p, bounds: computeBounds(p, rows)}
	if sc.clients > 0 {
		r.simulation, err = sc.simulate(p)
	}
	return r, err
}

// parseSchedules accepts quoted and unquoted schedules: an argument that starts
// with a duration or a key=value continues the previous schedule.
func parseSchedules(args []string) ([]backoff.Schedule, error) {
	continuation := regexp.MustCompile(`^\s*([^\pL\s]|[\w-]+\s*=)`)
	var texts [][]string
	for _, arg := range args {
		if last := len(texts) - 1; last >= 0 && continuation.MatchString(arg) {
			texts[last] = append(texts[last], arg)
		} else {
			texts = append(texts, []string{arg})
		}
	}
	if len(texts) > maxSchedules {
		return nil, fmt.Errorf("%d schedules: expected at most %d", len(texts), maxSchedules)
	}
	schedules := make([]backoff.Schedule, len(texts))
	for i, words := range texts {
		var err error
		if schedules[i], err = backoff.Parse(strings.Join(words, " ")); err != nil {
			return nil, err
		}
	}
	return schedules, nil
}

func newCountParser(maxValue int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || n < 1 || n > maxValue {
			return 0, fmt.Errorf("bad number %q: expected an integer from 1 to %d", text, maxValue)
		}
		return n, nil
	}
}
