package match

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func scanText(t interface{ Fatal(...any) }, expr string, chunkSize int, text string) bool {
	p, err := Compile(regexp.MustCompile(expr))
	if err != nil {
		t.Fatal(err)
	}
	s := p.NewScanner()
	for part := range slices.Chunk([]byte(text), chunkSize) {
		_, _ = s.Write(part)
	}
	return s.HasMatch()
}

// matchWithRegexp is what a Scanner must agree with.
func matchWithRegexp(re *regexp.Regexp, text string) bool {
	for line := range strings.Lines(text) {
		if body, ended := strings.CutSuffix(line, "\n"); ended {
			line = strings.TrimSuffix(body, "\r")
		}
		if re.MatchString(line) {
			return true
		}
	}
	return false
}

func TestAgreesWithRegexp(t *testing.T) {
	atoms := rapid.SampledFrom([]string{
		"a", "ab", "K", "s", "Ska", "é", "É", "\u212a", "ſ", `\x{FFFD}`, "[ab]", "[^a]", "[k-s]", `\d`, `\r`, ".", "^", "$", `\b`, " ",
	})
	var expression func(*rapid.T, int) string
	expression = func(t *rapid.T, depth int) string {
		if depth == 0 {
			return atoms.Draw(t, "atom")
		}
		form := rapid.SampledFrom([]string{"%s%s", "%s%s", "(%s|%s)", "(?i:%s)%s", "(?:%s)?%s", "%s(?:%s)+", "(?:%s)*%s", "(?:%s){2}%s"})
		return fmt.Sprintf(form.Draw(t, "form"), expression(t, depth-1), expression(t, rapid.IntRange(0, depth-1).Draw(t, "depth")))
	}
	letters := rapid.SampledFrom([]string{"a", "b", "A", "k", "K", "\u212a", "s", "S", "ſ", "é", "É", "1", " ", "\n", "\r\n", "\xff", "ska"})
	rapid.Check(t, func(t *rapid.T) {
		expr := expression(t, rapid.IntRange(0, 3).Draw(t, "depth"))
		for range 20 {
			text := strings.Join(rapid.SliceOfN(letters, 0, 60).Draw(t, "text"), "")
			if got := scanText(t, expr, rapid.IntRange(1, 99).Draw(t, "chunkSize"), text); got != matchWithRegexp(regexp.MustCompile(expr), text) {
				t.Fatalf("%#q in %q: got %v", expr, text, got)
			}
		}
	})
}

func FuzzScanner(f *testing.F) {
	f.Add("(?i)timed? out|re(set|fused)$", "connection\r\nRESET\r\n", uint8(3))
	f.Add(`^\Qa.b`, "xa.b\na.b", uint8(0))
	f.Add(`^$`, "a\n\n", uint8(9))
	f.Fuzz(func(t *testing.T, expr, text string, chunkSize uint8) {
		re, err := regexp.Compile(expr)
		if err != nil || strings.ContainsRune(text, escape) {
			t.Skip()
		}
		if _, err := Compile(re); err != nil {
			t.Skip()
		}
		if got := scanText(t, expr, int(chunkSize)+1, text); got != matchWithRegexp(re, text) {
			t.Fatalf("%#q in %q: got %v", expr, text, got)
		}
	})
}

func TestLongLines(t *testing.T) {
	filler := strings.Repeat("é", windowSize)
	for _, c := range []struct {
		expr, text string
		expected   bool
	}{
		{"needle", filler[:windowSize-4] + "needle" + filler, true},
		{"a.*z", filler[:windowSize-overlapSize+2] + "a" + filler[:overlapSize-2] + "z" + filler, true},
		{"^start", "start" + filler, true},
		{"end$", filler + "end", true},
		{"^next$", filler + "\nnext\n", true},
		// Where a line is cut, it neither starts nor ends, nor is a character broken.
		{"^é", "x" + filler, false},
		{"é$", filler + "x", false},
		{`\x{FFFD}`, "x" + filler, false},
	} {
		if got := scanText(t, c.expr, 100_000, c.text); got != c.expected {
			t.Errorf("%#q: got %v", c.expr, got)
		}
	}
}

func TestEndlessLineAllocatesNothing(t *testing.T) {
	p, _ := Compile(regexp.MustCompile("(?i)needle"))
	s, chunk := p.NewScanner(), bytes.Repeat([]byte("x"), 3*windowSize)
	// AllocsPerRun warms up with one call.
	if n := testing.AllocsPerRun(5, func() { _, _ = s.Write(chunk) }); n > 1 || cap(s.line) > 2*windowSize {
		t.Errorf("%v allocations a write, and a buffer of %d bytes", n, cap(s.line))
	}
}

func TestPrefilterRejectsLinesWithoutTheLiterals(t *testing.T) {
	const line = "connection ok, time 5ms: http 200"
	for expr, expected := range map[string]bool{
		`timed? out`: false, `connection (reset|refused)`: false, `http 5\d\d`: false, `(?i)ok.*Deadlock`: false, `(?i)超时|错误`: false,
		`(?i)CONNECTION (ok|reset)`: true, `\w+`: true, `(absent)?`: true,
	} {
		p, err := Compile(regexp.MustCompile(expr))
		text := []byte(line)
		if err == nil && p.ignoresCase {
			text = foldCase(nil, text)
		}
		if err != nil || p.prefilter(text) != expected {
			t.Errorf("%#q: error %v; expected the prefilter to return %v", expr, err, expected)
		}
	}
}

func TestEscapeSequences(t *testing.T) {
	for _, c := range []struct{ expr, text string }{
		{"^npm ERR! network$", "\x1b[37;40mnpm\x1b[0m \x1b[0m\x1b[31;40mERR!\x1b[0m \x1b[35mnetwork\x1b(B\x1b[m\r\n"},
		{"^see docs$", "see \x1b]8;;https://example.com/\x1b\\docs\x1b]8;;\a\n"},
		{"^next$", "\x1b]0;unterminated\nnext\n"},
		{`\x1b\[31merror`, "\x1b[31merror\n"},
	} {
		for chunkSize := 1; chunkSize <= len(c.text); chunkSize++ {
			if !scanText(t, c.expr, chunkSize, c.text) {
				t.Errorf("%#q does not match %q in chunks of %d bytes", c.expr, c.text, chunkSize)
			}
		}
	}
}

func TestRefusesLineBreak(t *testing.T) {
	if _, err := Compile(regexp.MustCompile(`one\ntwo`)); err == nil {
		t.Error("a pattern that can never match was accepted")
	}
}
