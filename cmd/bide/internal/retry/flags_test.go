package retry

import (
	"slices"
	"testing"
)

func TestParseStatuses(t *testing.T) {
	for text, expected := range map[string][]int{
		"1,75,100-102": {1, 75, 100, 101, 102}, "3 1,\t2 - 3,\r\n": {1, 2, 3}, "0-1": {0, 1}, "Timeout,75": {75, 124},
		"": nil, ",": nil, "timeouts": nil, "5-3": nil, "-1": nil, "1-": nil, "1-2-3": nil, "1;2": nil, "99999": nil,
	} {
		if got, err := parseStatuses(text); !slices.Equal(got, expected) || (err == nil) != (expected != nil) {
			t.Errorf("%q: got %v, %v; expected %v", text, got, err, expected)
		}
	}
}

func FuzzParseStatuses(f *testing.F) {
	f.Add("1,75,100-110")
	f.Add("1--2")
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := parseStatuses(text); err == nil && (len(got) == 0 || got[0] < 0 || !slices.IsSorted(got)) {
			t.Errorf("%q: got %v", text, got)
		}
	})
}
