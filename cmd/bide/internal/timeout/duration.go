package timeout

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/bide/bide/backoff"
	"github.com/bide/bide/internal/redact"
)

// parseDuration reads bide's durations and those of GNU timeout. One that is too
// long to represent means no timeout, like 0.
func parseDuration(text string) (time.Duration, error) {
	// GNU's test suite requires that this suffix is rejected.
	if days, found := strings.CutSuffix(strings.TrimSpace(text), "D"); found && strings.Trim(days, "0123456789.") == "" {
		return 0, fmt.Errorf("bad duration %q: expected a number and a lowercase d for days", text)
	}
	// The errors quote text, which may be a misplaced TOKEN=value or command line.
	d, err := parseNumberOrDuration(text)
	if shown := redact.ShortenArgument(text); err != nil && shown != strings.TrimSpace(text) {
		return 0, fmt.Errorf("bad duration %q: expected a number of seconds, or a form such as 250ms, 1m30s or 2d", shown)
	}
	return d, err
}

func parseNumberOrDuration(text string) (time.Duration, error) {
	decimal, converted := convertToDecimal(strings.ToLower(strings.TrimSpace(text)))
	if !converted {
		decimal = text
	}
	d, err := backoff.ParseDuration(decimal)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, nil
	case err != nil && converted:
		return 0, fmt.Errorf("bad duration %q: it cannot be negative", text)
	}
	return d, err
}

// convertToDecimal rewrites what only C's strtod reads, a hexadecimal number or
// infinity, with any unit after it.
func convertToDecimal(word string) (decimal string, ok bool) {
	digits := strings.TrimLeft(word, "+-")
	hex := strings.HasPrefix(digits, "0x")
	if !hex && !strings.HasPrefix(digits, "inf") || strings.Contains(word, "_") {
		return "", false
	}
	// The number is as long as it can be, so 0x1d is 29 seconds and not a day.
	for _, unit := range [...]string{"", "s", "m", "h", "d"} {
		number, found := strings.CutSuffix(word, unit)
		mantissa, _, hasExponent := strings.Cut(number, "p")
		if hex && !hasExponent {
			number += "p0" // Go requires an exponent
		}
		x, err := strconv.ParseFloat(number, 64)
		if !found || errors.Is(err, strconv.ErrSyntax) {
			continue
		}
		if x == 0 && strings.ContainsAny(mantissa, "123456789abcdef") {
			x = math.Copysign(math.SmallestNonzeroFloat64, x) // zero would mean no timeout
		}
		return strconv.FormatFloat(max(-math.MaxFloat64, min(x, math.MaxFloat64)), 'g', -1, 64) + unit, true
	}
	return "", false
}
