package plan

import (
	"encoding/json"
	"io"
	"time"
)

// seconds is a duration that is encoded as a number of seconds.
type seconds time.Duration

func (s seconds) MarshalJSON() ([]byte, error) { return json.Marshal(time.Duration(s).Seconds()) }

type jsonReport struct {
	Schedule   string           `json:"schedule"`
	Retries    []jsonRetry      `json:"retries"`
	More       bool             `json:"more"`
	Quickest   *jsonTermination `json:"quickest"`
	Slowest    *jsonTermination `json:"slowest"`
	Simulation *jsonSimulation  `json:"simulation,omitempty"`
}

type jsonRetry struct {
	Retry    int     `json:"retry"`
	MinPause seconds `json:"min_pause"`
	MaxPause seconds `json:"max_pause"`
	MinStart seconds `json:"min_start"`
	MaxStart seconds `json:"max_start"`
	Certain  bool    `json:"certain"`
}

type jsonTermination struct {
	Attempts int     `json:"attempts"`
	At       seconds `json:"at"`
	Reason   string  `json:"reason"`
}

type jsonSimulation struct {
	Clients   int                 `json:"clients"`
	Outage    seconds             `json:"outage"`
	Seed      int                 `json:"seed"`
	Attempts  int                 `json:"attempts"`
	GaveUp    int                 `json:"gave_up"`
	Late      *jsonRecoveryDelays `json:"late"`
	Window    seconds             `json:"window"`
	Peak      jsonWindow          `json:"peak"`
	PeakAfter jsonWindow          `json:"peak_after"`
	Load      []jsonWindow        `json:"load"`
}

type jsonRecoveryDelays struct {
	Median seconds `json:"median"`
	P99    seconds `json:"p99"`
	Max    seconds `json:"max"`
}

type jsonWindow struct {
	At      seconds `json:"at"`
	Retries int     `json:"retries"`
}

func writeJSON(w io.Writer, reports []report) error {
	for _, r := range reports {
		b := r.bounds
		j := jsonReport{r.policy.Backoff.String(), []jsonRetry{}, b.isTruncated, b.fastest.toJSON(), b.slowest.toJSON(), r.simulation.toJSON()}
		for i, row := range b.rows {
			j.Retries = append(j.Retries, jsonRetry{
				i + 1, seconds(row.pause.lower), seconds(row.pause.upper), seconds(row.start.lower), seconds(row.start.upper), row.isCertain,
			})
		}
		if err := json.NewEncoder(w).Encode(j); err != nil {
			return err
		}
	}
	return nil
}

func (e termination) toJSON() *jsonTermination {
	if e.reason == nil {
		return nil
	}
	return &jsonTermination{e.attempts, seconds(e.at), e.reason.Error()}
}

func (result *simulationResult) toJSON() *jsonSimulation {
	if result == nil {
		return nil
	}
	j := &jsonSimulation{
		Clients: result.clients, Outage: seconds(result.outage), Seed: result.seed, Attempts: result.attempts, GaveUp: result.failureCount,
		Window: seconds(result.window), Peak: result.findPeak(0).toJSON(), PeakAfter: result.findPeak(result.outage).toJSON(), Load: []jsonWindow{},
	}
	if result.failureCount < result.clients {
		j.Late = &jsonRecoveryDelays{seconds(result.recoveryDelay.median), seconds(result.recoveryDelay.p99), seconds(result.recoveryDelay.maximum)}
	}
	for _, w := range result.load {
		j.Load = append(j.Load, w.toJSON())
	}
	return j
}

func (w window) toJSON() jsonWindow { return jsonWindow{seconds(w.start), w.retries} }
