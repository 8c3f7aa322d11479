package statem

import (
	"context"
	"math"

	"github.com/thejerf/suture/v4"
)

// A sutureService is a goroutine that reads a channel, which outlives a restart.
type sutureService struct {
	events chan chan int // each is the channel for the reply, or nil to panic
}

// newSutureSupervisor returns a function that adds a machine to one supervisor,
// which restarts at once and logs nothing.
func newSutureSupervisor(ctx context.Context) func() supervisedMachine {
	supervisor := suture.New("machines", suture.Spec{FailureThreshold: math.MaxFloat64, EventHook: func(suture.Event) {}})
	supervisor.ServeBackground(ctx)
	return func() supervisedMachine {
		service := &sutureService{make(chan chan int, 1)}
		supervisor.Add(service)
		return service
	}
}

func (s *sutureService) Serve(ctx context.Context) error {
	var data counter
	for on := false; ; on = !on {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case reply := <-s.events:
			if reply == nil {
				panic(errDown)
			}
			data.countEvent()
			reply <- data.count
		}
	}
}

func (s *sutureService) String() string { return "machine" }
func (s *sutureService) castPanic()     { s.events <- nil }

func (s *sutureService) call(ctx context.Context) int {
	reply := make(chan int, 1)
	s.events <- reply
	select {
	case count := <-reply:
		return count
	case <-ctx.Done():
		return 0
	}
}
