package otelbide_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/statem"
)

func TestSupervisedMachine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCollector()
		p := c.instrumentPolicy(t, bide.Policy{Backoff: everySecond.MaxAttempts(3)})
		spec := &statem.Spec[int, int, string]{Handle: func(_ *statem.Turn[int, int, string], event string) statem.Next[int] { panic(event) }}
		events := recordEvents(t.Context(), func(ctx context.Context) {
			machine, err := spec.StartSupervised(ctx, p, func() (int, int) { return 0, 0 })
			if err != nil {
				t.Fatal(err)
			}
			crashMachine := func() {
				if err := machine.Cast("password=hunter2"); err != nil {
					t.Error(err)
				}
				time.Sleep(10 * time.Second)
			}
			crashMachine()
			c.checkSeries(t, "", seriesMap{ // while the machine runs
				"bide.retries{error.type=*bide.PanicError}": 1, "bide.pause.duration:count": 1, "bide.pause.duration:sum": 1,
			})
			crashMachine()
			crashMachine()
			<-machine.Done()
		})
		c.checkSeries(t, "", seriesMap{
			"bide.attempts": 3, "bide.calls{error.type=max_attempts}": 1,
			"bide.call.duration:count{error.type=max_attempts}": 1, "bide.call.duration:sum{error.type=max_attempts}": 20,
			"bide.retries{error.type=*bide.PanicError}": 2, "bide.pause.duration:count": 2, "bide.pause.duration:sum": 2,
		})
		if len(events) != 2 {
			t.Errorf("events are %v, expected one for each of 2 restarts", events)
		}
	})
}
