package database

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jackc/pgservicefile"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/bide/bide/cmd/bide/internal/wait/dsn"
	"github.com/bide/bide/cmd/bide/internal/wait/inputfile"
)

// libpqSettings maps libpq's keywords to values.
type libpqSettings map[string]string

// copiedKeywords are the parameters that need no translation. Applications add
// others, such as schema=public, which the server would reject.
var copiedKeywords = []string{
	"application_name", "channel_binding", "connect_timeout", "max_protocol_version", "min_protocol_version", "options", "passfile",
	"require_auth", "service", "servicefile", "sslcertmode", "sslnegotiation", "sslpassword", "sslsni", "target_session_attrs",
}

// jdbcServerTypes translates targetServerType. Its "prefer" values accept any server.
var jdbcServerTypes = map[string]string{"primary": "read-write", "master": "read-write", "secondary": "read-only", "slave": "read-only"}

func newPostgresConfig(d *dsn.DSN, tlsFlags *tls.Config) (_ *pgconn.Config, hasCredentials bool, err error) {
	settings := libpqSettings{"dbname": d.GetDatabase()}
	settings["user"], settings["password"] = d.GetCredentials()
	for _, keyword := range copiedKeywords {
		settings[keyword] = d.Parameters.GetValue(keyword)
	}
	settings["target_session_attrs"] = cmp.Or(settings["target_session_attrs"], jdbcServerTypes[strings.ToLower(d.Parameters.GetValue("targetServerType"))])
	if err := cmp.Or(settings.setHosts(d), settings.setTLS(d, tlsFlags), settings.mergeService()); err != nil {
		return nil, false, err
	}
	for _, keyword := range []string{"sslrootcert", "sslcert", "sslkey", "passfile"} {
		if err := settings.checkFileSize(keyword); err != nil {
			return nil, false, err
		}
	}
	config, err := pgconn.ParseConfig(settings.formatConnString())
	if parseErr, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		parseErr.ConnString = ""
		return nil, false, errors.New(strings.TrimPrefix(parseErr.Error(), "cannot parse ``: "))
	} else if err != nil {
		return nil, false, err
	}
	// A server rejects an empty user name before it says that it is starting.
	config.User = cmp.Or(config.User, anonymousUser)
	config.MaxProtocolMessageBodyLen = maxResponseSize
	maps.DeleteFunc(config.RuntimeParams, func(name, _ string) bool { return name != "options" && name != "application_name" })
	for _, fallback := range append([]*pgconn.FallbackConfig{{TLSConfig: config.TLSConfig}}, config.Fallbacks...) {
		if c := fallback.TLSConfig; c != nil {
			c.Certificates, c.ServerName = tlsFlags.Certificates, cmp.Or(tlsFlags.ServerName, c.ServerName)
			if settings["sslrootcert"] == "" {
				c.RootCAs = cmp.Or(tlsFlags.RootCAs, c.RootCAs)
			}
		}
	}
	if address := d.Parameters.GetValue("hostaddr"); address != "" {
		if config.LookupFunc, err = newHostaddrResolver(settings["host"], address); err != nil {
			return nil, false, err
		}
	}
	return config, settings.getValue("user") != "" || config.Password != "", nil
}

// getValue returns a setting or, failing that, its environment variable.
func (s libpqSettings) getValue(keyword string) string {
	return cmp.Or(s[keyword], os.Getenv("PG"+strings.ToUpper(keyword)))
}

func (s libpqSettings) setHosts(d *dsn.DSN) error {
	hosts := d.Hosts
	// SQLAlchemy repeats the parameter, with a port in each value.
	list := cmp.Or(strings.Join(d.Parameters["host"], ","), d.Parameters.GetValue("socket_dir"))
	if list == "" && hosts[0].Name == "" {
		list = d.Parameters.GetValue("hostaddr")
	}
	if socket := d.Parameters.GetValue("unix_sock", "socket"); socket != "" {
		list = strings.Replace(socket, "/.s.PGSQL.", ":", 1)
	}
	if list != "" {
		hosts = nil
		for address := range strings.SplitSeq(list, ",") {
			host, err := dsn.ParseHost(address)
			if _, ipErr := netip.ParseAddr(address); ipErr == nil || filepath.VolumeName(address) != "" {
				host, err = dsn.Host{Name: address}, nil
			}
			if err != nil {
				return err
			}
			host.Port = cmp.Or(host.Port, d.Hosts[0].Port)
			hosts = append(hosts, host)
		}
	}
	var names, ports []string
	for _, host := range hosts {
		names, ports = append(names, host.Name), append(ports, host.Port)
	}
	s["host"], s["port"] = strings.Join(names, ","), strings.Join(ports, ",")
	if strings.Trim(s["port"], ",") == "" {
		s["port"] = "" // so that PGPORT applies
	}
	s["port"] = cmp.Or(d.Parameters.GetValue("port"), s["port"])
	return nil
}

func (s libpqSettings) setTLS(d *dsn.DSN, flags *tls.Config) error {
	trueMode := tlsRequire
	if strings.HasPrefix(d.URL.Scheme, "jdbc:") && !strings.HasSuffix(d.Parameters.GetValue("sslfactory"), "NonValidatingFactory") {
		trueMode = tlsVerifyFull
	}
	mode, modeErr := parseTLSMode(d.Parameters.GetValue("sslmode", "ssl"), trueMode)
	files, filesErr := getTLSFiles(d.Parameters, flags, os.Getenv("PGSSLKEY"))
	switch accept := d.Parameters.GetValue("sslaccept"); {
	case accept == "strict" && mode != tlsDisable:
		mode = tlsVerifyFull
	case accept != "" || strings.EqualFold(d.Parameters.GetValue("sslmode"), "no-verify"):
		files.ca = "" // with one, libpq's require would verify
	}
	s["sslmode"], s["sslrootcert"], s["sslcert"], s["sslkey"] = string(mode), files.ca, files.cert, files.key
	return cmp.Or(modeErr, filesErr)
}

// mergeService adds the settings of the service, if one is named. pgconn would
// too, but does not say whether the user name came from there.
func (s libpqSettings) mergeService() error {
	name := s.getValue("service")
	if name == "" {
		return nil
	}
	home, _ := os.UserHomeDir()
	text, err := inputfile.ReadText(cmp.Or(s.getValue("servicefile"), filepath.Join(home, ".pg_service.conf")))
	if err != nil {
		return fmt.Errorf("servicefile: %w", err)
	}
	file, err := pgservicefile.ParseServicefile(bytes.NewReader(text))
	if err != nil {
		return errors.New("servicefile: expected [service] and keyword=value lines")
	}
	service, err := file.GetService(name)
	if err != nil {
		return fmt.Errorf("servicefile: there is no service %q", name)
	}
	for keyword, value := range service.Settings {
		s[keyword] = cmp.Or(s[keyword], value)
	}
	return nil
}

// checkFileSize guards pgconn, which reads files without a limit. A pipe can be
// read only once, and pgconn reports any other error itself.
func (s libpqSettings) checkFileSize(keyword string) error {
	path := s.getValue(keyword)
	if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeNamedPipe == 0 {
		if _, err := inputfile.ReadText(path); errors.Is(err, inputfile.ErrTooLarge) {
			return fmt.Errorf("%s: %w", keyword, err)
		}
	}
	return nil
}

var libpqEscapes = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

func (s libpqSettings) formatConnString() string {
	var text strings.Builder
	for _, keyword := range slices.Sorted(maps.Keys(s)) {
		if s[keyword] != "" {
			fmt.Fprintf(&text, "%s='%s' ", keyword, libpqEscapes.Replace(s[keyword]))
		}
	}
	return text.String()
}

// newHostaddrResolver implements libpq's hostaddr, which gives each host's IP address.
func newHostaddrResolver(hostList, addressList string) (pgconn.LookupFunc, error) {
	hosts, addresses := strings.Split(hostList, ","), strings.Split(addressList, ",")
	if len(hosts) != len(addresses) || slices.ContainsFunc(addresses, func(address string) bool { return net.ParseIP(address) == nil }) {
		return nil, errors.New("hostaddr must have one IP address for each host")
	}
	return func(_ context.Context, host string) ([]string, error) {
		return []string{addresses[max(slices.Index(hosts, host), 0)]}, nil
	}, nil
}
