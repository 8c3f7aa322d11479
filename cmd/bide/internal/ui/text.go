package ui

import (
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/width"

	"github.com/bide/bide/backoff"
)

// SanitizeText makes foreign text safe to show on one line. Line breaks and tabs
// become spaces; other control characters, and those that reorder text, go.
func SanitizeText(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return -1
		}
		return r
	}, text)
}

// GetWidth returns how many columns text takes.
func GetWidth(text string) (columns int) {
	for _, r := range text {
		columns += getRuneWidth(r)
	}
	return columns
}

func getRuneWidth(r rune) int {
	if unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf) {
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// TruncateText cuts text to at most this many columns, and ends it with "…" if it did.
func TruncateText(text string, columns int) string {
	if GetWidth(text) <= columns {
		return text
	}
	for i, r := range text {
		if columns < 1 {
			break
		}
		if columns -= getRuneWidth(r); columns < 1 {
			return text[:i] + "…"
		}
	}
	return ""
}

// FormatDuration rounds d as people write it: 250ms, 1.5s, 42s, 2m5s, 3h20m, 2d4h.
func FormatDuration(d time.Duration) string {
	unit := time.Microsecond
	switch {
	case d >= 24*time.Hour:
		unit = time.Hour
	case d >= time.Hour:
		unit = time.Minute
	case d >= 10*time.Second:
		unit = time.Second
	case d >= time.Second:
		unit = 100 * time.Millisecond
	case d >= time.Millisecond:
		unit = time.Millisecond
	case d < time.Microsecond:
		unit = time.Nanosecond
	}
	// Rounding saturates at the largest duration, which is not a round one.
	return backoff.FormatDuration(d.Round(unit).Truncate(unit))
}

// FormatCountdown writes the time left in whole seconds, rounded up, so that a live
// line does not flicker.
func FormatCountdown(left time.Duration) string {
	whole := max(left, 0).Truncate(time.Second)
	if whole < left {
		whole = max(whole, whole+time.Second)
	}
	return backoff.FormatDuration(whole)
}

// FormatCount writes n with a noun that takes an "s" in the plural: "3 attempts".
func FormatCount[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.FormatInt(int64(n), 10) + " " + noun
}

// FormatSize writes a number of bytes as people do: "12 bytes", "1.5 MiB".
func FormatSize(n int64) string {
	if n < 1024 {
		return FormatCount(n, "byte")
	}
	size, units := float64(n)/1024, "KMGTPE"
	for size >= 1023.95 {
		size, units = size/1024, units[1:]
	}
	return strings.TrimSuffix(strconv.FormatFloat(size, 'f', 1, 64), ".0") + " " + units[:1] + "iB"
}

// FormatList joins words as a sentence does: "a, b or c".
func FormatList(words []string, conjunction string) string {
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " " + conjunction + " " + words[last]
	}
	return strings.Join(words, "")
}
