package target

import (
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/bide/bide/internal/lazyregexp"
	"github.com/bide/bide/internal/redact"
	"github.com/bide/bide/probe"
)

// maxSocketPathLength is what fits in Linux's sockaddr_un, the largest.
const maxSocketPathLength = 107

var (
	// redisSocketPattern matches a unix:// URL as Redis clients write it, with
	// credentials or a database number.
	redisSocketPattern = lazyregexp.New(`(?i)^([^/@]*|[^/:]*:.*)@/|[?&](db|password|user|username)=`)

	parametersPattern = lazyregexp.New(`\?.*=.*`)
)

// cutLocalScheme finds no scheme in "file:80", which is a host and a port.
func cutLocalScheme(text string) (scheme, rest string, found bool) {
	scheme, rest, _ = strings.Cut(text, ":")
	scheme = strings.ToLower(scheme)
	return scheme, strings.TrimPrefix(rest, "//"), (scheme == "file" || scheme == "unix") && strings.HasPrefix(rest, "/")
}

// newLocalTarget treats ? and # as part of the path, and % too unless it begins
// an escape. The exception is a socket's parameters, which it ignores.
func newLocalTarget(scheme, rest string) (Target, error) {
	name := parametersPattern().ReplaceAllString(rest, "")
	mayShowPassword := redact.MayContainPassword(name) || strings.Contains(name, ":") && strings.Contains(rest, "@")
	if scheme == "unix" {
		rest = name
	}
	if mayShowPassword {
		name = redact.Mask
	}
	path, err := url.PathUnescape(rest)
	if err != nil {
		path = rest
	}
	if strings.HasPrefix(path, "localhost/") {
		path = strings.TrimPrefix(path, "localhost")
	}
	if drivePath := strings.TrimPrefix(path, "/"); filepath.VolumeName(drivePath) != "" {
		path = drivePath
	}
	check := probe.Unix(path)
	switch {
	case path == "" || strings.Contains(path, "\x00"):
		return Target{}, fmt.Errorf("expected a path, as in %s:///run/app", scheme)
	case scheme == "file":
		check = probe.File(path)
	case len(path) > maxSocketPathLength:
		return Target{}, fmt.Errorf("the path of a socket cannot be longer than %d bytes", maxSocketPathLength)
	}
	return Target{Name: scheme + "://" + name, Check: wrapErrors(check, nil)}, nil
}
