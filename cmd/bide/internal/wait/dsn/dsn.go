// Package dsn parses connection strings: URLs, JDBC URLs, libpq's
// keyword/value strings, the Go MySQL driver's DSNs and host:port lists.
//
// Any part of a malformed string may be a password, so no error quotes one.
package dsn

import (
	"errors"
	"net/url"
	"strings"

	"github.com/bide/bide/internal/lazyregexp"
	"github.com/bide/bide/internal/redact"
)

// A DSN is one parsed connection string.
type DSN struct {
	// URL contains the scheme, in lower case, the credentials and the path. Its
	// Host lists all hosts, and its Scheme is empty for a plain host:port.
	URL        url.URL
	Protocol   Protocol
	Hosts      []Host     // at least one; several only for PostgreSQL
	Parameters Parameters // only for PostgreSQL, MySQL and Redis
}

// A Host is a name, an IP address or the path of a socket, with a port. Either may be empty.
type Host struct{ Name, Port string }

// IsSocket reports whether h is a file system path.
func (h Host) IsSocket() bool { return strings.HasPrefix(h.Name, "/") }

// String returns h in the form host:port, without the colon if Port is empty.
func (h Host) String() string {
	name := h.Name
	if strings.Contains(name, ":") && !h.IsSocket() {
		name = "[" + name + "]"
	}
	return strings.TrimSuffix(name+":"+h.Port, ":")
}

// Parameters maps normalized names to values. Drivers spell one name as
// sslmode, sslMode, ssl-mode or ssl_mode, so case and separators are ignored.
type Parameters map[string][]string

var nameSeparators = strings.NewReplacer("-", "", "_", "", ".", "")

func normalizeName(name string) string { return nameSeparators.Replace(strings.ToLower(name)) }

// GetValue returns the last value of the first of names that has one, or "".
func (p Parameters) GetValue(names ...string) string {
	for _, name := range names {
		if values := p[normalizeName(name)]; len(values) > 0 && values[len(values)-1] != "" {
			return values[len(values)-1]
		}
	}
	return ""
}

var (
	errMisplacedPassword = errors.New("a password is inside another component: write ? before the first parameter, and & between parameters")
	parameterNamePattern = lazyregexp.New(`^[\w.\[\]-]*$`)
)

func isPasswordName(name string) bool { return redact.MayContainPassword(name + "=") }

func (p Parameters) addValue(name, value string) error {
	if isPasswordName(name) && !parameterNamePattern().MatchString(name) || !isPasswordName(name) && redact.MayContainPassword(value) {
		return errMisplacedPassword
	}
	name = normalizeName(name)
	p[name] = append(p[name], value)
	return nil
}

// GetCredentials returns the user and password from the parameters or, failing
// that, from the userinfo.
func (d *DSN) GetCredentials() (user, password string) {
	user = d.URL.User.Username()
	password, _ = d.URL.User.Password()
	if value := d.Parameters.GetValue("user", "username"); value != "" {
		user = value
	}
	if value := d.Parameters.GetValue("password", "passwd", "pwd"); value != "" {
		password = value
	}
	return user, password
}

// GetDatabase returns the database name from the parameters or the path.
func (d *DSN) GetDatabase() string {
	if name := d.Parameters.GetValue("dbname", "database"); name != "" {
		return name
	}
	return strings.Trim(d.URL.Path, "/")
}

// CollectSecrets returns the strings that no message about d may contain.
func (d *DSN) CollectSecrets() redact.Secrets {
	secrets := redact.CollectSecrets(&d.URL)
	if _, hasPassword := d.URL.User.Password(); !hasPassword && d.Protocol != Postgres && d.Protocol != MySQL {
		secrets = append(secrets, d.URL.User.Username())
	}
	for name, values := range d.Parameters {
		if isPasswordName(name) || name == "passwd" {
			secrets = append(secrets, values...)
		}
	}
	return secrets
}

// FormatName returns d without its credentials and parameters, for messages.
func (d *DSN) FormatName() string {
	return strings.TrimPrefix(redact.FormatURL(&d.URL), "://")
}

func (d *DSN) setHosts(hosts ...Host) {
	names := make([]string, len(hosts))
	for i, host := range hosts {
		names[i] = host.String()
	}
	d.Hosts, d.URL.Host = hosts, strings.Join(names, ",")
}

// Parse returns a DSN for each host that text lists. The hosts of a PostgreSQL
// string stay in one DSN, because its client chooses among them.
func Parse(text string) ([]*DSN, error) {
	var parsed []*DSN
	parts, parse := selectParser(text)
	for _, part := range parts {
		d, err := parse(part)
		if err != nil {
			return nil, err
		}
		if d.Parameters != nil && (redact.MayContainPassword(d.URL.User.Username()) || redact.MayContainPassword(d.URL.Path)) {
			return nil, errMisplacedPassword
		}
		if d.Protocol == Postgres {
			parsed = append(parsed, d)
			continue
		}
		for _, host := range d.Hosts {
			single := *d
			single.setHosts(host)
			parsed = append(parsed, &single)
		}
	}
	return parsed, nil
}

func selectParser(text string) (parts []string, parse func(string) (*DSN, error)) {
	scheme, rest, isURL := cutScheme(text)
	info, isKnown := lookUpScheme(scheme)
	switch {
	case isURL && info.protocol == MySQL && mysqlAddressPattern().MatchString(rest):
		return []string{rest}, parseMigrateDSN
	case info.protocol == MySQL && strings.HasPrefix(scheme, "jdbc:") && strings.ContainsAny(rest, "(["):
		return splitJDBCHosts(text, scheme, rest), parseURL
	case isURL && (isKnown || !mysqlAddressPattern().MatchString(text)):
		return splitURLs(text, scheme, info.protocol), parseURL
	case keywordPattern().MatchString(text):
		return []string{text}, parseKeywords
	case mysqlDSNPattern().MatchString(text) && strings.ContainsAny(text, "@("):
		return []string{text}, parseMySQLDSN
	}
	return []string{text}, parseAddresses
}
