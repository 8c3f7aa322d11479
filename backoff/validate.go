package backoff

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

const maxJitterPercent = 1000

// Err returns the validation error of a schedule built from invalid values, or nil.
func (s Schedule) Err() error {
	if s.hasFlag(isInvalid) {
		return s.validate()
	}
	return nil
}

func (s *Schedule) validate() error {
	if s.mode < ModeImmediate || s.mode > ModeCustom {
		return newUnknownWordError("mode", s.mode.String(), modeNames)
	}
	if s.random > RandomDecorrelated {
		return newUnknownWordError("random kind", s.random.String(), randomNames)
	}
	if s.unit|s.offset|s.jitter|s.cap|s.maxElapsed < 0 || s.maxAttempts|s.maxRetries < 0 {
		return s.newNegativeValueError()
	}
	switch {
	case math.IsNaN(s.basis) || math.IsInf(s.basis, 0):
		return fmt.Errorf("basis is %v: expected a finite number", s.basis)
	case !(s.jitterPercent >= 0 && s.jitterPercent <= maxJitterPercent):
		return fmt.Errorf("jitter is %v%%: expected from 0%% to %v%%", s.jitterPercent, maxJitterPercent)
	case s.basis < 0 && s.mode != ModePolynomial:
		return fmt.Errorf("basis is %v: only a polynomial's may be negative", s.basis)
	case s.cap > 0 && s.cap < addSaturating(s.offset, s.jitter):
		return fmt.Errorf("cap (%s) is below offset plus jitter (%s)",
			FormatDuration(s.cap), FormatDuration(addSaturating(s.offset, s.jitter)))
	}
	if s.mode == ModeCustom {
		if err := s.custom.validate(); err != nil {
			return err
		}
	}
	if s.hasFlag(hasFirst) && s.unit > 0 && s.startsAtZero() {
		return fmt.Errorf("the first pause cannot be %s: this %s schedule starts at zero at any scale",
			FormatDuration(s.unit), s.mode)
	}
	return nil
}

func (s *Schedule) newNegativeValueError() error {
	unit := keyScale
	if s.hasFlag(hasFirst) {
		unit = keyFirst
	}
	names := []string{unit, keyOffset, keyJitter, keyCap, keyMaxElapsed}
	for i, d := range []time.Duration{s.unit, s.offset, s.jitter, s.cap, s.maxElapsed} {
		if d < 0 {
			return fmt.Errorf("%s is %v: it cannot be negative", names[i], d)
		}
	}
	name, n := keyMaxAttempts, s.maxAttempts
	if n >= 0 {
		name, n = keyMaxRetries, s.maxRetries
	}
	return fmt.Errorf("%s is %d: expected 0 or more, or backoff.Unlimited", name, n)
}

func (c *custom) validate() error {
	if c == nil || c.fn == nil && len(c.list) == 0 {
		return errors.New(`custom needs its pauses, as in "custom 1s 5s 30s"`)
	}
	if i := slices.IndexFunc(c.list, func(d time.Duration) bool { return d < 0 }); i >= 0 {
		return fmt.Errorf("custom pause %d is %v: it cannot be negative", i+1, c.list[i])
	}
	return nil
}

// startsAtZero reports whether f(1) is 0.
func (s *Schedule) startsAtZero() bool {
	switch s.mode {
	case ModeImmediate:
		return true
	case ModeConstant, ModeLinear, ModeExponential:
		return s.basis == 0
	case ModeCustom:
		return s.custom.fn == nil && s.custom.list[0] == 0
	}
	return false
}

func newUnknownWordError(kind, word string, valid []string) error {
	return fmt.Errorf("unknown %s %s: expected %s", kind, quoteWord(word), formatAlternatives(valid))
}

func formatAlternatives(names []string) string {
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " or " + names[last]
}

// quoteWord shows a user's word in a message: escaped, and cut if it is very long.
func quoteWord(word string) string {
	const maxLength = 60
	if len(word) > maxLength {
		return fmt.Sprintf("%.*q…", maxLength, word)
	}
	return fmt.Sprintf("%q", word)
}
