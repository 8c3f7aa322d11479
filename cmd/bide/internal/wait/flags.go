package wait

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/cmd/bide/internal/cli"
	"github.com/bide/bide/cmd/bide/internal/wait/dsn"
	"github.com/bide/bide/cmd/bide/internal/wait/inputfile"
	"github.com/bide/bide/cmd/bide/internal/wait/target"
	"github.com/bide/bide/probe"
)

type flags struct {
	set *pflag.FlagSet

	targetVariables, commands []string

	totalTimeout, attemptTimeout time.Duration
	schedule                     backoff.Schedule
	stableCount                  int
	any, gone                    bool

	http    probe.HTTP
	headers []string

	caFile, certFile, keyFile, serverName string
	insecure                              bool
}

func addFlags(set *pflag.FlagSet) *flags {
	f := &flags{set: set, totalTimeout: time.Minute, attemptTimeout: 5 * time.Second, schedule: probe.Schedule(), stableCount: 1}
	set.SortFlags = false
	set.StringArrayVar(&f.targetVariables, "target-env", nil, "read a target from the environment variable `NAME`; may be repeated")
	set.StringArrayVar(&f.commands, "cmd", nil, "a target that is ready when the shell `COMMAND` exits with 0; may be repeated")
	set.VarP(cli.NewDurationValue(&f.totalTimeout), "timeout", "t", "give up after this long, or never with 0")
	set.Var(cli.NewDurationValue(&f.totalTimeout), "total-timeout", "the same as --timeout")
	set.Var(cli.NewDurationValue(&f.attemptTimeout), "attempt-timeout", "end each probe after this long, or never with 0")
	set.VarP(cli.NewScheduleValue(&f.schedule), "backoff", "b", "the pauses between probes")
	set.Var(cli.NewValue(&f.stableCount, "N", parseStableCount, strconv.Itoa), "stable", "require N consecutive successes of each target")
	set.BoolVar(&f.any, "any", false, "one target is enough")
	set.BoolVar(&f.gone, "gone", false, "wait until targets are refused, absent or not in DNS")

	set.Var(cli.NewValue(&f.http.Status, "CODES", f.addStatuses, formatNoDefault), "status",
		"HTTP: the statuses that mean ready, such as 200,300-302,4xx (default 2xx)")
	set.Var(cli.NewValue(&f.http.Body, "REGEX", parseBody, formatNoDefault), "body", "HTTP: a pattern that the body must match")
	set.Var(cli.NewValue(&f.http.Fields, "PATH=VALUE", f.addField, formatNoDefault), "field",
		"HTTP: a required value in a JSON body, such as checks.db.status=UP; may be repeated")
	set.StringArrayVarP(&f.headers, "header", "H", nil, "HTTP: send `'NAME: VALUE'`, or with @FILE each line of FILE; may be repeated")
	set.BoolVar(&f.http.NoRedirects, "no-redirects", false, "HTTP: do not follow redirects")
	set.StringVar(&f.http.Socket, "unix-socket", "", "HTTP: connect to the socket at `PATH`")

	set.StringVar(&f.caFile, "ca-file", "", "TLS: also trust the certificates in this PEM `FILE`")
	set.StringVar(&f.certFile, "cert", "", "TLS: present the client certificate in this PEM `FILE`")
	set.StringVar(&f.keyFile, "key", "", "TLS: the PEM `FILE` of its private key, if not the same file")
	set.StringVar(&f.serverName, "server-name", "", "TLS: send and verify `NAME` instead of the target's host")
	set.BoolVar(&f.insecure, "insecure", false, "TLS: accept any certificate")
	return f
}

func formatNoDefault[T any](T) string { return "" }

func parseStableCount(text string) (int, error) {
	count, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || count < 1 {
		return 0, errors.New("expected a number of successes, 1 or more")
	}
	return count, nil
}

// buildPolicy spells out "no timeout", since zero means the default to package probe.
func (f *flags) buildPolicy() bide.Policy {
	p := bide.Policy{Backoff: f.schedule, TotalTimeout: f.totalTimeout, Timeout: cmp.Or(f.attemptTimeout, math.MaxInt64)}
	if !p.Backoff.Limited() {
		p.Backoff = p.Backoff.MaxAttempts(backoff.Unlimited)
	}
	return p
}

func (f *flags) buildOptions(stdin io.Reader) (options target.Options, err error) {
	switch attempts := f.schedule.Attempts(); {
	case attempts == 0:
		return options, errors.New("--backoff allows no probe")
	case attempts < f.stableCount:
		return options, fmt.Errorf("--backoff allows %d probes, but --stable requires %d", attempts, f.stableCount)
	case f.gone && len(f.commands) > 0:
		return options, errors.New("--gone does not apply to --cmd: negate the command instead, as in --cmd '! pgrep app'")
	}
	options.HTTP = f.http
	if options.HTTP.Header, err = parseHeaders(f.headers, stdin); err != nil {
		return options, fmt.Errorf("--header: %w", err)
	}
	options.TLS, err = f.buildTLSConfig()
	return options, err
}

func (f *flags) buildTLSConfig() (_ *tls.Config, err error) {
	config := &tls.Config{InsecureSkipVerify: f.insecure, ServerName: strings.TrimSpace(f.serverName)}
	if f.set.Changed("server-name") && !dsn.IsValidHost(config.ServerName) {
		return nil, errors.New("--server-name: expected a host name, without a scheme or port")
	}
	if f.set.Changed("ca-file") {
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			config.RootCAs = x509.NewCertPool() // a minimal container has none
		}
		if err := inputfile.AppendCertificates(config.RootCAs, f.caFile); err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
	}
	if f.set.Changed("cert") {
		if config.Certificates, err = inputfile.LoadKeyPair(f.certFile, f.keyFile); err != nil {
			return nil, fmt.Errorf("--cert and --key: %w", err)
		}
	} else if f.set.Changed("key") {
		return nil, errors.New("--key requires --cert")
	}
	return config, nil
}
