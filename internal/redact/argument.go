package redact

import (
	"strings"
	"unicode"
)

// ShortenArgument returns the part of a command-line argument that is safe to
// quote in a message. That is all of a plain word. Of a quoted command line it is
// the first word, of NAME=VALUE the name, of a URL the scheme, and of
// user:password@host the user, followed by "…".
func ShortenArgument(argument string) string {
	argument = strings.TrimLeftFunc(argument, unicode.IsSpace)
	end := strings.IndexFunc(argument, func(r rune) bool { return unicode.IsSpace(r) || r == '=' })
	if index := strings.Index(argument, "://"); index >= 0 && (end < 0 || index < end) {
		return argument[:index] + "://…"
	}
	if user, rest, _ := strings.Cut(argument, ":"); strings.Contains(rest, "@") && (end < 0 || len(user) < end) {
		return user + ":…"
	}
	switch {
	case end < 0 || strings.TrimSpace(argument[end:]) == "":
		return argument
	case argument[end] == '=':
		return argument[:end] + "=…"
	}
	return argument[:end] + " …"
}
