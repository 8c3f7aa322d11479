package wait

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bide/bide/backoff"
	"github.com/bide/bide/cmd/bide/internal/ui"
)

const spinner = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"

// renderFrame returns a heading and a line for each pending target. The others
// have a permanent line above it.
func (s *statusReporter) renderFrame() []ui.Line {
	s.mu.Lock()
	defer s.mu.Unlock()
	pending := slices.DeleteFunc(slices.Clone(s.statuses), func(status *targetStatus) bool { return status.isDone })
	elapsed := time.Since(s.start)
	lines := []ui.Line{{Style: ui.StyleWarning, Text: s.formatHeading(len(pending), elapsed)}}

	columns, rows := s.terminal.GetSize()
	shown := pending[:min(len(pending), rows)]
	nameWidth, reasonWidth := 0, 0
	for _, status := range shown {
		nameWidth, reasonWidth = max(nameWidth, ui.GetWidth(status.name)), max(reasonWidth, ui.GetWidth(status.reason))
	}
	// Where both do not fit, the name is truncated, to no less than half of the width.
	availableWidth := columns - len("x   ") - 1
	nameWidth = min(nameWidth, max(availableWidth-reasonWidth, availableWidth/2))
	frames := []rune(spinner)
	mark := string(frames[int(elapsed/(100*time.Millisecond))%len(frames)])
	for _, status := range shown {
		name := truncateName(status.name, nameWidth)
		lines = append(lines, ui.Line{Style: ui.StyleWarning, Mark: mark, Text: name + strings.Repeat(" ", max(nameWidth-ui.GetWidth(name), 0)+2) + status.reason})
	}
	// The printer only counts what is off the screen.
	return append(lines, make([]ui.Line, len(pending)-len(shown))...)
}

// truncateName removes the scheme first, which is the least informative part.
func truncateName(name string, columns int) string {
	if _, rest, ok := strings.Cut(name, "://"); ok && ui.GetWidth(name) > columns {
		name = rest
	}
	return ui.TruncateText(name, columns)
}

func (s *statusReporter) formatHeading(pendingCount int, elapsed time.Duration) string {
	text := "waiting"
	switch {
	case s.any && len(s.statuses) > 1:
		text += fmt.Sprintf(" for any of %d", len(s.statuses))
	case len(s.statuses) > 1:
		text += fmt.Sprintf(" for %d of %d", pendingCount, len(s.statuses))
	}
	if s.totalTimeout == 0 {
		return text + ", " + backoff.FormatDuration(elapsed.Truncate(time.Second)) + " so far"
	}
	return text + ", " + ui.FormatCountdown(s.totalTimeout-elapsed) + " left"
}
