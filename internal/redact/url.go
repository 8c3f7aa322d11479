package redact

import (
	"maps"
	"net/url"
	"strings"

	"github.com/bide/bide/internal/lazyregexp"
)

const passwordAssignment = `(password|pwd)\s*=`

var (
	misplacedPasswordPattern = lazyregexp.New(`(?is)` + strings.Join([]string{
		`[/?@].*@`,                      // an unescaped delimiter in the password
		`^[^:?@]*` + passwordAssignment, // in the username
		`^[^?@]*(@[^?]*)?` + passwordAssignment + `[^@]*$`, // in the host or path
		`\?.*=[^&]*` + passwordAssignment,                  // in another parameter's value
	}, "|"))
	passwordPattern = lazyregexp.New(`(?is):[^\\/].*@|` + passwordAssignment)
)

// HasMisplacedPassword reports whether a parser could read a password in
// address, or part of one, as a component that messages show: the username,
// host, path or another parameter. address is what follows "scheme://". Refuse
// such an address without quoting it.
func HasMisplacedPassword(address string) bool {
	return misplacedPasswordPattern().MatchString(address)
}

// MayContainPassword reports whether text, which was expected to be a file
// path or a name, has the form "user:password@" or "password=".
func MayContainPassword(text string) bool { return passwordPattern().MatchString(text) }

// RemovePasswords returns a copy of u without its userinfo, fragment and
// password parameters. Parameters without a value are removed too, because they
// may be the rest of a password that contains "&". A driver's parse error for
// the copy is safe to show, unless [HasMisplacedPassword] was true.
func RemovePasswords(u *url.URL) *url.URL {
	query := u.Query()
	maps.DeleteFunc(query, func(name string, values []string) bool {
		return MayContainPassword(name+"=") || values[0] == ""
	})
	public := *u
	public.User, public.RawQuery, public.Fragment, public.RawFragment = nil, query.Encode(), "", ""
	return &public
}

// FormatURL returns u's scheme, host and path, for messages. It omits a path
// that may be the rest of a password, or a query that lacks its "?".
func FormatURL(u *url.URL) string {
	origin := u.Scheme + "://" + u.Host
	if strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") || strings.Contains(u.Path, "=") {
		return origin
	}
	return origin + u.EscapedPath()
}
