package match

import "bytes"

const escape, bell = 0x1b, 0x07

// An escapeStripper removes terminal escape sequences (ECMA-48), such as colours
// and hyperlinks, from a stream. A line feed ends any sequence, and is kept.
type escapeStripper struct {
	state escapeState
	buf   []byte
}

type escapeState uint8

const (
	inText            escapeState = iota
	afterEscape                   // ESC, and any intermediate bytes
	inControlSequence             // ESC [
	inCommandString               // ESC ], until BEL or ESC \
)

// stripEscapes returns the text of the stream's next bytes, valid until the next call.
func (s *escapeStripper) stripEscapes(p []byte) []byte {
	if s.state == inText && bytes.IndexByte(p, escape) < 0 {
		return p
	}
	text, state := s.buf[:0], s.state
	for _, b := range p {
		switch {
		case b == escape:
			state = afterEscape
		case state == inText || b == '\n':
			text, state = append(text, b), inText
		case state == afterEscape && b == '[':
			state = inControlSequence
		case state == afterEscape && b == ']':
			state = inCommandString
		case state == afterEscape && b >= '0', state == inControlSequence && b >= '@', state == inCommandString && b == bell:
			state = inText
		}
	}
	s.buf, s.state = text, state
	return text
}
