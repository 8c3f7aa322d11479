package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

// PolicyFlags are the flags that make a [bide.Policy].
type PolicyFlags struct {
	Backoff      backoff.Schedule // -b, --delay, or else the default
	BackoffText  string           // the value of -b, as it was typed
	HasBackoff   bool             // -b or --delay was given
	attemptCount int              // zero without -n and --retries
	policy       bide.Policy
	flags        *pflag.FlagSet
}

// AddPolicyFlags adds -b, --delay, -n, --retries, --attempt-timeout (also -t and
// --timeout), --total-timeout and --timing to flags.
func AddPolicyFlags(flags *pflag.FlagSet) *PolicyFlags {
	f := &PolicyFlags{Backoff: backoff.Exponential(time.Second, 2).Cap(30 * time.Second).Random(backoff.RandomEqual), flags: flags}
	flags.VarP(NewValue(&f.Backoff, "SCHEDULE", f.parseBackoff, backoff.Schedule.String), "backoff", "b", "the pauses between attempts")
	flags.Var(NewValue(&f.Backoff, "DURATION", f.parseDelay, nil), "delay", "constant pauses, instead of --backoff")
	flags.VarP(NewValue(&f.attemptCount, "N", parseAttempts, nil), "attempts", "n",
		"make at most N attempts, or 'unlimited' (default 5, unless the schedule or --total-timeout sets a limit)")
	flags.Var(NewValue(&f.attemptCount, "N", parseRetries, nil), "retries", "the same as --attempts N+1")
	flags.Var(NewDurationValue(&f.policy.Timeout), "attempt-timeout", "end each attempt after this long")
	flags.VarP(NewDurationValue(&f.policy.Timeout), "timeout", "t", "the same as --attempt-timeout")
	flags.Var(NewDurationValue(&f.policy.TotalTimeout), "total-timeout", "end all attempts and pauses after this long")
	flags.Var(NewValue(&f.policy.Timing, "TIMING", parseTiming, formatTiming), "timing",
		"count a pause from the attempt's end (relative) or start (absolute)")
	return f
}

func (f *PolicyFlags) parseBackoff(text string) (backoff.Schedule, error) {
	f.HasBackoff, f.BackoffText = true, text
	return backoff.Parse(text)
}

func (f *PolicyFlags) parseDelay(text string) (backoff.Schedule, error) {
	f.HasBackoff = true
	delay, err := backoff.ParseDuration(text)
	return backoff.Constant(delay), err
}

// Validate returns an error if two of the flags contradict each other.
func (f *PolicyFlags) Validate() error {
	return cmp.Or(CheckExclusive(f.flags, "backoff", "delay"), CheckExclusive(f.flags, "attempts", "retries"))
}

// BuildPolicy returns the policy that the flags describe, on the schedule s, which
// is usually f.Backoff. The count of -n replaces any that s has. Without -n
// the Policy's own rule holds: five attempts, unless s or the total timeout
// sets a limit.
func (f *PolicyFlags) BuildPolicy(s backoff.Schedule) bide.Policy {
	if f.attemptCount > 0 {
		s = s.MaxAttempts(f.attemptCount)
		if withoutMaxRetries := s.MaxRetries(backoff.Unlimited); withoutMaxRetries.Attempts() > s.Attempts() {
			s = withoutMaxRetries
		}
	}
	p := f.policy
	p.Backoff = s
	// A program needs far longer than the default of a probe, and no more than its timeout.
	p.LastChance = min(p.TotalTimeout/10, cmp.Or(p.Timeout, p.TotalTimeout))
	return p
}

// CheckExclusive returns an error if the flag name was given together with one of others.
func CheckExclusive(flags *pflag.FlagSet, name string, others ...string) error {
	for _, other := range others {
		if isEnabled(flags, name) && isEnabled(flags, other) {
			return fmt.Errorf("--%s and --%s contradict each other: give only one", name, other)
		}
	}
	return nil
}

func isEnabled(flags *pflag.FlagSet, name string) bool {
	flag := flags.Lookup(name)
	return flag.Changed && flag.Value.String() != "false"
}

func parseAttempts(text string) (int, error) { return parseCount(text, "attempts", 1) }

// parseRetries returns the number of attempts.
func parseRetries(text string) (int, error) {
	n, err := parseCount(text, "retries", 0)
	return min(n, backoff.Unlimited-1) + 1, err
}

func parseCount(text, noun string, minCount int) (int, error) {
	word := strings.TrimSpace(text)
	if strings.EqualFold(word, "unlimited") {
		return backoff.Unlimited, nil
	}
	n, err := strconv.Atoi(word)
	if n < minCount || err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, fmt.Errorf("bad number of %s %q: expected %d or more, or unlimited", noun, text, minCount)
	}
	return n, nil
}

var timingNames = []string{bide.Relative: "relative", bide.Absolute: "absolute"}

func parseTiming(text string) (bide.Timing, error) {
	for timing, name := range timingNames {
		if strings.EqualFold(strings.TrimSpace(text), name) {
			return bide.Timing(timing), nil
		}
	}
	return 0, fmt.Errorf("unknown timing %q: expected relative or absolute", text)
}

func formatTiming(t bide.Timing) string { return timingNames[t] }
