package backoff_test

import (
	"flag"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/bide/bide/backoff"
)

func TestMain(m *testing.M) {
	// A default, which -rapid.seed on the command line overrides.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// TestRandomRanges checks that draws stay in their range, and fill it evenly.
func TestRandomRanges(t *testing.T) {
	for _, c := range []struct {
		text   string
		n      int
		lo, hi time.Duration
	}{
		{"exponential 1s random=always", 3, 0, 4 * sec},
		{"exponential 1s random=equal", 3, 2 * sec, 4 * sec},
		{"exponential 1s random=first", 1, 0, sec},
		{"exponential 1s random=increasing", 1, 0, sec},
		{"exponential 1s random=decorrelated", 1, sec, 3 * sec},
		{"constant 1s offset=2s jitter=1s", 1, 3 * sec, 4 * sec},
		// At the cap:
		{"exponential 1s cap=500ms jitter=100ms", 50, 400 * ms, 500 * ms},
		{"exponential 1s cap=8s random=always", 50, 0, 8 * sec},
		{"exponential 1s cap=9s offset=1s random=equal", 50, 5 * sec, 9 * sec},
		{"exponential 1s cap=3s random=decorrelated", 50, sec, 3 * sec},
	} {
		const runs, bins = 4000, 4
		base := mustParse(t, c.text)
		for name, schedule := range map[string]func(int) backoff.Schedule{
			"unseeded": func(int) backoff.Schedule { return base },
			"seeded":   func(i int) backoff.Schedule { return base.Seed(uint64(i)) },
		} {
			var counts [bins]int
			for i := range runs {
				pauses, _ := takePauses(schedule(i), c.n)
				d := pauses[c.n-1]
				if d < c.lo || d > c.hi {
					t.Fatalf("%s: pause %d is %v", c.text, c.n, d)
				}
				counts[(d-c.lo)*bins/(c.hi-c.lo+1)]++
			}
			// Seven standard deviations.
			if slices.Min(counts[:]) < runs/bins-200 || slices.Max(counts[:]) > runs/bins+200 {
				t.Errorf("%s, %s: uneven: %v", c.text, name, counts)
			}
		}
	}
}

func TestRandomKindsBuildOnTheLastDraw(t *testing.T) {
	for seed := range uint64(200) {
		collectPauses := func(text string) []time.Duration {
			pauses, _ := takePauses(mustParse(t, text).Seed(seed), 12)
			return pauses
		}
		increasing, decreasing := collectPauses("exponential 1s random=increasing"), collectPauses("custom 1000 0 0 random=increasing")
		first, decorrelated := collectPauses("linear 1s random=first"), collectPauses("constant 1s random=decorrelated")
		if decreasing[1] != decreasing[0] || decreasing[2] != decreasing[0] {
			t.Fatalf("increasing, with no room: %v", decreasing)
		}
		for i := 1; i < 12; i++ {
			if increasing[i] <= increasing[i-1] || increasing[i] > sec<<i {
				t.Fatalf("increasing: %v", increasing)
			}
			if first[i] != time.Duration(i+1)*sec {
				t.Fatalf("first: %v", first)
			}
			if decorrelated[i] < sec || decorrelated[i] > 3*decorrelated[i-1] {
				t.Fatalf("decorrelated: %v", decorrelated)
			}
		}
	}
}

var durations = rapid.Custom(func(t *rapid.T) time.Duration {
	most := rapid.SampledFrom([]time.Duration{10, sec, time.Hour, maxDuration}).Draw(t, "most")
	return time.Duration(rapid.Int64Range(0, int64(most)).Draw(t, "ns"))
})

// A sample is a valid schedule, and the bounds that it was given.
type sample struct {
	backoff.Schedule
	offset, cap, sum time.Duration
}

var samples = rapid.Custom(func(t *rapid.T) sample {
	drawBool := func() bool { return rapid.Bool().Draw(t, "given") }
	d := func() time.Duration { return durations.Draw(t, "duration") }
	basis := rapid.Float64Range(-3, 10).Draw(t, "basis")
	s := sample{cap: maxDuration, sum: maxDuration}
	s.Schedule = rapid.SampledFrom([]backoff.Schedule{
		{}, backoff.Immediate(), backoff.Constant(d()), backoff.Linear(d()), backoff.Fibonacci(d()),
		backoff.Exponential(d(), basis), backoff.Polynomial(d(), basis), backoff.Custom(d(), d(), d()),
	}).Draw(t, "mode").Random(backoff.Random(rapid.IntRange(0, 5).Draw(t, "random"))).Seed(rapid.Uint64().Draw(t, "seed")).Cap(maxDuration)
	if drawBool() {
		s.Schedule = s.Scale(d()).Basis(basis)
	}
	if drawBool() {
		s.offset = d()
		s.Schedule = s.Offset(s.offset).Jitter(d())
	}
	if drawBool() {
		s.Schedule = s.JitterPercent(rapid.Float64Range(0, 1000).Draw(t, "percent"))
	}
	if drawBool() {
		s.cap = max(d(), 1)
		s.Schedule = s.Cap(s.cap)
	}
	if drawBool() {
		s.sum = d()
		s.Schedule = s.MaxElapsed(s.sum)
	}
	if drawBool() {
		s.Schedule = s.MaxAttempts(rapid.IntRange(0, 50).Draw(t, "attempts")).MaxRetries(rapid.IntRange(0, 50).Draw(t, "retries"))
	}
	return s
}).Filter(func(s sample) bool { return s.Err() == nil })

func TestPausesKeepTheirBounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := samples.Draw(t, "schedule")
		pauses, _ := takePauses(s.Schedule, 200)
		least, greatest := s.MaxElapsed(maxDuration).Bounds()
		lo, _ := takePauses(least, 200)
		hi, _ := takePauses(greatest, 200)
		if len(pauses) > max(s.Attempts()-1, 0) {
			t.Fatalf("%d pauses for %d attempts", len(pauses), s.Attempts())
		}
		left := s.sum
		for i, d := range pauses {
			if d < s.offset || d > s.cap || d < lo[i] || d > hi[i] {
				t.Fatalf("pause %d is %v; its bounds are %v and %v", i+1, d, lo[i], hi[i])
			}
			if s.sum != maxDuration {
				if left -= d; left < 0 {
					t.Fatalf("%v passes max-elapsed", pauses)
				}
			}
		}
	})
}

func TestTextRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := samples.Draw(t, "schedule").Schedule
		text, err := s.MarshalText()
		if err != nil {
			t.Fatal(err)
		}
		var back backoff.Schedule
		if err := back.UnmarshalText(text); err != nil {
			t.Fatal(err)
		}
		expected, wantErr := takePauses(s, 60)
		got, gotErr := takePauses(back, 60)
		if !slices.Equal(got, expected) || (gotErr == nil) != (wantErr == nil) || back.String() != string(text) {
			t.Fatalf("%s read back as %v", text, back)
		}
	})
}

func TestDurationsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := durations.Draw(t, "duration")
		for _, text := range []string{backoff.FormatDuration(d), d.String()} {
			if back, err := backoff.ParseDuration(text); back != d || err != nil {
				t.Fatalf("%q read back as %v, %v", text, back, err)
			}
		}
	})
}
