package ui

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

// A Line is one line of the live region.
type Line struct {
	Style Style
	Mark  string // a short start, in the style's colour; "bide:" if empty
	Text  string
}

// IsLive reports whether p shows a live region. Where it does not, progress
// is for [Printer.Print].
func (p *Printer) IsLive() bool { return p.term.IsTerminal() && !p.quiet }

// SetLiveLines replaces the live region with lines, cut to fit the terminal. With none
// it erases the region, which must be done before anything else writes to the
// terminal. It does nothing unless [Printer.IsLive].
func (p *Printer) SetLiveLines(lines ...Line) {
	if !p.IsLive() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.live = lines
	p.redraw("")
}

// Animate keeps the live region showing what frame returns, which it calls ten
// times a second on another goroutine. Stop erases the region; after it has
// returned, frame is not called again.
func (p *Printer) Animate(frame func() []Line) (stop func()) {
	if !p.IsLive() {
		return func() {}
	}
	stopped, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		tick := time.NewTicker(100 * time.Millisecond)
		defer tick.Stop()
		for {
			p.SetLiveLines(frame()...)
			select {
			case <-tick.C:
			case <-stopped:
				p.SetLiveLines()
				return
			}
		}
	}()
	return sync.OnceFunc(func() {
		close(stopped)
		<-done
	})
}

// redraw erases the live region, writes text, and draws the region below that,
// all in one write. The cursor rests at the end of the region's last line, so
// that a line which another process prints there stays whole, and is not erased.
func (p *Printer) redraw(text string) {
	var b strings.Builder
	columns, rows := p.term.GetSize()
	if len(p.drawnWidths) > 0 {
		up := -1
		for _, w := range p.drawnWidths {
			up += 1 + max(w-1, 0)/columns // a terminal that has shrunk has wrapped it
		}
		b.WriteByte('\r')
		if up > 0 {
			fmt.Fprintf(&b, "\x1b[%dA", up)
		}
		b.WriteString("\x1b[J")
		p.drawnWidths = p.drawnWidths[:0]
	}
	b.WriteString(text)
	if len(p.live) > 0 && p.term.isInForeground() {
		for i, line := range fitRows(p.live, rows-1) {
			if i > 0 {
				b.WriteByte('\n')
			}
			mark := TruncateText(SanitizeText(cmp.Or(line.Mark, p.prefix)), columns-2)
			rest := TruncateText(" "+SanitizeText(line.Text), columns-1-GetWidth(mark))
			b.WriteString(p.term.ApplyStyle(line.Style, mark) + rest)
			p.drawnWidths = append(p.drawnWidths, GetWidth(mark+rest))
		}
	}
	if b.Len() > 0 {
		_, _ = io.WriteString(p.w, b.String()) // there is nowhere to report a failure
	}
}

// fitRows keeps the region on the screen: what scrolls off cannot be erased.
func fitRows(lines []Line, rows int) []Line {
	if rows = max(rows, 1); len(lines) <= rows {
		return lines
	}
	more := Line{Style: StyleDim, Mark: "…", Text: fmt.Sprintf("and %d more", len(lines)-rows+1)}
	return append(lines[:rows-1:rows-1], more)
}
