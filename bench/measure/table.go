package measure

import (
	"fmt"
	"strings"
)

// A Table prints cases as the rows of a Markdown table, and counts the misses.
type Table struct {
	Targets, Misses int
}

// Group starts the table of a group.
func (*Table) Group(name string) {
	fmt.Printf("\n### %s\n\n| Case | Figures | Result | Target |\n|---|---|---|---|\n", name)
}

// Case prints a case's measurements, and a row for each of its targets.
func (t *Table) Case(name string, results []Result, targets ...Target) {
	var cells []string
	for _, r := range results {
		cells = append(cells, r.Name+" "+r.Unit.formatValue(r.Value))
	}
	measurements := strings.Join(cells, ", ")
	if len(targets) == 0 {
		fmt.Printf("| %s | %s | | |\n", name, measurements)
	}
	for _, target := range targets {
		actual, expected, met := target(results)
		switch {
		case expected == "":
		case met:
			t.Targets++
			expected += ": met"
		default:
			t.Targets++
			t.Misses++
			expected += ": **missed**"
		}
		fmt.Printf("| %s | %s | %s | %s |\n", name, measurements, actual, expected)
		name, measurements = "", ""
	}
}
