// Package faults runs bide and its peers against failing servers, and generates
// the tables and the chart of docs/faults.md.
package faults

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bide/bide/bench/measure"
)

// Run measures every scenario, checks the targets, and updates the docs.
func Run(table *measure.Table) {
	directory := measure.Must(os.MkdirTemp("", "faults"))
	defer os.RemoveAll(directory)
	resultsPath := filepath.Join(directory, "results.json")
	measure.Go("faults", "test", "-count=1", "-run=TestWriteResults", "-results="+resultsPath)
	var all results
	measure.Check(json.Unmarshal(measure.Must(os.ReadFile(resultsPath)), &all))
	all.checkTargets(table)
	all.updateDocs(filepath.Join("..", "docs"))
}

// failureCost is how many wasted requests weigh as much as one failed call when
// a library's best settings are chosen.
const failureCost = 100

func (r result) getWastedCount() int { return r.RequestCount - (r.CallCount - r.FailedCount) }

// isBetterThan ignores differences in time that are within the noise, so that
// ties go to the simplest settings.
func (r result) isBetterThan(other result) bool {
	order := cmp.Or(
		cmp.Compare(r.DuplicateCount, other.DuplicateCount),
		cmp.Compare(failureCost*r.FailedCount+r.getWastedCount(), failureCost*other.FailedCount+other.getWastedCount()))
	timeSaved := other.MeanDuration - r.MeanDuration
	return order < 0 || order == 0 && timeSaved > max(other.MeanDuration/10, 15*time.Millisecond)
}

type results []result

func (all results) selectTrials(scenarioName, libraryName string) results {
	return slices.DeleteFunc(slices.Clone(all), func(r result) bool { return r.Scenario != scenarioName || r.Library != libraryName })
}

// A selector picks one of a library's trials in a scenario.
type selector func(trials results) result

func selectDefaults(trials results) result {
	return trials[slices.IndexFunc(trials, func(r result) bool { return r.Settings == defaultsName })]
}

func selectBest(trials results) result {
	best := trials[0]
	for _, r := range trials {
		if r.isBetterThan(best) {
			best = r
		}
	}
	return best
}

func selectMostCompleted(trials results) result {
	return slices.MinFunc(trials, func(a, b result) int { return cmp.Compare(a.FailedCount, b.FailedCount) })
}

// A summary gives every scenario the same weight.
type summary struct {
	failedPercent, avoidablePercent, wastedPerCall float64
	duplicateCount                                 int
}

func (all results) summarize(libraryName string, selectTrial selector) (total summary) {
	scenarios := listScenarios()
	for _, s := range scenarios {
		r := selectTrial(all.selectTrials(s.name, libraryName))
		weight := 1 / float64(r.CallCount*len(scenarios))
		total.failedPercent += 100 * weight * float64(r.FailedCount)
		total.avoidablePercent += 100 * weight * float64(r.FailedCount-r.UnavoidableCount)
		total.wastedPerCall += weight * float64(r.getWastedCount())
		total.duplicateCount += r.DuplicateCount
	}
	return total
}

func (all results) checkTargets(table *measure.Table) {
	collect := func(unit measure.Unit, getValue func(libraryName string) float64) (figures []measure.Result) {
		for _, l := range libraries {
			figures = append(figures, measure.Result{Name: l.name, Value: getValue(l.name), Unit: unit})
		}
		return figures
	}
	table.Case("Most duplicate writes in one trial, at any settings", collect(measure.Count, func(libraryName string) (most float64) {
		for _, r := range all {
			if r.Library == libraryName {
				most = max(most, float64(r.DuplicateCount))
			}
		}
		return most
	}), measure.AtMost(0))

	lostScenarios := map[string][]string{}
	for _, s := range listScenarios() {
		figures := collect(measure.Count, func(libraryName string) float64 {
			return float64(selectMostCompleted(all.selectTrials(s.name, libraryName)).FailedCount)
		})
		fewest := slices.MinFunc(figures, func(a, b measure.Result) int { return cmp.Compare(a.Value, b.Value) })
		for _, figure := range figures {
			if figure.Value > fewest.Value {
				lostScenarios[figure.Name] = append(lostScenarios[figure.Name], s.name)
			}
		}
	}
	name := "Scenarios in which another library completes more calls"
	if lost := lostScenarios[measure.Bide]; len(lost) > 0 {
		name += fmt.Sprintf(" (bide: %s)", strings.Join(lost, "; "))
	}
	table.Case(name, collect(measure.Count, func(libraryName string) float64 { return float64(len(lostScenarios[libraryName])) }), measure.AtMost(0))

	var peers []string
	for _, l := range libraries[1:] {
		peers = append(peers, l.name)
	}
	table.Case("Failed calls, best settings", collect(measure.Percent, func(libraryName string) float64 {
		return all.summarize(libraryName, selectBest).failedPercent
	}), measure.Better(2, peers...))
	table.Case("Avoidable failed calls, best settings", collect(measure.Percent, func(libraryName string) float64 {
		return all.summarize(libraryName, selectBest).avoidablePercent
	}), measure.Better(2, peers...))
	table.Case("Wasted requests per call, best settings", collect(measure.Count, func(libraryName string) float64 {
		return all.summarize(libraryName, selectBest).wastedPerCall
	}), measure.Better(2, peers...))
}
