package statem_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/bide/bide/backoff"
	"github.com/bide/bide/statem"
)

func startMachine[D, E any](tb testing.TB, s *statem.Spec[string, D, E]) *statem.Machine[string, D, E] {
	var data D
	m, err := s.Start("idle", data)
	requireNoError(tb, err)
	tb.Cleanup(func() { requireNoError(tb, m.Stop(context.Background())) })
	return m
}

func mustCall(ctx context.Context, tb testing.TB, m *machine, run func(*turn, *request) next) {
	if _, err := statem.Call(ctx, m, &request{run: run}); err != nil {
		tb.Fatal(err)
	}
}

func mustCast[D, E any](tb testing.TB, m *statem.Machine[string, D, E], e E) {
	for err := m.Cast(e); err != nil; err = m.Cast(e) {
		if !errors.Is(err, statem.ErrMailboxFull) {
			tb.Fatal(err)
		}
		runtime.Gosched()
	}
}

func rearmStateTimeout(t *turn, a *request) next {
	t.SetStateTimeout(time.Hour, nil)
	a.Reply(0)
	return t.Keep()
}

func rearmNamedTimeout(t *turn, a *request) next {
	t.SetNamedTimeout("x", time.Hour, nil)
	a.Reply(0)
	return t.Keep()
}

func insertEvent(t *turn, a *request) next {
	t.Insert(nil)
	a.Reply(0)
	return t.Keep()
}

func BenchmarkCall(b *testing.B) {
	deep := context.Background()
	for i := range 100 {
		deep = context.WithValue(deep, &i, i)
	}
	for _, c := range []struct {
		name  string
		ctx   context.Context
		run   func(*turn, *request) next
		trace func(statem.Step[string, int, any])
	}{
		{"inline", context.Background(), nil, nil},
		{"cancellable", b.Context(), nil, nil},
		{"timeout", context.Background(), rearmStateTimeout, nil},
		{"named timeout", context.Background(), rearmNamedTimeout, nil},
		{"insert", context.Background(), insertEvent, nil},
		{"deep context", deep, nil, nil},
		{"silent log", context.Background(), nil, statem.LogSteps[string, int, any](slog.New(slog.DiscardHandler))},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			m := startMachine(b, &spec{Handle: runCommand, Trace: c.trace})
			for b.Loop() {
				mustCall(c.ctx, b, m, c.run)
			}
		})
	}
}

func BenchmarkContended(b *testing.B) {
	for _, senders := range []int{1, 16, 256} {
		for name, send := range map[string]func(*machine){
			"call": func(m *machine) { mustCall(context.Background(), b, m, nil) },
			"cast": func(m *machine) { mustCast(b, m, nil) },
		} {
			b.Run(fmt.Sprintf("%s/%d per core", name, senders), func(b *testing.B) {
				m := startMachine(b, &spec{Handle: runCommand})
				b.SetParallelism(senders)
				b.RunParallel(func(pb *testing.PB) {
					for pb.Next() {
						send(m)
					}
				})
			})
		}
	}
}

func BenchmarkCast(b *testing.B) {
	b.Run("8 B", benchmarkCast[int])
	b.Run("400 B", benchmarkCast[[400]byte])
	b.Run("4000 B", benchmarkCast[[4000]byte])
}

func benchmarkCast[E any](b *testing.B) {
	b.ReportAllocs()
	m := startMachine(b, &statem.Spec[string, int, E]{
		Handle: func(t *statem.Turn[string, int, E], _ E) next { return t.Keep() },
	})
	var e E
	for range b.N {
		mustCast(b, m, e)
	}
	requireNoError(b, m.Stop(b.Context()))
}

func BenchmarkStartStop(b *testing.B) {
	b.ReportAllocs()
	s := &spec{Handle: runCommand}
	for b.Loop() {
		m, _ := s.Start("idle", 0)
		requireNoError(b, m.Stop(context.Background()))
	}
}

// BenchmarkGrowth reports the cost of each of n things that a machine holds at once.
func BenchmarkGrowth(b *testing.B) {
	type turn = statem.Turn[string, int, int]
	const first = -1
	for name, fill := range map[string]func(t *turn, n int) next{
		"postponed": func(t *turn, n int) next {
			for i := range n {
				t.Insert(i)
			}
			t.SetStateTimeout(0, first)
			return t.Goto("holding")
		},
		"named timeouts": func(t *turn, n int) next {
			for i := range n {
				t.SetNamedTimeout(strconv.Itoa(i), time.Duration(1+i*7919%n), i)
			}
			return t.Goto("counting")
		},
		"attempts": func(t *turn, n int) next {
			return t.Wait(&wait{Simple: &statem.Simple{MaxAttempts: &n}, Attempt: func(string, *int) error { return errDown }})
		},
		"background attempts": func(t *turn, n int) next {
			run := func(context.Context, int) (int, error) { return 0, errDown }
			return t.Wait(&wait{Backoff: backoff.Immediate().MaxAttempts(n), Background: statem.Task[int, int, int]{Run: run}})
		},
	} {
		for _, n := range []int{1_000, 10_000, 100_000} {
			s := &statem.Spec[string, int, int]{
				Init: func(t *turn) next { return fill(t, n) },
				Handle: func(t *turn, e int) next {
					switch {
					case e == first:
						return t.Goto("counting")
					case t.State() == "holding":
						return t.Keep().Postpone()
					}
					if t.Data++; t.Data == n {
						return t.Stop(nil)
					}
					return t.Keep()
				},
				Enter: func(t *statem.Entry[string, int, int], _ string) statem.Stay {
					if t.WaitErr() != nil {
						return t.Stop(nil)
					}
					return t.Keep()
				},
			}
			b.Run(fmt.Sprintf("%s/%d", name, n), func(b *testing.B) {
				for b.Loop() {
					m, err := s.Start("idle", 0)
					requireNoError(b, err)
					<-m.Done()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/each")
			})
		}
	}
}
