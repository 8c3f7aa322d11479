package match

import (
	"bytes"
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"
)

// A prefilter is a necessary condition for a match, made of an expression's
// literals. Package regexp reads some tens of megabytes a second, and
// bytes.Contains some thousands.
type prefilter func(text []byte) bool

// newPrefilter returns a prefilter that, if ignoresCase, takes the result of foldCase.
func newPrefilter(re *syntax.Regexp, ignoresCase bool) prefilter {
	var operands []prefilter
	switch re.Op {
	case syntax.OpLiteral:
		// Only ASCII is folded, and U+FFFD also matches any invalid byte.
		isUnusable := func(r rune) bool {
			return r == utf8.RuneError || r >= utf8.RuneSelf && re.Flags&syntax.FoldCase != 0 && unicode.SimpleFold(r) != r
		}
		for _, literal := range bytes.FieldsFunc([]byte(string(re.Rune)), isUnusable) {
			if ignoresCase {
				literal = foldCase(nil, literal)
			}
			operands = append(operands, func(text []byte) bool { return bytes.Contains(text, literal) })
		}
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus, syntax.OpAlternate:
		for _, sub := range re.Sub {
			operands = append(operands, newPrefilter(sub, ignoresCase))
		}
	}
	if re.Op == syntax.OpAlternate {
		return func(text []byte) bool {
			return slices.ContainsFunc(operands, func(accepts prefilter) bool { return accepts(text) })
		}
	}
	return func(text []byte) bool {
		return !slices.ContainsFunc(operands, func(accepts prefilter) bool { return !accepts(text) })
	}
}

// hasNonASCIICase reports whether text holds the Kelvin sign or the long s, which
// (?i)k and (?i)s match, and which a prefilter would miss.
func hasNonASCIICase(text []byte) bool {
	return bytes.Contains(text, []byte("\u212a")) || bytes.Contains(text, []byte("\u017f"))
}

// foldCase returns text with bit 5 of every byte set, in buf's storage. That makes
// ASCII letters lower case, keeps every offset, and takes eight bytes at a time.
func foldCase(buf, text []byte) []byte {
	buf = append(append(buf[:0], text...), make([]byte, 7)...)
	for rest := buf; len(rest) >= 8; rest = rest[8:] {
		binary.LittleEndian.PutUint64(rest, binary.LittleEndian.Uint64(rest)|0x2020202020202020)
	}
	return buf[:len(text)]
}
