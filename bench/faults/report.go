package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/bide/bide/bench/measure"
)

// generatedMarker precedes the part of faults.md that updateDocs replaces.
const generatedMarker = "<!-- The benchmark generates the rest of this page. -->\n"

func (all results) updateDocs(directory string) {
	pagePath := filepath.Join(directory, "faults.md")
	introduction, _, hasMarker := strings.Cut(string(measure.Must(os.ReadFile(pagePath))), generatedMarker)
	if !hasMarker {
		panic(fmt.Sprintf("%s lacks the line %q", pagePath, generatedMarker))
	}
	measure.Check(os.WriteFile(pagePath, []byte(introduction+generatedMarker+all.formatTables()), 0o600))
	measure.Check(os.WriteFile(filepath.Join(directory, "faults.svg"), []byte(all.formatChart()), 0o600))
}

var selections = []struct {
	name, title string
	selectTrial selector
}{
	{defaultsName, "At its defaults", selectDefaults},
	{"best", "At its best settings for each scenario", selectBest},
}

func (all results) formatTables() string {
	var page strings.Builder
	page.WriteString("\n## Results\n\n### All scenarios\n\n")
	page.WriteString("| Library | Settings | Failed calls | Avoidable failed calls | Duplicate writes | Wasted requests per call |\n|---|---|--:|--:|--:|--:|\n")
	for _, selection := range selections {
		for _, l := range libraries {
			total := all.summarize(l.name, selection.selectTrial)
			fmt.Fprintf(&page, "| %s | %s | %.1f%% | %.2f%% | %d | %.2f |\n",
				l.name, selection.name, total.failedPercent, total.avoidablePercent, total.duplicateCount, total.wastedPerCall)
		}
	}
	for _, s := range listScenarios() {
		fmt.Fprintf(&page, "\n### %s\n\n", s.name)
		fmt.Fprintf(&page, "| Library | Settings | Completed, of %d | Duplicate writes | Requests per call | Mean time | 99th percentile |\n|---|---|--:|--:|--:|--:|--:|\n", s.callCount)
		for index, selection := range selections {
			for _, l := range libraries {
				r := selection.selectTrial(all.selectTrials(s.name, l.name))
				if index > 0 {
					r.Settings = selection.name + ": " + r.Settings
				}
				fmt.Fprintf(&page, "| %s | %s | %d | %d | %.2f | %.2f s | %.2f s |\n", l.name, r.Settings, r.CallCount-r.FailedCount,
					r.DuplicateCount, float64(r.RequestCount)/float64(r.CallCount), r.MeanDuration.Seconds(), r.P99Duration.Seconds())
			}
		}
	}
	return page.String()
}
