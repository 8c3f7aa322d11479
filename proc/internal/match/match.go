// Package match looks for a pattern in the lines of a stream, in bounded memory.
package match

import (
	"bytes"
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// A line longer than windowSize is searched window by window. The windows overlap
// by overlapSize, so that any match up to that long is found.
const (
	windowSize  = 1 << 20
	overlapSize = 64 << 10
)

// A Pattern is a regular expression, compiled for streams.
type Pattern struct {
	// Indexed by whether the line is truncated at its start, and at its end. There
	// the expression must leave a character over, or ^, $ and \b would match.
	variants     [2][2]*regexp.Regexp
	prefilter    prefilter
	ignoresCase  bool // in some part of the expression
	keepsEscapes bool // the expression names ESC itself
}

// Compile fails for an expression that only several lines could match.
func Compile(re *regexp.Regexp) (*Pattern, error) {
	tree, err := syntax.Parse(re.String(), syntax.Perl)
	if err != nil {
		return nil, err
	}
	if requiresLineBreak(tree) {
		return nil, errors.New("it holds a line break, and output is searched line by line")
	}
	p := &Pattern{
		ignoresCase:  hasLiteral(tree, func(literal *syntax.Regexp) bool { return literal.Flags&syntax.FoldCase != 0 }),
		keepsEscapes: hasLiteral(tree, func(literal *syntax.Regexp) bool { return slices.Contains(literal.Rune, escape) }),
	}
	p.prefilter = newPrefilter(tree.Simplify(), p.ignoresCase)
	margins := [2]string{"", "(?s:.)"}
	for i, before := range margins {
		for j, after := range margins {
			if p.variants[i][j], err = regexp.Compile(before + "(?:" + tree.String() + ")" + after); err != nil {
				return nil, err
			}
		}
	}
	return p, nil
}

func requiresLineBreak(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpLiteral:
		return slices.Contains(re.Rune, '\n')
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		return slices.ContainsFunc(re.Sub, requiresLineBreak)
	}
	return false
}

func hasLiteral(re *syntax.Regexp, predicate func(*syntax.Regexp) bool) bool {
	return re.Op == syntax.OpLiteral && predicate(re) ||
		slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return hasLiteral(sub, predicate) })
}

// A Scanner is an io.Writer that searches one stream.
type Scanner struct {
	pattern        *Pattern
	stripper       escapeStripper
	hasMatch       bool
	line           []byte // the end of the stream, since the last line break
	truncatedStart int    // 1 if line has lost its start
	folded         []byte
}

// NewScanner returns a scanner at the start of a stream.
func (p *Pattern) NewScanner() *Scanner { return &Scanner{pattern: p} }

// Write never fails.
func (s *Scanner) Write(p []byte) (int, error) {
	rest := p
	if !s.pattern.keepsEscapes && !s.hasMatch {
		rest = s.stripper.stripEscapes(p)
	}
	for len(rest) > 0 && !s.hasMatch {
		n := min(len(rest), windowSize-len(s.line))
		s.scanChunk(rest[:n])
		rest = rest[n:]
	}
	return len(p), nil
}

func (s *Scanner) scanChunk(p []byte) {
	variants := &s.pattern.variants
	if first := bytes.IndexByte(p, '\n'); first >= 0 {
		last := bytes.LastIndexByte(p, '\n')
		s.line = append(s.line, p[:first+1]...)
		s.searchLines(s.line, variants[s.truncatedStart][0])
		s.searchLines(p[first+1:last+1], variants[0][0])
		s.line, s.truncatedStart, p = s.line[:0], 0, p[last+1:]
	}
	if s.line = append(s.line, p...); len(s.line) == windowSize {
		s.searchLines(s.line[:findRuneStart(s.line, windowSize-1)], variants[s.truncatedStart][1])
		s.line, s.truncatedStart = append(s.line[:0], s.line[findRuneStart(s.line, windowSize-overlapSize-4*utf8.UTFMax):]...), 1
	}
}

// findRuneStart moves index back to where a character starts.
func findRuneStart(text []byte, index int) int {
	for count := 1; count < utf8.UTFMax && !utf8.RuneStart(text[index]); count++ {
		index--
	}
	return index
}

// HasMatch reports whether any line matched. It takes the stream to have ended.
func (s *Scanner) HasMatch() bool {
	s.searchLines(s.line, s.pattern.variants[s.truncatedStart][0])
	s.line = nil
	return s.hasMatch
}

// searchLines tries re on each line of text that the prefilter accepts.
func (s *Scanner) searchLines(text []byte, re *regexp.Regexp) {
	folded, skipsPrefilter := text, false
	if s.pattern.ignoresCase {
		s.folded = foldCase(s.folded, text)
		folded, skipsPrefilter = s.folded, hasNonASCIICase(text)
	}
	if !skipsPrefilter && !s.pattern.prefilter(folded) {
		return
	}
	for line := range bytes.Lines(text) {
		if !s.hasMatch && (skipsPrefilter || s.pattern.prefilter(folded[:len(line)])) {
			s.hasMatch = re.Match(trimLineEnding(line))
		}
		folded = folded[len(line):]
	}
}

func trimLineEnding(line []byte) []byte {
	if body, ok := bytes.CutSuffix(line, []byte("\n")); ok {
		return bytes.TrimSuffix(body, []byte("\r"))
	}
	return line
}
