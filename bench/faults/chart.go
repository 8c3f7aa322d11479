package faults

import (
	"fmt"
	"strings"

	"github.com/bide/bide/bench/measure"
)

// The chart paints its own background, because a page's theme need not be the
// one that prefers-color-scheme reports.
const chartHeader = `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="Helvetica, Arial, sans-serif" font-size="13">
<title>Failed calls, wasted requests and duplicate writes of five Go retry libraries</title>
<style>
.card { fill: #ffffff; stroke: #d1d9e0 } text { fill: #1f2328 } .note { fill: #59636e } .strong { font-weight: bold }
.peer { fill: #9aa4af } .bide { fill: #0969da } line { stroke: #d1d9e0 }
@media (prefers-color-scheme: dark) {
.card { fill: #0d1117; stroke: #3d444d } text { fill: #f0f6fc } .note { fill: #9198a1 }
.peer { fill: #656c76 } .bide { fill: #4493f8 } line { stroke: #3d444d }
}
</style>
<rect class="card" x="0.5" y="0.5" width="%[3]d" height="%[4]d" rx="6"/>
`

const (
	chartWidth, chartHeight = 820, 410
	chartMargin             = 20
	labelWidth              = 160
	columnWidth             = 215
	maxBarWidth             = 145
	rowHeight               = 22
)

var chartColumns = []struct {
	title, format string
	getValue      func(summary) float64
}{
	{"Avoidable failed calls", "%.2f%%", func(s summary) float64 { return s.avoidablePercent }},
	{"Wasted requests per call", "%.2f", func(s summary) float64 { return s.wastedPerCall }},
	{"Duplicate writes", "%.0f", func(s summary) float64 { return float64(s.duplicateCount) }},
}

func (all results) formatChart() string {
	var svg strings.Builder
	writeText := func(x, y int, class, text string) {
		fmt.Fprintf(&svg, "<text x=\"%d\" y=\"%d\" class=\"%s\">%s</text>\n", x, y, class, text)
	}
	fmt.Fprintf(&svg, chartHeader, chartWidth, chartHeight, chartWidth-1, chartHeight-1)
	writeText(chartMargin, 30, "strong", fmt.Sprintf("HTTP clients in %d fault scenarios", len(listScenarios())))
	writeText(chartMargin, 50, "note", "Shorter is better. Failures and requests are means over the scenarios; duplicate writes are totals.")

	maxValues := make([]float64, len(chartColumns))
	for index, column := range chartColumns {
		writeText(labelWidth+index*columnWidth, 82, "strong", column.title)
		for _, selection := range selections {
			for _, l := range libraries {
				maxValues[index] = max(maxValues[index], column.getValue(all.summarize(l.name, selection.selectTrial)))
			}
		}
	}
	y := 92
	for _, selection := range selections {
		fmt.Fprintf(&svg, "<line x1=\"%d\" x2=\"%d\" y1=\"%[3]d\" y2=\"%[3]d\"/>\n", chartMargin, chartWidth-chartMargin, y)
		y += rowHeight
		writeText(chartMargin, y, "note", selection.title)
		for _, l := range libraries {
			y += rowHeight
			barClass, textClass := "peer", ""
			if l.name == measure.Bide {
				barClass, textClass = "bide", "strong"
			}
			writeText(chartMargin, y, textClass, l.name)
			for index, column := range chartColumns {
				x, value := labelWidth+index*columnWidth, column.getValue(all.summarize(l.name, selection.selectTrial))
				barWidth := 1
				if value > 0 {
					barWidth += int(maxBarWidth * value / maxValues[index])
				}
				fmt.Fprintf(&svg, "<rect class=\"%s\" x=\"%d\" y=\"%d\" width=\"%d\" height=\"14\"/>\n", barClass, x, y-12, barWidth)
				writeText(x+barWidth+6, y, textClass, fmt.Sprintf(column.format, value))
			}
		}
		y += rowHeight
	}
	return svg.String() + "</svg>\n"
}
