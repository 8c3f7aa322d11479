package database

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/bide/bide/cmd/bide/internal/wait/dsn"
	"github.com/bide/bide/probe"
)

// poolerErrorCode is the SQLSTATE that PgBouncer gives to all its own errors.
const poolerErrorCode = "08P01"

var errAnonymousPooler = errors.New("a connection pooler rejected the anonymous login without asking PostgreSQL: " +
	"give a user and password, or use host:port to wait for the pooler alone")

// NewPostgresChecker checks PostgreSQL, with libpq's environment variables and
// files. tlsFlags comes from the command line.
func NewPostgresChecker(d *dsn.DSN, tlsFlags *tls.Config) (Checker, error) {
	config, hasCredentials, err := newPostgresConfig(d, tlsFlags)
	if err != nil {
		return Checker{}, err
	}
	// A pooler completes a login without a server, but forwards any query.
	query := "SELECT 1"
	if config.Database == "pgbouncer" { // its admin console
		query = "SHOW VERSION"
	}
	return Checker{Password: config.Password, Check: newCheck("PostgreSQL", func(ctx context.Context, dialer *probeDialer) error {
		conn, err := connectPostgres(ctx, config.Copy(), dialer)
		if err != nil {
			return classifyPostgresError(selectConnectError(err), hasCredentials)
		}
		defer conn.Close(ctx)
		return classifyPostgresError(conn.Exec(ctx, query).Close(), true)
	})}, nil
}

// connectPostgres stops at the first failed authentication. pgconn would repeat
// one through PgBouncer, LDAP or PAM without TLS, and so count twice towards a lockout.
func connectPostgres(ctx context.Context, config *pgconn.Config, dialer *probeDialer) (*pgconn.PgConn, error) {
	var authenticationErr atomic.Pointer[pgconn.PgError]
	config.OnPgError = func(_ *pgconn.PgConn, err *pgconn.PgError) bool {
		if isAuthenticationFailure(err) && !strings.HasPrefix(err.Message, "certificate") {
			authenticationErr.Store(err)
		}
		return err.Severity != "FATAL"
	}
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		if err := authenticationErr.Load(); err != nil {
			return nil, err
		}
		return dialer.dialConnection(ctx, network, address)
	}
	return pgconn.ConnectConfig(ctx, config)
}

func isAuthenticationFailure(err *pgconn.PgError) bool {
	return strings.Contains(err.Message, "authentication failed")
}

func classifyPostgresError(err error, hasCredentials bool) error {
	const unknownDatabase, insufficientPrivilege = "3D000", "42501"
	serverErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		if err != nil && strings.Contains(err.Error(), "received unexpected message") { // pgconn's text ends in "%!w(<nil>)"
			return errors.New("the response is not in the PostgreSQL protocol")
		}
		return err
	}
	isPoolerRejection := serverErr.Code == poolerErrorCode && (isAuthenticationFailure(serverErr) || strings.HasPrefix(serverErr.Message, "no such user"))
	isRejection := strings.HasPrefix(serverErr.Code, "28") // invalid authorization
	switch {
	case !hasCredentials && (isRejection || serverErr.Code == unknownDatabase || serverErr.Code == insufficientPrivilege):
		return nil
	case !hasCredentials && isPoolerRejection:
		return probe.MarkRejected(errAnonymousPooler)
	case isRejection || isPoolerRejection:
		return probe.MarkRejected(errors.New(serverErr.Message))
	}
	return errors.New(serverErr.Message)
}

// selectConnectError returns the most informative of pgconn's errors. It has
// one for each address, with and without TLS.
func selectConnectError(err error) error {
	joined, ok := errors.AsType[interface {
		error
		Unwrap() []error
	}](err)
	if !ok {
		return err
	}
	selected := slices.MaxFunc(joined.Unwrap(), func(a, b error) int { return rankConnectError(a) - rankConnectError(b) })
	if rankConnectError(selected) == rankDial {
		return joined
	}
	if rankConnectError(selected) == rankSessionAttributes {
		return errors.New("target_session_attrs is not met: " + strings.TrimPrefix(errors.Unwrap(selected).Error(), "ValidateConnect failed: "))
	}
	return cmp.Or(errors.Unwrap(selected), selected)
}

// The ranks of connection errors, by how far the connection got.
const (
	rankDial = iota
	rankTLSRefused
	rankOther
	rankHostRule
	rankServerError
	rankSessionAttributes
)

func rankConnectError(err error) int {
	opErr, isOpErr := errors.AsType[*net.OpError](err)
	_, isDNSErr := errors.AsType[*net.DNSError](err)
	serverErr, isServerErr := errors.AsType[*pgconn.PgError](err)
	switch {
	case isDNSErr || isOpErr && opErr.Op == "dial":
		return rankDial
	case slices.ContainsFunc([]error{pgconn.ErrReadOnlyConnection, pgconn.ErrReadWriteConnection, pgconn.ErrPrimaryConnection, pgconn.ErrStandbyConnection},
		func(target error) bool { return errors.Is(err, target) }):
		return rankSessionAttributes
	case isServerErr && strings.Contains(serverErr.Message, "pg_hba.conf"): // often only the fallback's
		return rankHostRule
	case isServerErr:
		return rankServerError
	case strings.HasSuffix(err.Error(), "server refused TLS connection"):
		return rankTLSRefused
	}
	return rankOther
}
