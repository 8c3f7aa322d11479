package retry

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"regexp/syntax"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/cmd/bide/internal/cli"
	"github.com/bide/bide/proc"
)

const failedOutputStderr, failedOutputDrop = "stderr", "drop"

// options are the values of the flags.
type options struct {
	program      *proc.Cmd
	policyFlags  *cli.PolicyFlags
	resetAfter   time.Duration
	failedOutput string // empty without the flag
}

func (o *options) addFlags(flags *pflag.FlagSet) {
	program := o.program
	flags.SetInterspersed(false)
	flags.SortFlags = false
	o.policyFlags = cli.AddPolicyFlags(flags)
	flags.Var(cli.NewDurationValue(&program.IdleTimeout), "idle-timeout", "end an attempt that has printed nothing for this long")
	flags.VarP(cli.NewSignalValue(&program.Signal), "signal", "s", "the signal that ends an attempt")
	flags.VarP(cli.NewValue(&program.KillAfter, "DURATION", parseDurationOrNever, nil), "kill-after", "k",
		"send KILL this long after that signal; 0 for never (default 5s)")
	flags.BoolVar(&program.KeepDescendants, "keep-descendants", false, "do not end what a failed attempt leaves running")
	flags.Var(newStatusesValue(&program.RetryOn.Statuses), "retry-on", "retry only these exit statuses, as in 1,75,100-110,timeout")
	flags.Var(newStatusesValue(&program.StopOn.Statuses), "stop-on", "never retry these exit statuses")
	flags.Var(newPatternValue(&program.RetryOn.Output), "retry-on-output", "retry only a failure that printed a matching line")
	flags.Var(newPatternValue(&program.StopOn.Output), "stop-on-output", "never retry an attempt that printed a matching line")
	flags.Var(newPatternValue(&program.UntilOutput), "until-output", "retry exit 0 too, until a line matches")
	flags.Var(newPatternValue(&program.WhileOutput), "while-output", "retry exit 0 too, while a line matches")
	flags.Var(cli.NewValue(&program.BeforeRetry, "COMMAND", o.parseBeforeRetry, nil), "before-retry",
		"run this shell command before each retry; its failure ends the retries")
	flags.BoolVar(&program.Restart, "restart", false, "keep a service running: restart it after exit 0 too, without limit unless -n is given")
	flags.Var(cli.NewValue(&o.resetAfter, "DURATION", parseDurationOrNever, nil), "reset-after",
		"restart the schedule and its limits after an attempt that ran this long; 0 for never (default 1m with --restart)")
	flags.BoolVar(&program.Stream, "stream", false, "pass on the output of every attempt, as it comes")
	flags.Var(cli.NewValue(&o.failedOutput, "stderr|drop", parseFailedOutput, nil), "failed-output",
		"where the standard output of a retried attempt goes (default stderr in the log of a CI step, else drop)")
}

// validate refuses a command line that cannot do what it says.
func (o *options) validate(flags *pflag.FlagSet, policy bide.Policy) error {
	program := o.program
	retryOn, stopOn := program.RetryOn, program.StopOn
	switch {
	case len(program.Args) == 0:
		return errors.New("no PROGRAM to run")
	case o.isScheduleUnquoted():
		return errors.New("--backoff takes one argument: put the whole schedule in quotes, as in -b 'constant 5s'")
	case policy.Attempts() == 0:
		return errors.New("--backoff: max-attempts=0 allows no attempt: expected 1 or more, or unlimited")
	case !program.Restart && slices.Contains(slices.Concat(retryOn.Statuses, stopOn.Statuses), 0):
		return errors.New("--retry-on and --stop-on take exit status 0 only with --restart: otherwise it is success")
	case retryOn.Statuses != nil && retryOn.Output == nil && isSubset(retryOn.Statuses, stopOn.Statuses):
		return errors.New("--retry-on and --stop-on contradict each other: every status to retry is one to stop on")
	case isSamePattern(retryOn.Output, stopOn.Output):
		return errors.New("--retry-on-output and --stop-on-output contradict each other: they have the same pattern")
	case isSamePattern(program.UntilOutput, program.WhileOutput):
		return errors.New("--until-output and --while-output contradict each other: they have the same pattern")
	case isSamePattern(program.WhileOutput, stopOn.Output):
		return errors.New("--while-output and --stop-on-output contradict each other: they have the same pattern")
	}
	return cmp.Or(o.policyFlags.Validate(),
		cli.CheckExclusive(flags, "restart", "until-output", "while-output"),
		cli.CheckExclusive(flags, "failed-output", "stream", "restart"))
}

// isScheduleUnquoted detects "-b constant 5s PROGRAM", where the word in PROGRAM's
// position continues the schedule.
func (o *options) isScheduleUnquoted() bool {
	schedule, word := o.policyFlags.BackoffText, o.program.Args[0]
	if schedule == "" || strings.TrimSpace(word) == "" {
		return false
	}
	if _, err := backoff.Parse(schedule + " " + word); err != nil {
		return false
	}
	_, err := exec.LookPath(word)
	return err != nil
}

func isSubset(subset, set []int) bool {
	return !slices.ContainsFunc(subset, func(n int) bool { return !slices.Contains(set, n) })
}

func isSamePattern(a, b *regexp.Regexp) bool {
	return a != nil && b != nil && a.String() == b.String()
}

// parseDurationOrNever reads 0 as "bide timeout" does, and as the timeouts: none.
func parseDurationOrNever(text string) (time.Duration, error) {
	d, err := backoff.ParseDuration(text)
	return cmp.Or(d, proc.Never), err
}

func (o *options) parseBeforeRetry(text string) ([]string, error) {
	if o.program.BeforeRetry != nil {
		return nil, errors.New("it is given more than once: join the commands with &&")
	}
	if strings.TrimSpace(text) == "" { // an unset variable
		return nil, errors.New("the command is empty")
	}
	return proc.ShellCommand(text).Args, nil
}

func parseFailedOutput(text string) (string, error) {
	word := strings.ToLower(strings.TrimSpace(text))
	if word != failedOutputStderr && word != failedOutputDrop {
		return "", fmt.Errorf("unknown destination %q: expected stderr or drop", text)
	}
	return word, nil
}

// newStatusesValue returns a flag value that adds to *statuses.
func newStatusesValue(statuses *[]int) pflag.Value {
	return cli.NewValue(statuses, "CODES", func(text string) ([]int, error) {
		list, err := parseStatuses(text)
		return append(*statuses, list...), err
	}, nil)
}

// parseStatuses reads statuses, ranges and "timeout", separated by commas or spaces.
func parseStatuses(text string) ([]int, error) {
	maxStatus := 255
	if runtime.GOOS == "windows" {
		maxStatus = 65535 // the system's error codes, which installers exit with
	}
	numeric := regexp.MustCompile(`(?i)\btimeout\b`).ReplaceAllString(text, strconv.Itoa(cli.StatusTimedOut))
	list, badWord := cli.ParseRanges(numeric, 0, maxStatus)
	if list == nil {
		return nil, fmt.Errorf("bad exit status %q: expected numbers up to %d, ascending ranges or timeout, as in 1,75,100-110", badWord, maxStatus)
	}
	return list, nil
}

// newPatternValue returns a flag value that adds an alternative to *pattern.
func newPatternValue(pattern **regexp.Regexp) pflag.Value {
	return cli.NewValue(pattern, "REGEX", func(text string) (*regexp.Regexp, error) {
		if text == "" { // an unset variable, more likely than a wish to match any line
			return nil, errors.New("the pattern is empty")
		}
		parsed, err := syntax.Parse(text, syntax.Perl)
		if syntaxErr, ok := errors.AsType[*syntax.Error](err); ok {
			return nil, fmt.Errorf("bad pattern: %s", syntaxErr.Code) // without its text
		}
		if *pattern != nil {
			// In its normalized form a pattern keeps its flags to itself.
			earlier, _ := syntax.Parse((*pattern).String(), syntax.Perl)
			text = "(?:" + earlier.String() + ")|(?:" + parsed.String() + ")"
		}
		return regexp.Compile(text)
	}, nil)
}
