package proc

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/bide/bide/proc/internal/match"
)

// A Rule matches a failed attempt by its status or by its output. Either is
// enough.
type Rule struct {
	// Statuses are as [Status] gives them: a timeout is 124, and death by
	// signal n is 128 + n.
	Statuses []int

	// Output is tried on each line of both streams, without its LF or CRLF and,
	// unless the pattern names ESC, without terminal escape sequences. In a line
	// over 1 MiB, it finds matches of up to 64 KiB.
	Output *regexp.Regexp
}

// A matcher applies a Rule to one attempt after another.
type matcher struct {
	statuses []int
	pattern  *match.Pattern    // or nil
	scanners [2]*match.Scanner // of standard output and standard error
}

func (m *matcher) compile(name string, rule Rule) (err error) {
	m.statuses = rule.Statuses
	if rule.Output != nil {
		if m.pattern, err = match.Compile(rule.Output); err != nil {
			return fmt.Errorf("bad %s pattern: %w", name, err)
		}
	}
	return nil
}

func (m *matcher) isZero() bool { return len(m.statuses) == 0 && m.pattern == nil }

func (m *matcher) matchesOutput() bool {
	return m.pattern != nil && (m.scanners[0].HasMatch() || m.scanners[1].HasMatch())
}

func (m *matcher) matchesExit(exit *ExitError) bool {
	return !exit.NotReady && slices.Contains(m.statuses, Status(exit)) || m.matchesOutput()
}

// A ruleSet holds the rules and the polling patterns of a Cmd.
type ruleSet struct{ retry, stop, until, while matcher }

func compileRules(c *Cmd) (r ruleSet, err error) {
	err = cmp.Or(r.retry.compile("retry", c.RetryOn), r.stop.compile("stop", c.StopOn),
		r.until.compile("until", Rule{Output: c.UntilOutput}), r.while.compile("while", Rule{Output: c.WhileOutput}))
	return r, err
}

// newTaps returns writers for the two streams of a new attempt, or nil if there
// is no pattern.
func (r *ruleSet) newTaps() []io.Writer {
	var stdout, stderr []io.Writer
	for _, m := range []*matcher{&r.retry, &r.stop, &r.until, &r.while} {
		if m.pattern != nil {
			m.scanners = [2]*match.Scanner{m.pattern.NewScanner(), m.pattern.NewScanner()}
			stdout, stderr = append(stdout, m.scanners[0]), append(stderr, m.scanners[1])
		}
	}
	if stdout == nil {
		return nil
	}
	return []io.Writer{io.MultiWriter(stdout...), io.MultiWriter(stderr...)}
}

// isReady reports whether the attempt's output satisfies the polling patterns.
func (r *ruleSet) isReady() bool {
	return (r.until.isZero() || r.until.matchesOutput()) && !r.while.matchesOutput()
}

// getStopReason returns why the rules allow no retry, or nil.
func (r *ruleSet) getStopReason(exit *ExitError) error {
	switch {
	case r.stop.matchesExit(exit):
		return errStopRule
	case !exit.NotReady && !r.retry.isZero() && !r.retry.matchesExit(exit):
		return errNoRetryRule
	}
	return nil
}
