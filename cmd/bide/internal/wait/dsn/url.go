package dsn

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bide/bide/internal/lazyregexp"
	"github.com/bide/bide/internal/redact"
)

// splitURLs splits the lists of Celery, NATS and Kafka, in which every host
// repeats the scheme. It does not split where the separator may be in a password.
func splitURLs(text, scheme string, protocol Protocol) []string {
	if protocol != TCP && protocol != Redis || strings.Count(text, "://") == 1 {
		return []string{text}
	}
	separator := regexp.MustCompile(`(?i)[;,] *` + regexp.QuoteMeta(scheme) + "://")
	urls := separator.Split(text, -1)
	for i := 1; i < len(urls); i++ {
		if strings.Contains(urls[i], "@") != strings.Contains(urls[0], "@") {
			return []string{text}
		}
		urls[i] = scheme + "://" + urls[i]
	}
	return urls
}

// parseURL differs from url.Parse as drivers do: it allows several hosts, and
// any character in the userinfo whose meaning is unambiguous.
func parseURL(text string) (*DSN, error) {
	scheme, rest, _ := cutScheme(text)
	info, isKnown := lookUpScheme(scheme)
	switch {
	case strings.Contains(scheme, "+srv"):
		return nil, errors.New("+srv is not supported: list the hosts of the SRV record, as in mongodb://a,b")
	case !isKnown:
		return nil, fmt.Errorf("unknown scheme %.30q: expected tcp, unix, http, https, postgres, mysql, redis, amqp, mongodb, kafka, file, dns or an alias", scheme)
	case strings.HasSuffix(scheme, "sqlserver") && !strings.Contains(cutBefore(rest, ";"), "@") && isHostList(cutBefore(rest, ";")):
		rest = cutBefore(rest, ";") // its properties follow the host
	}
	d := &DSN{URL: url.URL{Scheme: scheme}, Protocol: info.protocol}
	var err error
	if d.URL.User, rest, err = cutUserinfo(rest, d.Protocol); err != nil {
		return nil, err
	}
	authority := cutBefore(rest, "/?#")
	hosts, err := parseHosts(authority)
	if err != nil {
		return nil, err
	}
	d.setHosts(hosts...)
	switch tail := rest[len(authority):]; d.Protocol {
	case TCP:
		err = d.applyDefaultPort(info.defaultPort, tail)
	case HTTP, DNS:
		err = d.parseStandardTail(tail)
	default:
		err = d.parseDatabaseTail(tail)
	}
	return d, err
}

func cutBefore(text, delimiters string) string {
	if i := strings.IndexAny(text, delimiters); i >= 0 {
		return text[:i]
	}
	return text
}

var queryPattern = lazyregexp.New(`[?&;].*=`)

// cutUserinfo returns the credentials at the start of address, and the rest of it.
func cutUserinfo(address string, protocol Protocol) (*url.Userinfo, string, error) {
	authority := cutBefore(address, "/?#")
	end := strings.LastIndex(authority, "@")
	if strings.Contains(authority, ":") && mayEndPassword(authority, address[len(authority):], protocol) {
		// libpq and SQLAlchemy accept such a password. Accept it too where no
		// other reading is valid.
		end = strings.Index(address, "@")
		if protocol == HTTP || strings.Count(address, "@") > 1 || isHostList(authority) || queryPattern().MatchString(address[:end]) {
			return nil, "", errors.New("an @ follows the host: percent-encode it as %40, or any / ? # in the password")
		}
	}
	if end < 0 {
		return nil, address, nil
	}
	rawUser, rawPassword, hasPassword := strings.Cut(address[:end], ":")
	user, userErr := decodePercent(rawUser)
	password, passwordErr := decodePercent(rawPassword)
	userinfo := url.User(user)
	if hasPassword {
		userinfo = url.UserPassword(user, password)
	}
	return userinfo, address[end+1:], cmp.Or(userErr, passwordErr)
}

// mayEndPassword reports whether an @ in tail may end a password that contains
// one of / ? #. The apparent host and path are then part of that password, and
// must be neither shown nor resolved.
func mayEndPassword(authority, tail string, protocol Protocol) bool {
	if strings.Contains(authority, "@") {
		return strings.Contains(tail, "@")
	}
	path, query, _ := strings.Cut(tail, "?")
	if protocol == HTTP {
		path = strings.ReplaceAll(path, "/@", "/") // as in /@scope/package
	}
	before, _, isInQuery := strings.Cut(query, "@")
	return strings.Contains(path, "@") || isInQuery && (path == "" || !strings.Contains(before, "=") || !isHostList(authority))
}

var escapePattern = lazyregexp.New(`%[[:xdigit:]]{2}`)

// decodePercent treats % as a literal if text contains no valid escape.
func decodePercent(text string) (string, error) {
	if !escapePattern().MatchString(text) {
		return text, nil
	}
	decoded, err := url.PathUnescape(text)
	if err != nil || strings.Contains(decoded, "\x00") {
		return "", errors.New("it contains an invalid escape: percent-encode a literal % as %25")
	}
	return decoded, nil
}

func parseHosts(list string) (hosts []Host, err error) {
	for address := range strings.SplitSeq(list, ",") {
		if address, err = decodePercent(address); err != nil {
			return nil, err
		}
		host, err := ParseHost(address)
		if err != nil {
			return nil, err
		}
		if redact.MayContainPassword(host.Name) {
			return nil, errMisplacedPassword
		}
		hosts = append(hosts, host)
	}
	return hosts, nil
}

func isHostList(list string) bool {
	_, err := parseHosts(list)
	return err == nil
}

func (d *DSN) applyDefaultPort(defaultPort, tail string) error {
	for i, host := range d.Hosts {
		if d.Hosts[i].Port = cmp.Or(host.Port, defaultPort); host.IsSocket() || host == (Host{}) && len(d.Hosts) > 1 {
			return errInvalidHost
		}
		if defaultPort == "" && (host.Port == "" || d.URL.User != nil || strings.Trim(tail, "/") != "") {
			return errors.New("expected a host and a port, and nothing else")
		}
	}
	return nil
}

func (d *DSN) parseStandardTail(tail string) error {
	if len(d.Hosts) > 1 || slices.ContainsFunc(d.Hosts, Host.IsSocket) {
		return errInvalidHost
	}
	u, err := url.Parse("x://host" + tail)
	if err != nil {
		return errors.New("the path is invalid: percent-encode a literal % as %25")
	}
	d.URL.Path, d.URL.RawPath, d.URL.Fragment = u.Path, u.RawPath, u.Fragment
	d.URL.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20") // a space would split the request line
	return nil
}

func (d *DSN) parseDatabaseTail(tail string) (err error) {
	if strings.Contains(tail, "#") { // a parameter after it would be dropped silently
		return errors.New("it contains a # after the host: percent-encode it as %23")
	}
	rawPath, query, _ := strings.Cut(tail, "?")
	if d.URL.Path, err = decodePercent(rawPath); err != nil {
		return err
	}
	// django-environ writes a socket as postgres://user@//directory/database.
	if socket, isSocket := strings.CutPrefix(d.URL.Path, "//"); isSocket && d.URL.Host == "" && d.Protocol != Redis {
		if redact.MayContainPassword(socket) {
			return errMisplacedPassword
		}
		d.setHosts(Host{Name: path.Dir("/" + socket)})
		d.URL.Path = "/" + path.Base(socket)
	}
	if d.URL.Scheme == "ecto" && d.Hosts[0].Port == "3306" { // Ecto uses one scheme for every adapter
		d.Protocol = MySQL
	}
	if strings.HasPrefix(d.URL.Scheme, "r2dbcs:") {
		query = "ssl=true&" + query
	}
	if err := d.parseQuery(query); err != nil || d.Protocol != MySQL {
		return err
	}
	return d.applyHostParameters()
}

// applyHostParameters lets host and port replace those of the URL, as Rails and
// Connector/J do.
func (d *DSN) applyHostParameters() error {
	name, port := d.Parameters.GetValue("host"), d.Parameters.GetValue("port")
	if _, err := netip.ParseAddr(name); err == nil {
		name = Host{Name: name}.String() // with brackets for IPv6
	}
	override, err := ParseHost(name)
	if port != "" {
		override.Port, err = port, cmp.Or(err, ValidatePort(port))
	}
	for i, host := range d.Hosts {
		d.Hosts[i] = Host{cmp.Or(override.Name, host.Name), cmp.Or(override.Port, host.Port)}
	}
	return err
}

func (d *DSN) parseQuery(query string) error {
	d.URL.RawQuery, d.Parameters = query, Parameters{}
	if !slices.Contains([]string{"postgres", "postgresql", "mysql2", "trilogy"}, d.URL.Scheme) { // libpq and Rails read + literally
		query = strings.ReplaceAll(query, "+", " ")
	}
	followsPassword := false
	for parameter := range strings.SplitSeq(query, "&") {
		rawName, rawValue, hasValue := strings.Cut(parameter, "=")
		if followsPassword && !hasValue && parameter != "" {
			return errors.New("a parameter after the password has no value: percent-encode any & in the password as %26")
		}
		name, nameErr := decodePercent(rawName)
		value, valueErr := decodePercent(rawValue)
		if err := cmp.Or(nameErr, valueErr, d.Parameters.addValue(name, value)); err != nil {
			return err
		}
		followsPassword = isPasswordName(name)
	}
	return nil
}
