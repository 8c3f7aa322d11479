package plan

import (
	"fmt"
	"strings"
	"time"

	"github.com/bide/bide/cmd/bide/internal/ui"
)

const plotHeight = 8

// axes are the ranges that all plots share.
type axes struct {
	retries int
	windows int64 // from the start of the outage
}

func computeAxes(reports []report) (a axes) {
	for _, r := range reports {
		if result := r.simulation; result != nil {
			a.retries = max(a.retries, result.findPeak(0).retries)
			a.windows = max(a.windows, int64(result.outage/result.window)+1)
			if n := len(result.load); n > 0 {
				a.windows = max(a.windows, int64(result.load[n-1].start/result.window)+1)
			}
		}
	}
	return a
}

// renderPlot draws the load over time. A column shows its busiest window, because
// peak load is what overloads a server. The axis is bold during the outage.
func (result *simulationResult) renderPlot(a axes, width int) []string {
	lines := wrapText(fmt.Sprintf("Retries per %s from %s clients; the server is down (━) for %s",
		formatDuration(result.window), formatThousands(result.clients), formatDuration(result.outage)), width)
	maxLabel := formatThousands(a.retries)
	columns := width - len(maxLabel) - 2
	if a.retries == 0 || columns < 1 {
		return lines
	}
	// Every column spans the same whole number of windows, or the reverse.
	windowsPerColumn := (a.windows-1)/int64(columns) + 1
	heights := make([]int, (a.windows-1)/windowsPerColumn+1)
	cellWidth := columns / len(heights)
	for _, w := range result.load {
		i := int64(w.start/result.window) / windowsPerColumn
		heights[i] = max(heights[i], (w.retries*8*plotHeight+a.retries-1)/a.retries)
	}

	eighths := []rune(" ▁▂▃▄▅▆▇█")
	for row := plotHeight - 1; row >= 0; row-- {
		line := []rune(repeatSpace(len(maxLabel)) + " │")
		if row == plotHeight-1 {
			line = []rune(maxLabel + " ┤")
		}
		for i := range len(heights) * cellWidth {
			line = append(line, eighths[min(max(heights[i/cellWidth]-8*row, 0), 8)])
		}
		lines = append(lines, string(line))
	}
	outageWidth := int((int64((result.outage-1)/result.window)/windowsPerColumn + 1)) * cellWidth
	length := len(heights) * cellWidth
	end := min(int64(len(heights))*windowsPerColumn, int64(maxDuration/result.window))
	return append(lines,
		padLeft("0", len(maxLabel))+" └"+strings.Repeat("━", outageWidth)+strings.Repeat("─", length-outageWidth),
		repeatSpace(len(maxLabel)+2)+"0"+padLeft(formatDuration(time.Duration(end)*result.window), length-1))
}

func (result *simulationResult) formatSummary(width int) []string {
	var lines []string
	addLine := func(label, format string, args ...any) {
		const indent = 11
		for _, line := range wrapText(fmt.Sprintf(format, args...), width-indent) {
			lines, label = append(lines, padRight(label, indent)+line), ""
		}
	}
	addLine("attempts", "%s, %.1f a client", formatThousands(result.attempts), float64(result.attempts)/float64(result.clients))
	if busiest := result.findPeak(0); busiest.retries > 0 {
		addLine("peak", "%s at %s", formatThousands(busiest.retries), ui.FormatDuration(busiest.start))
	}
	addLine("gave up", "%s (%.3g%%)", formatThousands(result.failureCount), 100*float64(result.failureCount)/float64(result.clients))
	if result.failureCount < result.clients {
		busiest := result.findPeak(result.outage)
		addLine("peak after", "%s at %s", formatThousands(busiest.retries), ui.FormatDuration(busiest.start))
		addLine("late by", "%s (median), %s (99%%), %s (last)", formatDuration(result.recoveryDelay.median), formatDuration(result.recoveryDelay.p99), formatDuration(result.recoveryDelay.maximum))
	}
	return lines
}
