package ui

import (
	"io"
	"os"
	"strconv"
	"strings"
)

// ShareStream tells p that a program writes to its stream too, and may leave a
// line unfinished. From then on p starts each message on a line of its own. It
// reports whether, for that, p must be shown the program's output by
// [Printer.RecordOutput]: a terminal or a regular file tells by itself.
func (p *Printer) ShareStream() (needsOutput bool) {
	p.isShared = true
	file, _ := p.w.(*os.File)
	info, err := file.Stat()
	if err != nil || p.quiet || info.Mode()&os.ModeCharDevice != 0 {
		return false
	}
	if info.Mode().IsRegular() {
		// The stream itself is open for writing only.
		p.readableFile, _ = os.Open("/dev/fd/" + strconv.Itoa(int(file.Fd())))
	}
	return p.readableFile == nil
}

// RecordOutput notes bytes that something else has written to p's stream.
func (p *Printer) RecordOutput(output []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(output) > 0 {
		p.isMidLine = output[len(output)-1] != '\n'
	}
}

// Write writes a program's output, unchanged, to p's stream.
func (p *Printer) Write(output []byte) (int, error) {
	p.RecordOutput(output)
	return p.w.Write(output)
}

// startLine moves to a new line, unless the stream is at the start of one.
func (p *Printer) startLine() {
	if !p.isShared || len(p.drawnWidths) > 0 {
		return
	}
	if info, err := p.readableFile.Stat(); err == nil && info.Size() > 0 {
		lastByte := []byte{'\n'}
		_, _ = p.readableFile.ReadAt(lastByte, info.Size()-1) // a failure leaves the line feed
		p.isMidLine = lastByte[0] != '\n'
	}
	text := ""
	if columns, _, ok := DetectTerminal(p.w).querySize(); ok {
		// A full row of spaces wraps only if it does not start in the first column.
		text = strings.Repeat(" ", columns) + "\r\x1b[K"
	} else if p.isMidLine {
		text = "\n"
	}
	if p.isMidLine = false; text != "" {
		_, _ = io.WriteString(p.w, text) // there is nowhere to report a failure
	}
}
