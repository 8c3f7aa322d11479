package statem_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/statem"
)

// ping succeeds at the third attempt.
func ping(_ string, attempts *int) error {
	if *attempts++; *attempts < 3 {
		return errors.New("no answer")
	}
	return nil
}

// A machine that holds queries until its server is up.
//
//nolint:errcheck // a deferred Stop
func Example() {
	ctx := context.Background()

	type query struct{ statem.Request[string] }  // a call that is answered with a string
	type turn = statem.Turn[string, int, *query] // state, data, event

	connect := statem.Wait[string, int]{
		Attempt: ping,
		Backoff: backoff.Exponential(10*time.Millisecond, 2),
		Success: new("online"),
	}
	client := statem.Spec[string, int, *query]{
		Init: func(t *turn) statem.Next[string] { return t.Wait(&connect) },
		Handle: func(t *turn, q *query) statem.Next[string] {
			if t.Waiting() {
				return t.Keep().Postpone() // until the state changes
			}
			q.Reply(fmt.Sprint(t.State(), " after ", t.Data, " attempts"))
			return t.Keep()
		},
	}
	m, _ := client.Start("offline", 0)
	defer m.Stop(ctx)
	fmt.Println(statem.Call(ctx, m, &query{}))
	// Output: online after 3 attempts <nil>
}

// door opens for a badge, and locks itself again after five seconds.
var door = statem.Spec[string, int, string]{
	Handle: func(t *statem.Turn[string, int, string], event string) statem.Next[string] {
		switch {
		case event == "relock":
			return t.Goto("locked")
		case t.State() == "open":
			return t.Keep().Postpone() // one person at a time
		}
		t.Data++
		t.SetStateTimeout(5*time.Second, "relock")
		return t.Goto("open")
	},
	Terminate: func(x statem.Exit[string, int, string]) {
		fmt.Println(*x.Data, "let in,", len(x.Unhandled), "left outside")
	},
}

func ExampleSpec() {
	m, _ := door.Start("locked", 0)
	_ = m.Cast("badge")
	_ = m.Cast("badge")
	_ = m.Stop(context.Background())
	// Output: 1 let in, 1 left outside
}

func TestDoorInVirtualTime(t *testing.T) {
	var states []string
	traced := door
	traced.Terminate = nil
	traced.Trace = func(s statem.Step[string, int, string]) { states = append(states, s.To) }

	synctest.Test(t, func(t *testing.T) {
		m, _ := traced.Start("locked", 0)
		_ = m.Cast("badge")
		time.Sleep(time.Minute) // takes no real time
		_ = m.Stop(t.Context())
	})
	if got := strings.Join(states, " "); got != "locked open locked locked" {
		t.Error(got)
	}
}

// Each kind of call has a reply of its own type.
//
//nolint:errcheck // a deferred Stop
func ExampleCall() {
	type balance struct{ statem.Request[int] }
	type withdraw struct {
		statem.Request[string]
		amount int
	}

	account := statem.Spec[string, int, any]{
		Handle: func(t *statem.Turn[string, int, any], event any) statem.Next[string] {
			switch e := event.(type) {
			case *balance:
				e.Reply(t.Data)
			case *withdraw:
				if e.amount > t.Data {
					e.Fail(errors.New("not enough"))
					break
				}
				t.Data -= e.amount
				e.Reply("paid")
			}
			return t.Keep()
		},
	}
	ctx := context.Background()
	m, _ := account.Start("open", 100)
	defer m.Stop(ctx)

	fmt.Println(statem.Call(ctx, m, &withdraw{amount: 70}))
	fmt.Println(statem.Call(ctx, m, &balance{}))
	_, err := statem.Call(ctx, m, &withdraw{amount: 70})
	fmt.Println(err)
	// Output:
	// paid <nil>
	// 30 <nil>
	// not enough
}

// A wait that gives up, and a state that reads why.
func ExampleSimple() {
	type turn = statem.Turn[string, int, string]

	connect := statem.Wait[string, int]{
		Attempt: ping,
		Simple:  &statem.Simple{Delay: time.Millisecond, Time: time.Millisecond, Exponent: 2, MaxAttempts: new(2)},
		Failure: new("broken"),
	}
	client := statem.Spec[string, int, string]{
		Init:   func(t *turn) statem.Next[string] { return t.Wait(&connect) },
		Handle: func(t *turn, _ string) statem.Next[string] { return t.Keep() },
		Enter: func(t *statem.Entry[string, int, string], _ string) statem.Stay {
			if t.State() == "broken" {
				return t.Stop(t.WaitErr())
			}
			return t.Keep()
		},
	}
	m, _ := client.Start("offline", 0)
	<-m.Done()
	fmt.Println(errors.Is(m.Err(), backoff.ErrMaxAttempts))
	// Output: true
}

// A slow lookup that does not block the machine.
//
//nolint:errcheck // a deferred Stop
func ExampleTask() {
	type address struct{ statem.Request[string] }
	type peer struct{ name, addr string }
	type turn = statem.Turn[string, peer, *address]

	resolve := statem.Wait[string, peer]{
		Background: statem.Task[peer, string, []string]{
			Copy:    func(p *peer) string { return p.name },
			Run:     net.DefaultResolver.LookupHost,
			Timeout: 5 * time.Second,
			Finish: func(p *peer, addrs []string, err error) error {
				p.addr = strings.Join(addrs, " ")
				return err
			},
		},
		Backoff: backoff.Constant(time.Second),
	}
	resolver := statem.Spec[string, peer, *address]{
		Init: func(t *turn) statem.Next[string] { return t.Wait(&resolve) },
		Handle: func(t *turn, a *address) statem.Next[string] {
			if t.Waiting() {
				return t.Keep().Postpone()
			}
			a.Reply(t.Data.addr)
			return t.Keep()
		},
	}
	ctx := context.Background()
	m, _ := resolver.Start("running", peer{name: "127.0.0.1"})
	defer m.Stop(ctx)
	fmt.Println(statem.Call(ctx, m, &address{}))
	// Output: 127.0.0.1 <nil>
}

func ExampleLogSteps() {
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{
		Level: slog.LevelDebug,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		},
	}))
	type turn = statem.Turn[string, int, time.Weekday]

	connect := statem.Wait[string, int]{Attempt: ping, Backoff: backoff.Linear(time.Millisecond), Success: new("online")}
	client := statem.Spec[string, int, time.Weekday]{
		Handle: func(t *turn, _ time.Weekday) statem.Next[string] {
			if t.State() == "online" {
				return t.Stop(nil)
			}
			return t.Wait(&connect).Postpone()
		},
		Trace: statem.LogSteps[string, int, time.Weekday](logger),
	}
	m, _ := client.Start("offline", 0)
	_ = m.Cast(time.Monday)
	<-m.Done()
	// Output:
	// level=DEBUG msg=init state=offline
	// level=DEBUG msg=cast state=offline event=Monday postponed=true waiting=true
	// level=DEBUG msg=cast state=offline event=Monday postponed=true waiting=true
	// level=WARN msg=retry state=offline waiting=true attempt=1 pause=1ms error="no answer"
	// level=WARN msg=retry state=offline waiting=true attempt=2 pause=2ms error="no answer"
	// level=DEBUG msg="wait end" state=online from=offline
	// level=DEBUG msg=cast state=online event=Monday
	// level=DEBUG msg=stop state=online
}

// A worker that restarts after a panic, behind the same handle.
//
//nolint:errcheck // a deferred Stop
func ExampleSpec_StartSupervised() {
	type divide struct {
		statem.Request[int]
		divisor int
	}
	worker := statem.Spec[string, int, *divide]{
		Handle: func(t *statem.Turn[string, int, *divide], d *divide) statem.Next[string] {
			d.Reply(t.Data / d.divisor)
			return t.Keep()
		},
	}
	ctx := context.Background()

	restarts := bide.Policy{Backoff: backoff.Exponential(10*time.Millisecond, 2).Cap(time.Minute).MaxAttempts(10)}
	m, _ := worker.StartSupervised(ctx, restarts, func() (string, int) { return "ready", 60 })
	defer m.Stop(ctx)

	_, err := statem.Call(ctx, m, &divide{divisor: 0})
	fmt.Println(errors.Is(err, statem.ErrRestarting))
	fmt.Println(statem.Call(ctx, m, &divide{divisor: 4})) // queued until the restart
	fmt.Println(m.GetStatus().RestartCount)
	// Output:
	// true
	// 15 <nil>
	// 1
}

// A reader whose events end with the state that started it.
func ExampleEntry_StartStateTask() {
	type turn = statem.Turn[string, int, int]

	consumer := statem.Spec[string, int, int]{
		Init: func(t *turn) statem.Next[string] {
			t.StartStateTask(func(_ context.Context, cast func(int) error) {
				for n := 1; cast(n) == nil; n++ {
				}
			})
			return t.Keep()
		},
		Handle: func(t *turn, n int) statem.Next[string] {
			if fmt.Println(n); n == 0 {
				return t.Stop(nil)
			}
			if n == 2 {
				t.SetStateTimeout(time.Millisecond, 0)
				return t.Goto("closing")
			}
			return t.Keep()
		},
		MaxMailbox: 10,
	}
	m, _ := consumer.Start("reading", 0)
	<-m.Done()
	// Output:
	// 1
	// 2
	// 0
}

func ExampleRecorder() {
	recorder := statem.Recorder[string, int, string]{FormatEvent: func(event string) string { return event }}
	traced := door
	traced.Trace = recorder.RecordStep

	m, _ := traced.Start("locked", 0)
	_ = m.Cast("badge")
	_ = m.Stop(context.Background())
	_ = recorder.WriteMermaid(os.Stdout)
	// Output:
	// 1 let in, 0 left outside
	// stateDiagram-v2
	//     state "locked" as s0
	//     state "open" as s1
	//     [*] --> s0
	//     s0 --> s1: badge
	//     s1 --> [*]
}
