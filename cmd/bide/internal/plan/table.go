package plan

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/bide/bide/cmd/bide/internal/ui"
)

// barScale is shared by the bars of all tables.
type barScale struct {
	maxPause time.Duration // the pause that gets a full bar
	indent   int           // the width of the widest table
}

func computeBarScale(reports []report) (scale barScale) {
	for _, r := range reports {
		for _, row := range r.bounds.rows {
			scale.maxPause = max(scale.maxPause, row.pause.upper)
		}
		if lines := r.bounds.renderNumericColumns(); lines != nil {
			scale.indent = max(scale.indent, ui.GetWidth(lines[0])+2)
		}
	}
	return scale
}

// renderTable returns a line for each retry. Its bar is solid up to the minimum
// pause, and shaded up to the maximum.
func (b bounds) renderTable(scale barScale, width int) []string {
	lines, barWidth := b.renderNumericColumns(), width-scale.indent
	if barWidth < 3 || scale.maxPause == 0 {
		return lines
	}
	length := func(d time.Duration) int {
		return int(math.Round(float64(d) / float64(scale.maxPause) * float64(barWidth)))
	}
	for i, r := range b.rows {
		solid := length(r.pause.lower)
		bar := strings.Repeat("█", solid) + strings.Repeat("░", length(r.pause.upper)-solid)
		if bar == "" && r.pause.upper > 0 {
			bar = "▏"
		}
		lines[i+1] += "  " + bar
	}
	return lines
}

func (b bounds) renderNumericColumns() []string {
	if len(b.rows) == 0 {
		return nil
	}
	cells := [][3]string{{"retry", "pause", "so far"}}
	for i, r := range b.rows {
		number := strconv.Itoa(i + 1)
		if !r.isCertain {
			number = "*" + number
		}
		cells = append(cells, [3]string{number, r.pause.String(), r.start.String()})
	}
	var widths [3]int
	for _, line := range cells {
		for i, cell := range line {
			widths[i] = max(widths[i], ui.GetWidth(cell))
		}
	}
	lines := make([]string, len(cells))
	for i, c := range cells {
		lines[i] = padLeft(c[0], widths[0]) + "  " + padLeft(c[1], widths[1]) + "  " + padLeft(c[2], widths[2])
	}
	return lines
}

func (s durationRange) String() string {
	if s.lower < s.upper/1e6 {
		s.lower = 0 // "above the previous draw" is a nanosecond above it
	}
	lower, upper := formatDuration(s.lower), formatDuration(s.upper)
	if lower == upper {
		return lower
	}
	return lower + "–" + upper
}

func formatDuration(d time.Duration) string {
	const year = 365 * 24 * time.Hour
	switch {
	case d == 0:
		return "0"
	case d >= 3*year:
		return fmt.Sprintf("%dy", d/year)
	}
	return ui.FormatDuration(d)
}

// formatSummary says when and why the policy gives up.
func (b bounds) formatSummary() string {
	var text string
	if n := len(b.rows); n > 0 && !b.rows[n-1].isCertain {
		text = "* Only runs that were quick so far make this retry.\n"
	}
	if b.isTruncated {
		text += "More retries follow (see --rows).\n"
	}
	fastest, slowest := b.fastest, b.slowest
	switch {
	case b.isUnlimited:
		return text + "It never gives up."
	case slowest.reason == nil:
		return text + "It is still going after " + formatThousands(maxAttempts) + " attempts."
	case slowest.attempts == 0:
		return "It makes no attempt: " + slowest.reason.Error() + "."
	case fastest.reason == nil:
		return text + fmt.Sprintf("It gives up after %s or more: %v.", ui.FormatCount(slowest.attempts, "attempt"), slowest.reason)
	case fastest.attempts == slowest.attempts && errors.Is(fastest.reason, slowest.reason):
		return text + fmt.Sprintf("It gives up after %s, at %v: %v.", ui.FormatCount(slowest.attempts, "attempt"), durationRange{min(fastest.at, slowest.at), max(fastest.at, slowest.at)}, slowest.reason)
	}
	return text + fmt.Sprintf("With the least pauses it gives up after %v.\nWith the greatest, after %v.", fastest, slowest)
}

func (e termination) String() string {
	return fmt.Sprintf("%s, at %s: %v", ui.FormatCount(e.attempts, "attempt"), formatDuration(e.at), e.reason)
}
