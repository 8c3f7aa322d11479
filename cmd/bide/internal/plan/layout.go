package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/bide/bide/cmd/bide/internal/ui"
)

const (
	columnGap      = 4  // between schedules
	minColumnWidth = 36 // below this, schedules are stacked vertically
	maxColumnWidth = 100
)

// renderReports arranges as many reports side by side as fit in width. Their
// sections start on the same lines, and share their scales.
func renderReports(reports []report, width int, terminal ui.Terminal) string {
	columnCount := min(len(reports), max((width+columnGap)/(minColumnWidth+columnGap), 1))
	columnWidth := min((width+columnGap)/columnCount-columnGap, maxColumnWidth)
	scale, axes := computeBarScale(reports), computeAxes(reports)
	parts := []func(report) []string{
		func(r report) []string { return wrapText(r.policy.Backoff.String(), columnWidth) },
		func(r report) []string { return r.bounds.renderTable(scale, columnWidth) },
		func(r report) []string { return wrapText(r.bounds.formatSummary(), columnWidth) },
	}
	if reports[0].simulation != nil {
		parts = append(parts,
			func(r report) []string { return r.simulation.renderPlot(axes, columnWidth) },
			func(r report) []string { return r.simulation.formatSummary(columnWidth) })
	}

	var sections []string
	for group := range slices.Chunk(reports, columnCount) {
		for i, part := range parts {
			blocks := make([][]string, len(group))
			for j, r := range group {
				blocks[j] = part(r)
			}
			text := joinColumns(blocks, columnWidth)
			if i == 0 {
				text = terminal.ApplyStyle(ui.StyleSuccess, text)
			}
			if text != "" {
				sections = append(sections, text)
			}
		}
	}
	return strings.Join(sections, "\n\n") + "\n"
}

func joinColumns(blocks [][]string, columnWidth int) string {
	var lines []string
	for i := 0; slices.ContainsFunc(blocks, func(b []string) bool { return i < len(b) }); i++ {
		var line strings.Builder
		for _, block := range blocks {
			var cell string
			if i < len(block) {
				cell = ui.TruncateText(block[i], columnWidth)
			}
			line.WriteString(padRight(cell, columnWidth+columnGap))
		}
		lines = append(lines, strings.TrimRight(line.String(), " "))
	}
	return strings.Join(lines, "\n")
}

// wrapText breaks each line of text between words.
func wrapText(text string, width int) (lines []string) {
	for paragraph := range strings.Lines(text) {
		startsParagraph := true
		for word := range strings.FieldsSeq(paragraph) {
			if last := len(lines) - 1; !startsParagraph && ui.GetWidth(lines[last])+1+ui.GetWidth(word) <= width {
				lines[last] += " " + word
			} else {
				lines, startsParagraph = append(lines, word), false
			}
		}
	}
	return lines
}

func repeatSpace(n int) string { return strings.Repeat(" ", max(n, 0)) }

func padRight(text string, width int) string { return text + repeatSpace(width-ui.GetWidth(text)) }

func padLeft(text string, width int) string { return repeatSpace(width-ui.GetWidth(text)) + text }

// formatThousands formats n with separators, as in 12,345.
func formatThousands(n int) string {
	text := strconv.Itoa(n)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
