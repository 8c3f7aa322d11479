// Package ui writes the command's messages, in one of three forms: with a live
// region on a terminal, as plain lines, or as JSON lines.
package ui

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"os"
	"sync"
)

// Options choose the form of a [Printer].
type Options struct {
	Quiet bool // only messages with IgnoresQuiet
	JSON  bool
	Name  string // that starts each line; "bide" if empty
}

// A Printer writes messages. It is safe for concurrent use, and strips control
// characters from all text, so callers need not.
type Printer struct {
	prefix string
	quiet  bool
	json   *slog.Logger // nil in the other forms
	term   Terminal

	mu          sync.Mutex
	w           io.Writer
	live        []Line
	drawnWidths []int // the width of each live line that is on the screen

	isShared     bool     // see ShareStream
	isMidLine    bool     // the last byte on the stream is no line feed
	readableFile *os.File // the stream, if it is a shared regular file
}

// New returns a printer on w, which is normally standard error.
func New(w io.Writer, o Options) *Printer {
	p := &Printer{w: w, quiet: o.Quiet, prefix: cmp.Or(o.Name, "bide") + ":"}
	if o.JSON {
		p.json = slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{ReplaceAttr: replaceJSONAttr}))
	} else {
		p.term = DetectTerminal(w)
	}
	return p
}

// A Message is one thing that happened.
type Message struct {
	Style Style
	Text  string      // one line for people, without the "bide: " before it
	Event string      // its name in JSON, such as "retry"
	Attrs []slog.Attr // its facts in JSON, where durations become seconds

	IgnoresQuiet bool // it reports a failure of bide itself
}

// Print writes m as a line that stays, above any live region. In JSON that is
// an object with "time", "event", "message" and m's attributes.
func (p *Printer) Print(m Message) {
	if p.quiet && !m.IgnoresQuiet {
		return
	}
	text := SanitizeText(m.Text)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.startLine()
	if p.json != nil {
		attrs := append([]slog.Attr{slog.String("message", text)}, m.Attrs...)
		p.json.LogAttrs(context.Background(), slog.LevelInfo, m.Event, attrs...)
		return
	}
	p.redraw(p.term.ApplyStyle(m.Style, p.prefix) + " " + text + "\n")
}

// Error writes why bide fails with status. Even a quiet printer does that.
func (p *Printer) Error(err error, status int) {
	p.Print(Message{IgnoresQuiet: true, Style: StyleError, Text: err.Error(), Event: "error", Attrs: []slog.Attr{slog.Int("status", status)}})
}

func replaceJSONAttr(groups []string, a slog.Attr) slog.Attr {
	switch {
	case a.Value.Kind() == slog.KindDuration:
		return slog.Float64(a.Key, float64(a.Value.Duration())/1e9)
	case len(groups) > 0:
	case a.Key == slog.LevelKey:
		return slog.Attr{}
	case a.Key == slog.MessageKey:
		a.Key = "event"
	}
	return a
}
