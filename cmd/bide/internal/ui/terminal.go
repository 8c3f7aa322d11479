package ui

import (
	"io"
	"os"

	"golang.org/x/term"
)

// A Terminal tells what a stream can show. The zero Terminal is a stream that
// shows only plain text.
type Terminal struct {
	file   *os.File
	colour bool
}

// DetectTerminal looks at w, and at TERM and NO_COLOR in the environment.
func DetectTerminal(w io.Writer) Terminal {
	f, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) || os.Getenv("TERM") == "dumb" || !enableEscapes(f) {
		return Terminal{}
	}
	return Terminal{f, os.Getenv("NO_COLOR") == ""}
}

// IsTerminal reports whether the stream is a terminal that can move its cursor.
func (t Terminal) IsTerminal() bool { return t.file != nil }

// GetSize returns the terminal's present size, or else 80 by 24.
func (t Terminal) GetSize() (columns, rows int) {
	if columns, rows, ok := t.querySize(); ok {
		return columns, rows
	}
	return 80, 24
}

func (t Terminal) querySize() (columns, rows int, ok bool) {
	columns, rows, err := term.GetSize(int(t.file.Fd()))
	return columns, rows, err == nil && columns > 0 && rows > 0
}

// A Style is what a piece of text means, and so its colour.
type Style uint8

// The styles.
const (
	StylePlain Style = iota
	StyleSuccess
	StyleWarning
	StyleError
	StyleDim
)

var colours = [...]string{StyleSuccess: "32", StyleWarning: "33", StyleError: "31", StyleDim: "2"}

// ApplyStyle returns text in the style's colour, if the terminal shows colours.
func (t Terminal) ApplyStyle(style Style, text string) string {
	if !t.colour || style == StylePlain {
		return text
	}
	return "\x1b[" + colours[style] + "m" + text + "\x1b[0m"
}
