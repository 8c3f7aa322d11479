// Package target converts the arguments of "bide wait" into checks.
//
// Any part of a malformed target may be a password, so no error here quotes one.
package target

import (
	"crypto/tls"
	"errors"
	"strings"
	"unicode"

	"github.com/bide/bide/cmd/bide/internal/wait/database"
	"github.com/bide/bide/cmd/bide/internal/wait/dsn"
	"github.com/bide/bide/probe"
)

// A Target is something to wait for.
type Target struct {
	Name   string      // without credentials or a query
	Check  probe.Check // its errors are of type *ProbeError
	IsHTTP bool
}

// Options apply to all targets of a kind.
type Options struct {
	HTTP probe.HTTP  // except for its URL and TLS
	TLS  *tls.Config // not nil

	mysqlOptionCache database.MySQLOptionCache
}

const maxLength = 64 << 10

// Parse returns the targets that text names: one, or one for each host in a list.
func Parse(text string, options *Options) ([]Target, error) {
	text = trimQuotes(strings.TrimSpace(text))
	switch {
	case text == "":
		return nil, errors.New("it is empty")
	case len(text) > maxLength:
		return nil, errors.New("it is longer than 64 KiB")
	case strings.ContainsFunc(text, unicode.IsControl):
		return nil, errors.New("it contains a line break or another control character")
	}
	if scheme, path, isLocal := cutLocalScheme(text); isLocal {
		if scheme == "file" || !redisSocketPattern().MatchString(path) {
			t, err := newLocalTarget(scheme, path)
			return []Target{t}, err
		}
		text = "unix://" + path
	}
	parsed, err := dsn.Parse(text)
	if err != nil {
		return nil, err
	}
	targets := make([]Target, len(parsed))
	for i, d := range parsed {
		if targets[i], err = newRemoteTarget(d, options); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

// trimQuotes removes the quotes that "docker run --env-file" leaves in a value.
func trimQuotes(text string) string {
	if last := len(text) - 1; last > 0 && text[0] == text[last] && (text[0] == '"' || text[0] == '\'') {
		return text[1:last]
	}
	return text
}
