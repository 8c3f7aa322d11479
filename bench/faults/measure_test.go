package faults

import (
	"encoding/json"
	"flag"
	"os"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/bide/bide/bench/measure"
)

var resultsPath = flag.String("results", "", "run every scenario, and write the results to this JSON file")

// TestWriteResults is the measuring half of [Run]: only a test can use virtual time.
func TestWriteResults(t *testing.T) {
	if *resultsPath == "" {
		t.Skip("-results is not set; use `go run . faults` in bench")
	}
	results := runScenarios(listScenarios(), func(runTrial func()) {
		synctest.Test(t, func(*testing.T) { runTrial() })
	})
	measure.Check(os.WriteFile(*resultsPath, measure.Must(json.Marshal(results)), 0o600))
}

func TestOverloadRecipeProbesOnceASecondDuringOutage(t *testing.T) {
	scenarios := listScenarios()
	outage := scenarios[slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == "Long outage" })]
	synctest.Test(t, func(t *testing.T) {
		r := runTrial(outage, libraries[0], settings{shortFirstPause, attemptTimeout, withOverloadThrottle})
		if r.getWastedCount() > 150 || r.FailedCount-r.UnavoidableCount > 20 {
			t.Errorf("%+v: expected at most 150 wasted requests in 120 s, and 20 avoidable failures", r)
		}
	})
}
