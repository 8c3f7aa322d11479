package bide_test

import (
	"testing"
	"testing/synctest"
	"time"
)

// The baseline is go-retryablehttp's default schedule: five attempts, and pauses
// of exactly the Retry-After, or else of 1, 2, 4 and 8 seconds. The faults
// benchmark runs the library itself.
func TestZeroPolicyFailsNoMoreThrottledCallsThanBaseline(t *testing.T) {
	for _, workload := range referenceWorkloads {
		t.Run(workload.name, func(t *testing.T) {
			var actual, baseline simulationResult
			synctest.Test(t, func(*testing.T) {
				s := startSimulation(workload.server)
				actual = s.runCalls(workload.callerCount, workload.callCount, s.newBideCall(nil))
			})
			synctest.Test(t, func(*testing.T) {
				s := startSimulation(workload.server)
				baseline = s.runCalls(workload.callerCount, workload.callCount, func(int) error {
					for retryIndex := 0; ; retryIndex++ {
						retryAfter, isAdmitted := s.sendRequest()
						switch {
						case isAdmitted:
							return nil
						case retryIndex == 4:
							return errTooManyRequests
						case retryAfter == 0:
							retryAfter = time.Second << retryIndex
						}
						time.Sleep(retryAfter)
					}
				})
			})
			t.Logf("bide: %v; baseline: %v", actual, baseline)
			if actual.failureCount > baseline.failureCount {
				t.Errorf("%d calls failed, expected at most the baseline's %d", actual.failureCount, baseline.failureCount)
			}
		})
	}
}
