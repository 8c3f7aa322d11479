package dsn

import (
	"cmp"
	"errors"
	"net/url"
	"strings"

	"github.com/bide/bide/internal/lazyregexp"
	"github.com/bide/bide/internal/redact"
)

var (
	// keywordPattern matches the first pair of a libpq keyword/value string.
	keywordPattern   = lazyregexp.New(`^(\w+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|((?:[^\s'\\]|\\.)(?:[^\s\\]|\\.)*|$))\s*`)
	backslashPattern = lazyregexp.New(`\\(.)`)
)

func parseKeywords(text string) (*DSN, error) {
	errSyntax := errors.New("expected PostgreSQL's keyword=value pairs, separated by spaces, with ' around a value that contains a space")
	d := &DSN{URL: url.URL{Scheme: "postgres"}, Protocol: Postgres, Hosts: []Host{{}}, Parameters: Parameters{}}
	for text != "" {
		match := keywordPattern().FindStringSubmatch(text)
		if match == nil {
			return nil, errSyntax
		}
		// ADO.NET and ODBC separate pairs with semicolons, and name no protocol.
		if strings.Contains(match[3], ";") && !isPasswordName(match[1]) ||
			d.Parameters.addValue(match[1], backslashPattern().ReplaceAllString(match[2]+match[3], "$1")) != nil {
			return nil, errSyntax
		}
		text = text[len(match[0]):]
	}
	if d.Parameters.GetValue("host", "hostaddr", "port", "dbname", "service") == "" {
		return nil, errors.New("a keyword=value string requires one of host, hostaddr, port, dbname and service")
	}
	d.URL.Host = Host{d.Parameters.GetValue("host", "hostaddr"), d.Parameters.GetValue("port")}.String()
	if name := d.GetDatabase(); name != "" {
		d.URL.Path = "/" + name
	}
	return d, nil
}

var (
	// mysqlDSNPattern matches [user[:password]@][network[(address)]]/database[?parameters].
	mysqlDSNPattern     = lazyregexp.New(`^(?:([^:]*)(?::(.*))?@)?(?:(?:tcp[46]?|unix)(?:\(([^()@]*)\))?)?/([^/?@]*)(?:\?([^@]*))?$`)
	mysqlAddressPattern = lazyregexp.New(`(?:^|@)(?:tcp[46]?|unix)\(`)
)

// parseMySQLDSN parses the format of github.com/go-sql-driver/mysql. That
// driver's own parser rejects parameters that only the application can resolve.
func parseMySQLDSN(text string) (*DSN, error) {
	match := mysqlDSNPattern().FindStringSubmatch(text)
	if match == nil {
		return nil, errors.New("expected a MySQL DSN, as in user:password@tcp(host:port)/database")
	}
	if redact.MayContainPassword(match[3]) {
		return nil, errMisplacedPassword
	}
	host, hostErr := ParseHost(match[3])
	database, databaseErr := decodePercent(match[4])
	d := &DSN{URL: url.URL{Scheme: "mysql", User: url.UserPassword(match[1], match[2]), Path: "/" + database}, Protocol: MySQL}
	d.setHosts(host)
	return d, cmp.Or(hostErr, databaseErr, d.parseQuery(match[5]))
}

// parseMigrateDSN parses what follows mysql:// for golang-migrate: the Go
// driver's format, with percent-encoded credentials.
func parseMigrateDSN(text string) (*DSN, error) {
	d, err := parseMySQLDSN(text)
	if err != nil {
		return nil, err
	}
	rawPassword, _ := d.URL.User.Password()
	user, userErr := decodePercent(d.URL.User.Username())
	password, passwordErr := decodePercent(rawPassword)
	d.URL.User = url.UserPassword(user, password)
	return d, cmp.Or(userErr, passwordErr)
}
