package backoff

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// ParseDuration reads a duration as schedules and the command's flags spell
// it, in any letter case: Go's form ("1m30s"), with "d" for days ("1d12h"), with
// longer unit names ("5min", "1 hour 30 seconds"), or a bare number of seconds
// ("0.5", "1e3").
//
// A negative duration is an error. One too short to represent is a nanosecond,
// because zero often means "none". The error for one too long to represent
// matches [strconv.ErrRange].
func ParseDuration(text string) (time.Duration, error) {
	word := strings.ToLower(strings.TrimSpace(text))
	d, err := sumTerms(strings.TrimLeft(word, "+-"))
	switch {
	case errors.Is(err, strconv.ErrSyntax) || len(word)-len(strings.TrimLeft(word, "+-")) > 1:
		return 0, fmt.Errorf("bad duration %s: expected a number of seconds, or a form such as 250ms, 1m30s or 2d", quoteWord(text))
	case word[0] == '-' && (d > 0 || err != nil):
		return 0, fmt.Errorf("bad duration %s: it cannot be negative", quoteWord(text))
	case err != nil:
		return 0, fmt.Errorf("bad duration %s: %w (the maximum is 292 years)", quoteWord(text), err)
	}
	return d, nil
}

// sumTerms adds up a run of numbers with units. Only a lone number may go without.
func sumTerms(word string) (sum time.Duration, err error) {
	for rest, tooLong := word, false; ; {
		number := rest[:measureNumber(rest)]
		rest = rest[len(number):]
		name := rest
		if i := strings.IndexAny(rest, "0123456789."); i >= 0 {
			name = rest[:i]
		}
		rest = rest[len(name):]
		if number == word {
			name = "s"
		}
		d, err := parseTerm(number, parseUnit(strings.TrimSpace(name)))
		if errors.Is(err, strconv.ErrSyntax) {
			return 0, err
		}
		tooLong = tooLong || err != nil || sum > maxDuration-d
		sum = addSaturating(sum, d)
		switch {
		case rest != "":
		case tooLong:
			return 0, strconv.ErrRange
		default:
			return sum, nil
		}
	}
}

// measureNumber returns the length of the decimal number, with any exponent, that starts s.
func measureNumber(s string) int {
	rest := strings.TrimLeft(s, "0123456789.")
	if exponent, ok := strings.CutPrefix(rest, "e"); ok {
		rest = strings.TrimLeft(strings.TrimLeft(exponent, "+-"), "0123456789")
	}
	return len(s) - len(rest)
}

// parseUnit returns the unit with a lower-case name, or zero.
func parseUnit(name string) time.Duration {
	switch name {
	case "ns", "nsec", "nanosecond", "nanoseconds":
		return time.Nanosecond
	case "us", "µs", "μs", "usec", "microsecond", "microseconds": // the micro sign and the Greek letter
		return time.Microsecond
	case "ms", "msec", "msecs", "millis", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	}
	return 0
}

func parseTerm(number string, unit time.Duration) (time.Duration, error) {
	x, err := strconv.ParseFloat(number, 64)
	if unit == 0 || errors.Is(err, strconv.ErrSyntax) {
		return 0, strconv.ErrSyntax
	}
	// The whole part is multiplied as an integer: a float loses nanoseconds
	// after 104 days.
	whole, fraction := math.Modf(x)
	if whole > float64(maxDuration/unit) || whole >= 1<<63 {
		return 0, strconv.ErrRange
	}
	d := time.Duration(whole) * unit
	rest := clampDuration(fraction*float64(unit), maxDuration)
	if d > maxDuration-rest {
		return 0, strconv.ErrRange
	}
	if mantissa, _, _ := strings.Cut(number, "e"); d+rest == 0 && strings.ContainsAny(mantissa, "123456789") {
		return time.Nanosecond, nil
	}
	return d + rest, nil
}

// FormatDuration writes d exactly, in its shortest form, as [ParseDuration] reads
// it: "1h" for Go's "1h0m0s", and "3d" for "72h0m0s".
func FormatDuration(d time.Duration) string {
	if d < time.Minute {
		return d.String()
	}
	var b []byte
	for i, unit := range []time.Duration{day, time.Hour, time.Minute} {
		if d >= unit {
			b = append(strconv.AppendInt(b, int64(d/unit), 10), "dhm"[i])
			d %= unit
		}
	}
	if d > 0 {
		b = append(strconv.AppendFloat(b, float64(d)/1e9, 'f', -1, 64), 's')
	}
	return string(b)
}
