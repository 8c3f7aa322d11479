package cli

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/bide/bide/internal/redact"
)

// NewSignalValue returns a flag value for a signal, whose default is *p.
func NewSignalValue(p *os.Signal) pflag.Value {
	return NewValue(p, "SIGNAL", parseSignal, func(sig os.Signal) string { return FormatSignal(sig.(syscall.Signal)) })
}

// FormatSignal returns the name of sig without "SIG", or else its number.
func FormatSignal(sig syscall.Signal) string {
	if name := lookUpSignalName(sig); name != "" {
		return name
	}
	return strconv.Itoa(int(sig))
}

// parseSignal reads what GNU's tools do: a name in any case, with or without
// "SIG"; a number; or the status that a shell gives to death by that signal.
func parseSignal(text string) (os.Signal, error) {
	word := strings.ToUpper(strings.TrimSpace(text))
	name := strings.TrimPrefix(word, "SIG")
	if n, err := strconv.ParseUint(name, 10, 31); err == nil {
		switch {
		case name != word:
		case n >= 255: // ksh adds 256
			n &= 255
		default:
			n &= 127
		}
		name = lookUpSignalName(syscall.Signal(n))
	}
	if sig, ok := lookUpSignal(name); ok {
		return sig, nil
	}
	return nil, fmt.Errorf("unknown signal %q: expected a name such as TERM, INT, HUP or KILL, or its number", redact.ShortenArgument(text))
}
