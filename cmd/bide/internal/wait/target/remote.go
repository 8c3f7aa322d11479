package target

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strings"

	"github.com/bide/bide/cmd/bide/internal/wait/database"
	"github.com/bide/bide/cmd/bide/internal/wait/dsn"
	"github.com/bide/bide/probe"
)

func newRemoteTarget(d *dsn.DSN, options *Options) (Target, error) {
	var checker database.Checker
	var err error
	secrets := d.CollectSecrets()
	switch d.Protocol {
	case dsn.TCP:
		checker.Check = probe.TCP(d.URL.Host)
	case dsn.DNS:
		checker.Check, err = newDNSCheck(d)
	case dsn.HTTP:
		request := options.HTTP
		request.URL, request.TLS = d.URL.String(), options.TLS
		checker.Check, err = request.Check, request.Err()
		for _, values := range request.Header {
			secrets = append(secrets, values...)
		}
	case dsn.Postgres:
		checker, err = database.NewPostgresChecker(d, options.TLS)
	case dsn.MySQL:
		checker, err = database.NewMySQLChecker(d, options.TLS, &options.mysqlOptionCache)
	case dsn.Redis:
		checker, err = database.NewRedisChecker(d, options.TLS)
	}
	secrets = append(secrets, checker.Password)
	if err != nil {
		return Target{}, errors.New(redactMessage(err.Error(), secrets))
	}
	return Target{Name: d.FormatName(), Check: wrapErrors(checker.Check, secrets), IsHTTP: d.Protocol == dsn.HTTP}, nil
}

// newDNSCheck accepts dns://NAME, and RFC 4501's dns:///NAME and dns://SERVER/NAME.
func newDNSCheck(d *dsn.DSN) (probe.Check, error) {
	name, server := strings.Trim(d.URL.Path, "/"), d.Hosts[0]
	if name == "" && server.Port == "" {
		name, server.Name = server.Name, ""
	}
	if name == "" || !dsn.IsValidHost(name) || d.URL.User != nil || d.URL.RawQuery != "" {
		return nil, errors.New("expected dns://name, or dns://server/name to query one server")
	}
	if server.Name == "" {
		return probe.DNS(name, nil), nil
	}
	address := net.JoinHostPort(server.Name, cmp.Or(server.Port, "53"))
	return probe.DNS(name, &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}}), nil
}
