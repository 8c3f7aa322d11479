package backoff_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bide/bide/backoff"
)

func TestParseTakesTextAsTyped(t *testing.T) {
	expected := backoff.Exponential(100*ms, 2).Cap(10 * sec).Random(backoff.RandomAlways).MaxAttempts(5)
	for _, text := range []string{
		"exponential 100ms cap=10s random=always max-attempts=5",
		"EXPONENTIAL 100MS Max-Attempts=5 RANDOM=Always CAP=10S",
		"exponential,100ms,cap=10s,random=always,max-attempts=5,",
		"exponential; first=0.1; cap=10; random=always; max_attempts=5",
		"\uFEFF  exponential\t100ms\r\ncap = 10s\u00a0random= always max-attempts =5\r\n",
	} {
		if got := mustParse(t, text); got != expected {
			t.Errorf("%q gave %v", text, got)
		}
	}
}

func TestParseErrors(t *testing.T) {
	for text, expected := range map[string]string{
		"":                                 "empty",
		"expon 1s":                         `unknown mode "expon": expected immediate, constant, linear, exponential, polynomial, fibonacci or custom`,
		"5s cap=1m":                        `"5s" needs a mode before it`,
		"cap=1s linear":                    `unknown mode "cap=1s"`,
		"linear Cop=1s":                    `unknown key "Cop": expected basis, scale, first`,
		"linear fast":                      `unknown word "fast": expected key=value, where the key is basis,`,
		"constant 100 msx":                 `unknown word "msx"`,
		"linear max=5":                     "expected cap for the longest pause, max-attempts for a count",
		"1s factor=2":                      "needs a mode",
		"1m 30s":                           "needs a key",
		"linear jitter=-5%":                "jitter is -5%",
		"linear jitter=nan%":               "jitter is NaN%",
		"linear jitter=full random=equal":  "random is given twice",
		"constant 1,5s":                    `"5s" needs a key`,
		"linear cap=1s 2s":                 `"2s" needs a key`,
		"linear random=lots":               `random: unknown kind "lots": expected none, always, increasing, first, equal or decorrelated`,
		"linear cap=1s cap=1s":             "cap is given twice",
		"linear 1s first=1s":               "first is given twice",
		"linear 1s scale=2":                "contradict",
		"immediate 1s":                     "starts at zero",
		"custom 0 1 first=1":               "starts at zero",
		"linear -1s":                       "cannot be negative",
		"custom 1 -2":                      "cannot be negative",
		"linear cap=":                      `cap: bad duration ""`,
		"linear cap= jitter=1":             `cap: bad duration ""`,
		"linear cap=nan":                   `bad duration "nan"`,
		"linear basis=NaN":                 "basis is NaN",
		"linear basis=two":                 `bad number "two"`,
		"linear basis=-1":                  "only a polynomial's",
		"linear seed=-1":                   `bad number "-1"`,
		"linear max-attempts=-1":           `bad count "-1"`,
		"linear max-retries=1.5":           `bad count "1.5"`,
		"linear cap=1 offset=2":            "cap (1s) is below offset plus jitter (2s)",
		"custom":                           "custom needs its pauses",
		"linear \x1b[2J":                   `"\x1b[2J"`,
		strings.Repeat("x", 60_000):        `xxx"…`,
		strings.Repeat(" ", 64<<10+1):      "64 KiB",
		"linear" + strings.Repeat(" =", 9): `unknown mode`,
	} {
		if _, err := backoff.Parse(text); err == nil || !strings.Contains(err.Error(), expected) || len(err.Error()) > 300 {
			t.Errorf("Parse(%.40q): got %.300v, expected %q", text, err, expected)
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, expected := range map[string]time.Duration{
		"0": 0, "-0": 0, "0s": 0, "0e9": 0, "5": 5 * sec, "+5": 5 * sec, ".5": 500 * ms, "1e3": 1000 * sec, "1e-1m": 6 * sec,
		"1m30s": 90 * sec, "\t1H\r\n": time.Hour, "1.5d": 36 * time.Hour, "1d12h": 36 * time.Hour,
		"3µs": 3000, "3US": 3000, "3ΜS": 3000, "1e-5000": 1, "0.1ns": 1, "2562047h47m16.854775807s": maxDuration,
	} {
		if got, err := backoff.ParseDuration(text); got != expected || err != nil {
			t.Errorf("%q: got %v, %v; expected %v", text, got, err, expected)
		}
	}
	for _, text := range []string{"", "-", "s", "1x", "1m30", "1 2", "1m 30", "--1", "1e", "1..2", "inf", "nan", "0x10", "1_000", "1,5", "-1", "-1e-5000", "-1e999"} {
		if d, err := backoff.ParseDuration(text); err == nil || errors.Is(err, strconv.ErrRange) {
			t.Errorf("%q: got %v, %v", text, d, err)
		}
	}
	for _, text := range []string{"1e999", "106752d", "106751d24h", "9223372036.9", "9223372036854775808ns"} {
		if d, err := backoff.ParseDuration(text); !errors.Is(err, strconv.ErrRange) {
			t.Errorf("%q: got %v, %v; expected out of range", text, d, err)
		}
	}
}

func TestJSON(t *testing.T) {
	var config struct{ Backoff backoff.Schedule }
	const text = `{"Backoff":"custom 1s 1m30s 1d max-attempts=unlimited"}`
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(`{"Backoff":"soon"}`), &config); err == nil {
		t.Error("a bad schedule was accepted")
	}
	if got, err := json.Marshal(config); string(got) != text {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestUnreadableTextIsNotWritten(t *testing.T) {
	least, _ := backoff.Schedule{}.Bounds()
	for _, s := range []backoff.Schedule{least, backoff.Custom(slices.Repeat([]time.Duration{sec}, 30_000)...)} {
		if text, err := s.MarshalText(); err == nil {
			t.Errorf("wrote %.40q", text)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{
		"exponential 100ms cap=10s random=always max-attempts=5", "custom 9,8,7 first=1d", "POLYNOMIAL basis = -1.5 scale=1e-3",
		"fibonacci offset=1 jitter=1h2m random=decorrelated seed=3 max-elapsed=unlimited max-retries=0",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := backoff.Parse(text)
		if err != nil || len(text) > 1000 {
			return
		}
		back := mustParse(t, s.String())
		expected, _ := takePauses(s.Seed(1), 100)
		got, _ := takePauses(back.Seed(1), 100)
		if s.Err() != nil || !slices.Equal(got, expected) || slices.ContainsFunc(got, func(d time.Duration) bool { return d < 0 }) {
			t.Fatalf("%q gives %v, and %q gives %v", text, expected, s, got)
		}
	})
}

// FuzzParseDuration holds the parser to Go's own, wherever that accepts the text.
func FuzzParseDuration(f *testing.F) {
	for _, text := range []string{"1h2m3.5s", "100ms", "1.5d", "1e3", ".1µs", "-0s"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := backoff.ParseDuration(text)
		if got < 0 {
			t.Fatalf("%q gave %v", text, got)
		}
		expected, goErr := time.ParseDuration(text)
		if goErr != nil || text[0] == '-' || expected > maxDuration/2 {
			return
		}
		// Go truncates each term where we round it, and a float has 53 bits.
		if tolerance := time.Duration(len(text)) + expected>>50; err != nil || (got-expected).Abs() > tolerance {
			t.Fatalf("%q gave %v, %v; Go gives %v", text, got, err, expected)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	for name, text := range map[string]string{
		"usual":      "exponential 100ms cap=10s random=always max-attempts=5",
		"list-2k":    "custom" + strings.Repeat(" 1s", 2_000),
		"list-20k":   "custom" + strings.Repeat(" 1s", 20_000),
		"equals-30k": "linear" + strings.Repeat(" =", 30_000),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, _ = backoff.Parse(text)
			}
		})
	}
}

func TestParseTakesOtherLibrariesSpellings(t *testing.T) {
	for text, expected := range map[string]backoff.Schedule{
		"5s":                                backoff.Constant(5 * sec),
		"5 sec, attempts=3":                 backoff.Constant(5 * sec).MaxAttempts(3),
		"fixed 5min":                        backoff.Constant(5 * time.Minute),
		"exp 30sec factor=3 cap=1 hour":     backoff.Exponential(30*sec, 3).Cap(time.Hour),
		"exp 1s random=full":                backoff.Exponential(sec, 2).Random(backoff.RandomAlways),
		"exp 1s jitter=full":                backoff.Exponential(sec, 2).Random(backoff.RandomAlways),
		"exp 1s jitter = 20 % maxRetries=2": backoff.Exponential(sec, 2).JitterPercent(20).MaxRetries(2),
		"linear 1s cap=0":                   backoff.Linear(sec),
		"Default":                           {},
	} {
		if got := mustParse(t, text); got != expected {
			t.Errorf("%q gave %v, expected %v", text, got, expected)
		}
	}
	for text, expected := range map[string]time.Duration{"5min": 5 * time.Minute, "30sec": 30 * sec, "1 Hour": time.Hour, "1 h 30 mins": 90 * time.Minute, "2 days": 48 * time.Hour} {
		if got, err := backoff.ParseDuration(text); got != expected {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestDefaultScheduleSurvivesJSON(t *testing.T) {
	for _, s := range []backoff.Schedule{{}, backoff.Schedule{}.MaxAttempts(9).Seed(1), backoff.Schedule{}.Cap(sec)} {
		reread := backoff.Constant(sec)
		text, err := json.Marshal(s)
		if err := errors.Join(err, json.Unmarshal(text, &reread)); err != nil || reread != s {
			t.Errorf("%s read back as %v, %v", text, reread, err)
		}
	}
	if s := (backoff.Schedule{}); !s.MaxRetries(1).IsDefault() || s.Cap(sec).IsDefault() {
		t.Error("IsDefault must ignore limits, and only those")
	}
}

func TestMapping(t *testing.T) {
	for text, expected := range map[string]string{
		`{"mode": "constant", "first": "30s"}`:                                       "constant 30s",
		`{"max_attempts": 3.0, "seed": null, "first": 0.5, "mode": "exp", "cap": 9}`: "exponential 500ms cap=9s max-attempts=3",
		`{"mode": "custom", "pauses": [1, "1 min"]}`:                                 "custom 1s 1m",
		`5`:                    "constant 5s",
		`{"first": "30s"}`:     "no key mode",
		`{"mode": ["linear"]}`: "mode: expected a single value",
		`{"mode": "linear", "cap": "1 max-attempts=1"}`:    "cap: bad duration",
		`{"mode": "linear", "cap": 1, "cap": 2}`:           "cap is given twice",
		`{"mode": "linear", "pauses": [1]}`:                "with the mode custom",
		`{"mode": "custom", "pauses": [1], "pauses": [2]}`: "pauses is given twice",
		`[1]`: "expected a schedule",
	} {
		var s backoff.Schedule
		if err := json.Unmarshal([]byte(text), &s); err == nil && s.String() != expected || err != nil && (!strings.Contains(err.Error(), expected) || !s.IsZero()) {
			t.Errorf("%s: got %v, %v; expected %s", text, s, err, expected)
		}
	}
}
