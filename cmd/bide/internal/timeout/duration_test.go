package timeout

import (
	"strings"
	"testing"
	"time"

	"github.com/bide/bide/backoff"
)

func TestParseDuration(t *testing.T) {
	for text, expected := range map[string]time.Duration{
		"0x1.1": 1062500 * time.Microsecond, "0x1d": 29 * time.Second, "0x1p0d": 24 * time.Hour, "0X2M": 2 * time.Minute,
		"1e-5000": 1, "0x1p-9999": 1, "1m30s": 90 * time.Second,
		"0": 0, "0x0": 0, "inf": 0, "Infinityd": 0, "1e400": 0, "0x1p9999": 0, "106752d": 0,
	} {
		if got, err := parseDuration(text); got != expected || err != nil {
			t.Errorf("%q: got %v, %v; expected %v", text, got, err, expected)
		}
	}
}

func FuzzParseDuration(f *testing.F) {
	for _, seed := range []string{"0x1.1p3m", "-inf", "1m30s", "nan", "0x", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseDuration(text)
		if shared, sharedErr := backoff.ParseDuration(text); got < 0 || sharedErr == nil && !strings.Contains(text, "D") && (got != shared || err != nil) {
			t.Errorf("%q: got %v, %v; the shared parser gives %v, %v", text, got, err, shared, sharedErr)
		}
	})
}
