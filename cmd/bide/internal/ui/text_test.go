package ui

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestText(t *testing.T) {
	for _, c := range [][2]string{
		{SanitizeText("a\x1b[2J\r\nb\u202e\u009b\xff"), "a[2J  b\ufffd"},
		{TruncateText("abcdef", 6), "abcdef"}, {TruncateText("abcdef", 4), "abc…"}, {TruncateText("日本語", 4), "日…"}, {TruncateText("ab", 0), ""},
		{FormatDuration(1234567 * time.Microsecond), "1.2s"}, {FormatDuration(125400 * time.Millisecond), "2m5s"}, {FormatDuration(1<<63 - 1), "106751d23h"},
		{FormatCountdown(1), "1s"}, {FormatCountdown(2 * time.Second), "2s"}, {FormatCountdown(-time.Second), "0s"},
		{FormatSize(1), "1 byte"}, {FormatSize(1536), "1.5 KiB"}, {FormatSize(1<<30 - 1), "1 GiB"},
		{FormatList([]string{"a", "b", "c"}, "or"), "a, b or c"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, expected %q", c[0], c[1])
		}
	}
}

func TestQuietPrintsOnlyErrors(t *testing.T) {
	var out strings.Builder
	p := New(&out, Options{Quiet: true})
	p.Print(Message{Text: "news"})
	p.SetLiveLines(Line{Text: "progress"})
	p.Error(errors.New("bad\nword"), 125)
	if out.String() != "bide: bad word\n" {
		t.Errorf("got %q", out.String())
	}
}
