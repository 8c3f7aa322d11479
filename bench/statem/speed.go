package statem

import (
	"context"

	"github.com/bide/bide/bench/measure"
)

// timeEvents times sendEvents on one machine of bide and of each peer.
// sendEvents sends n events, and returns the count after the last.
func timeEvents(w workload, peers []string, sendEvents func(m machine, n int) int) []measure.Result {
	var loops []measure.Loop
	for _, name := range append([]string{measure.Bide}, peers...) {
		m, sentCount := startFuncs[name](w), 0
		defer m.stop()
		loops = append(loops, measure.Loop{Name: name, Run: func(n int) {
			if sentCount += n; sendEvents(m, n) != sentCount {
				panic(name + " did not handle every event")
			}
		}})
	}
	return measure.Time(loops...)
}

func timeCalls(ctx context.Context, w workload, peers ...string) []measure.Result {
	return timeEvents(w, peers, func(m machine, n int) (count int) {
		for range n {
			count = m.call(ctx)
		}
		return count
	})
}

// timeCasts includes the handling: every burst ends with a call.
func timeCasts(peers ...string) []measure.Result {
	const burstSize = 10_000
	return timeEvents(workload{}, peers, func(m machine, n int) (count int) {
		async := m.(asyncMachine)
		for ; n > 0; n -= burstSize {
			for range min(n, burstSize) - 1 {
				async.cast()
			}
			count = async.call(context.Background())
		}
		return count
	})
}
