package backoff_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bide/bide/backoff"
)

const (
	ms          = time.Millisecond
	sec         = time.Second
	maxDuration = time.Duration(math.MaxInt64)
)

func mustParse(t testing.TB, text string) backoff.Schedule {
	t.Helper()
	s, err := backoff.Parse(text)
	if err != nil {
		t.Fatalf("Parse(%q): %v", text, err)
	}
	return s
}

// takePauses returns up to n pauses, and the error that ended them sooner.
func takePauses(s backoff.Schedule, n int) (pauses []time.Duration, err error) {
	for c := s.Cursor(); len(pauses) < n; {
		d, err := c.Pause()
		if err != nil {
			return pauses, err
		}
		pauses = append(pauses, d)
	}
	return pauses, nil
}

func convertSeconds(values ...float64) (pauses []time.Duration) {
	for _, v := range values {
		pauses = append(pauses, time.Duration(math.Round(v*1e9)))
	}
	return pauses
}

func TestModes(t *testing.T) {
	for text, expected := range map[string][]time.Duration{
		"immediate":                           convertSeconds(0, 0, 0),
		"constant":                            convertSeconds(2, 2, 2),
		"linear":                              convertSeconds(2, 4, 6),
		"exponential":                         convertSeconds(2, 4, 8, 16, 32),
		"polynomial":                          convertSeconds(1, 4, 9, 16, 25),
		"fibonacci":                           convertSeconds(1, 1, 2, 3, 5, 8),
		"custom 9 8 7":                        convertSeconds(9, 8, 7),
		"immediate basis=3 scale=0.5":         convertSeconds(0, 0, 0),
		"constant basis=3 scale=0.5":          convertSeconds(1.5, 1.5, 1.5),
		"linear basis=3 scale=0.5":            convertSeconds(1.5, 3, 4.5),
		"exponential basis=3 scale=0.5":       convertSeconds(1.5, 4.5, 13.5, 40.5),
		"polynomial basis=3 scale=0.5":        convertSeconds(0.5, 4, 13.5, 32, 62.5),
		"fibonacci basis=3 scale=0.5":         convertSeconds(0.5, 0.5, 1, 1.5, 2.5, 4),
		"custom 9 8 7 basis=3 scale=0.5":      convertSeconds(4.5, 4, 3.5),
		"constant 5s":                         convertSeconds(5, 5),
		"linear 100ms basis=7":                convertSeconds(0.1, 0.2, 0.3),
		"exponential 100ms basis=3":           convertSeconds(0.1, 0.3, 0.9),
		"exponential 8s basis=0.5":            convertSeconds(8, 4, 2, 1),
		"polynomial 12s basis=-1":             convertSeconds(12, 6, 4, 3),
		"polynomial 1s basis=0.5":             convertSeconds(1, math.Sqrt2, math.Sqrt(3), 2),
		"polynomial 1s basis=0":               convertSeconds(1, 1),
		"custom 4 8 2 first=1s":               convertSeconds(1, 2, 0.5),
		"exponential 1s offset=500ms cap=4s":  convertSeconds(1.5, 2.5, 4, 4),
		"exponential 0 basis=1e300":           convertSeconds(0, 0, 0, 0),
		"exponential 1ms cap=4ms random=none": convertSeconds(0.001, 0.002, 0.004, 0.004),
	} {
		if got, err := takePauses(mustParse(t, text), len(expected)); err != nil || !slices.Equal(got, expected) {
			t.Errorf("%s: got %v, %v; expected %v", text, got, err, expected)
		}
	}
}

func TestConstructorsAgreeWithText(t *testing.T) {
	for text, s := range map[string]backoff.Schedule{
		"immediate":                       backoff.Immediate(),
		"constant 1s":                     backoff.Constant(sec),
		"linear 1s offset=1ms jitter=2ms": backoff.Linear(sec).Offset(ms).Jitter(2 * ms),
		"polynomial 1s basis=-2":          backoff.Polynomial(sec, -2),
		"fibonacci 1s max-elapsed=1m":     backoff.Fibonacci(sec).MaxElapsed(time.Minute),
		"linear basis=3 scale=500ms":      backoff.New(backoff.ModeLinear).Basis(3).Scale(500 * ms),
		"constant scale=3s":               backoff.Constant(sec).Scale(3 * sec),

		"exponential 100ms cap=10s random=always max-attempts=3": backoff.Schedule{}.Cap(10 * sec).MaxAttempts(3),
		"exponential 1s random=equal seed=7 max-retries=unlimited": backoff.Exponential(sec, 2).
			Random(backoff.RandomEqual).Seed(7).MaxRetries(backoff.Unlimited),
	} {
		if mustParse(t, text) != s || s.String() != text {
			t.Errorf("built %q, expected %q", s, text)
		}
	}
}

func TestLimits(t *testing.T) {
	for _, c := range []struct {
		text             string
		pauses, attempts int
		expected         backoff.LimitError
	}{
		{"constant max-attempts=0", 0, 0, backoff.ErrMaxAttempts},
		{"constant max-attempts=1", 0, 1, backoff.ErrMaxAttempts},
		{"immediate max-attempts=4", 3, 4, backoff.ErrMaxAttempts},
		{"constant max-retries=0", 0, 1, backoff.ErrMaxRetries},
		{"constant max-retries=4 max-attempts=9", 4, 5, backoff.ErrMaxRetries},
		{"exponential max-elapsed=14", 3, backoff.Unlimited, backoff.ErrMaxElapsed},
		{"exponential max-elapsed=13", 2, backoff.Unlimited, backoff.ErrMaxElapsed},
		{"custom 9 8 7", 3, 4, backoff.ErrNoMorePauses},
		{"custom 9 8 7 max-attempts=2", 1, 2, backoff.ErrMaxAttempts},
		{"exponential 1ms cap=4ms max-attempts=10", 9, 10, backoff.ErrMaxAttempts},
	} {
		s := mustParse(t, c.text)
		pauses, err := takePauses(s, 100)
		limit, _ := errors.AsType[backoff.LimitError](err)
		if len(pauses) != c.pauses || !errors.Is(err, c.expected) || limit != c.expected {
			t.Errorf("%s: %d pauses and %v; expected %d and %v", c.text, len(pauses), err, c.pauses, c.expected)
		}
		if !slices.Equal(slices.Collect(s.Pauses()), pauses) {
			t.Errorf("%s: the iterator and the cursor disagree", c.text)
		}
		if s.Attempts() != c.attempts || !s.Limited() {
			t.Errorf("%s: Attempts %d, Limited %v", c.text, s.Attempts(), s.Limited())
		}
	}
	if s := backoff.Constant(sec).Cap(sec); s.Limited() || s.Attempts() != backoff.Unlimited {
		t.Error("a cap counts as a limit")
	}
}

func TestRefusedPauseStaysRefused(t *testing.T) {
	c := mustParse(t, "constant 1s random=always max-elapsed=3s seed=1").Cursor()
	for _, err := c.Pause(); err == nil; _, err = c.Pause() {
	}
	for range 100 {
		if _, err := c.Pause(); !errors.Is(err, backoff.ErrMaxElapsed) {
			t.Fatalf("after the limit: %v", err)
		}
	}
}

func TestPausesSaturate(t *testing.T) {
	getPause := func(s backoff.Schedule, n int) time.Duration {
		p := backoff.Position{Pauses: n - 1}
		d, err := p.Advance(&s, 0)
		if err != nil {
			t.Fatal(err)
		}
		return d
	}
	doubling := backoff.Exponential(100*ms, 2)
	if d := getPause(doubling.Cap(sec), 40); d != sec {
		t.Errorf("pause 40 under a cap is %v", d)
	}
	if _, err := takePauses(mustParse(t, "exponential max-elapsed=unlimited"), 100); err != nil {
		t.Errorf("a sum that saturated ended an unlimited schedule: %v", err)
	}
	for _, s := range []backoff.Schedule{doubling, doubling.Offset(time.Hour), backoff.Fibonacci(1), backoff.Polynomial(sec, 7.5), backoff.Linear(maxDuration / 2)} {
		for _, n := range []int{10_000, math.MaxInt32 - 1} {
			if d := getPause(s, n); d != maxDuration {
				t.Errorf("%v: pause %d is %v", s, n, d)
			}
		}
	}
}

func TestAdvanceAtLeast(t *testing.T) {
	s := mustParse(t, "constant 1s cap=1s max-elapsed=10s")
	var p backoff.Position
	if d, err := p.Advance(&s, 8*sec); d != 8*sec || err != nil {
		t.Errorf("got %v, %v; expected 8s, past the cap", d, err)
	}
	before := p
	if _, err := p.Advance(&s, 3*sec); !errors.Is(err, backoff.ErrMaxElapsed) || p != before {
		t.Errorf("got %v at %+v; expected the limit, and no move", err, p)
	}
}

func TestFuncAndCustom(t *testing.T) {
	s := backoff.Func(func(n int) (time.Duration, bool) { return time.Duration(n-2) * sec, n <= 4 })
	if got, err := takePauses(s.Scale(2*sec), 9); !slices.Equal(got, convertSeconds(0, 0, 2, 4)) || !errors.Is(err, backoff.ErrNoMorePauses) {
		t.Errorf("got %v, %v", got, err)
	}
	if text, err := s.MarshalText(); err == nil || s.Limited() {
		t.Errorf("a function marshalled as %q, or is limited", text)
	}
	list := convertSeconds(1, 2)
	s = backoff.Custom(list...)
	list[0] = 0
	if got := slices.Collect(s.Pauses()); got[0] != sec {
		t.Errorf("the caller's slice changed the schedule: %v", got)
	}
}

func TestBadNumbers(t *testing.T) {
	valid := backoff.Constant(sec)
	for expected, s := range map[string]backoff.Schedule{
		"first is -1s":         backoff.Linear(-sec),
		"scale is -1s":         valid.Scale(-sec),
		"offset is -1s":        valid.Offset(-sec),
		"jitter is -1s":        valid.Jitter(-sec).Cap(sec),
		"cap is -1s":           valid.Cap(-sec),
		"max-elapsed is -1s":   valid.MaxElapsed(-sec),
		"max-attempts is -1":   valid.MaxAttempts(-1),
		"max-retries is -2":    valid.MaxRetries(-2),
		"basis is NaN":         backoff.Exponential(sec, math.NaN()),
		"basis is +Inf":        backoff.Polynomial(sec, math.Inf(1)),
		"basis is -2":          backoff.Exponential(sec, -2),
		"starts at zero":       backoff.Exponential(sec, 0),
		"below offset plus":    valid.Cap(sec).Offset(600 * ms).Jitter(600 * ms),
		"custom needs":         backoff.Custom(),
		"needs its pauses":     backoff.Func(nil),
		"its pauses, as in":    backoff.New(backoff.ModeCustom),
		"custom pause 2 is -1": backoff.Custom(sec, -sec),
		`unknown mode "0"`:     backoff.New(0).Cap(sec),
		`random kind "9"`:      valid.Random(9),
	} {
		_, pauseErr := s.Cursor().Pause()
		_, textErr := s.MarshalText()
		for _, err := range []error{s.Err(), pauseErr, textErr} {
			if err == nil || !strings.Contains(err.Error(), expected) {
				t.Errorf("%v: got %v, expected %q", s, err, expected)
			}
		}
		if s.Attempts() != 0 {
			t.Errorf("%v allows attempts", s)
		}
	}
	if err := valid.Cap(sec).Offset(2 * sec).Cap(5 * sec).Err(); err != nil {
		t.Errorf("a fault outlived its cause: %v", err)
	}
}

func BenchmarkPause(b *testing.B) {
	for _, text := range []string{
		"immediate", "constant", "linear", "exponential", "polynomial", "polynomial basis=1.5", "fibonacci", "custom 1 2 3 4 5 6 7 8",
		"exponential random=always", "exponential random=increasing", "exponential random=first",
		"exponential random=equal jitter=1s", "exponential random=decorrelated", "exponential random=always seed=1",
	} {
		s := mustParse(b, text)
		b.Run(text, func(b *testing.B) {
			var p backoff.Position
			for b.Loop() {
				p.Pauses %= 8
				_, _ = p.Advance(&s, 0)
			}
		})
	}
}

func TestZeroCapIsNoCap(t *testing.T) {
	if got, _ := takePauses(backoff.Exponential(sec, 2).Offset(sec).Cap(sec).Cap(0), 3); !slices.Equal(got, convertSeconds(2, 3, 5)) {
		t.Errorf("got %v", got)
	}
}

func TestUnreachableMaxElapsedIsNoLimit(t *testing.T) {
	for text, expected := range map[string]bool{
		"immediate max-elapsed=1s":                 false,
		"constant 0 max-elapsed=1s":                false,
		"exponential 1s basis=0.5 max-elapsed=3s":  false,
		"polynomial 1s basis=-2 max-elapsed=2s":    false,
		"exponential 1s basis=0.5 max-elapsed=1.9": true,
		"immediate offset=1ms max-elapsed=1s":      true,
		"immediate max-elapsed=unlimited":          true,
		"constant 1ms max-elapsed=1d":              true,
	} {
		if got := mustParse(t, text).Limited(); got != expected {
			t.Errorf("%s: Limited is %v", text, got)
		}
	}
}

func TestJitterPercentStaysSpreadAtTheCap(t *testing.T) {
	pauses, _ := takePauses(backoff.Constant(time.Hour).JitterPercent(20).Cap(12*sec).Seed(1), 500)
	if shortest, longest := slices.Min(pauses), slices.Max(pauses); shortest < 10*sec || shortest > 10100*ms || longest < 11900*ms || longest > 12*sec {
		t.Errorf("pauses from %v to %v, expected 10s to 12s", shortest, longest)
	}
}
