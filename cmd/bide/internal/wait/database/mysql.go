package database

import (
	"cmp"
	"context"
	"crypto/tls"
	"database/sql/driver"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/bide/bide"
	"github.com/bide/bide/cmd/bide/internal/wait/dsn"
	"github.com/bide/bide/probe"
)

// NewMySQLChecker checks MySQL or MariaDB. tlsFlags comes from the command line.
//
// These servers block a host that aborts too many handshakes. So the check
// always continues to a login, and fails permanently where the driver cannot.
func NewMySQLChecker(d *dsn.DSN, tlsFlags *tls.Config, cache *MySQLOptionCache) (Checker, error) {
	user, password, err := findMySQLCredentials(d, cache)
	if err != nil {
		return Checker{}, err
	}
	config := mysql.NewConfig()
	config.User, config.Passwd, config.DBName = cmp.Or(user, anonymousUser), password, d.GetDatabase()
	if hasFlag(d.Parameters, true, "createDatabaseIfNotExist") { // Connector/J creates it after the wait
		config.DBName = ""
	}
	socket := strings.Trim(d.Parameters.GetValue("socket", "unix_socket", "socketPath", "localSocket"), "()")
	config.Net, config.Addr = getAddress(d.Hosts[0], socket, "3306")
	config.AllowCleartextPasswords = hasFlag(d.Parameters, true, "allowCleartextPasswords", "enable_cleartext_plugin")
	config.Logger = new(mysql.NopLogger)
	if err := configureMySQLTLS(config, d.Parameters, tlsFlags); err != nil {
		return Checker{}, err
	}

	return Checker{Password: password, Check: newCheck("MySQL", func(ctx context.Context, dialer *probeDialer) error {
		config := config.Clone()
		config.DialFunc = dialer.dialConnection
		connector, err := mysql.NewConnector(config)
		if err != nil {
			return bide.Permanent(err)
		}
		conn, err := connector.Connect(ctx)
		if err != nil {
			return classifyMySQLLoginError(err, user != "", dialer.hasWritten.Load())
		}
		defer conn.Close()
		if user == "" {
			return nil
		}
		return simplifyMySQLError(queryMySQL(ctx, conn.(driver.ExecerContext)))
	})}, nil
}

func configureMySQLTLS(config *mysql.Config, parameters dsn.Parameters, flags *tls.Config) error {
	files, err := getTLSFiles(parameters, flags, "")
	if err != nil {
		return err
	}
	text := parameters.GetValue("sslmode", "tls", "ssl")
	if strings.HasPrefix(text, "{") { // node-mysql2's TLS options, as JSON
		text = "true"
		if strings.Contains(parameters.GetValue("ssl"), "false") {
			text = "require"
		}
	}
	mode, err := parseTLSMode(text, tlsVerifyFull)
	if err != nil {
		return err
	}
	mode = cmp.Or(mode, inferMySQLTLSMode(parameters, files))
	config.AllowFallbackToPlaintext = mode == tlsPrefer || mode == tlsAllow
	config.TLS, err = newTLSConfig(mode, files, flags)
	return err
}

// inferMySQLTLSMode reads the flags that Connector/J, PyMySQL, mysql2 and Prisma use instead of a mode.
func inferMySQLTLSMode(parameters dsn.Parameters, files tlsFiles) tlsMode {
	accept := parameters.GetValue("sslaccept")
	switch {
	case hasFlag(parameters, false, "useSSL") || hasFlag(parameters, true, "ssl_disabled"):
		return tlsDisable
	case accept == "strict" || hasFlag(parameters, true, "ssl_verify_identity", "ssl_check_hostname", "sslverify"):
		return tlsVerifyFull
	case accept != "":
		return tlsRequire
	case files.ca != "" || hasFlag(parameters, true, "verifyServerCertificate", "ssl_verify_cert"):
		return tlsVerifyCA
	case hasFlag(parameters, true, "requireSSL"):
		return tlsRequire
	}
	return tlsPrefer
}

// queryMySQL runs a statement, because a proxy answers a ping itself. A Galera
// node outside the primary component answers SELECT 1 too, but rejects DO.
func queryMySQL(ctx context.Context, conn driver.ExecerContext) error {
	const nodeNotReady = 1047
	_, err := conn.ExecContext(ctx, "DO 1", nil)
	if serverErr, ok := errors.AsType[*mysql.MySQLError](err); ok && serverErr.Number != nodeNotReady {
		_, err = conn.ExecContext(ctx, "SELECT 1", nil) // some compatible servers have no DO
	}
	return err
}

func classifyMySQLLoginError(err error, hasCredentials, startedHandshake bool) error {
	const unknownDatabase, badHandshake, hostNotAllowed = 1049, 1043, 1130
	var number uint16
	if serverErr, ok := errors.AsType[*mysql.MySQLError](err); ok {
		number = serverErr.Number
	}
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	isUnsupported := slices.ContainsFunc([]error{mysql.ErrUnknownPlugin, mysql.ErrCleartextPassword, mysql.ErrOldPassword},
		func(target error) bool { return errors.Is(err, target) })
	switch {
	case number == hostNotAllowed: // no account could log in from here
		return probe.MarkRejected(simplifyMySQLError(err))
	case !hasCredentials && (isUnsupported || isMySQLLoginRejection(number) || number == unknownDatabase):
		return nil
	case isUnsupported:
		return bide.Permanent(errors.New("the account's authentication plugin is not supported"))
	case isUntrusted || errors.Is(err, mysql.ErrNoTLS):
		return bide.Permanent(err)
	case isMySQLLoginRejection(number) || number == badHandshake || number == 0 && startedHandshake:
		return probe.MarkRejected(simplifyMySQLError(err))
	}
	return simplifyMySQLError(err)
}

func isMySQLLoginRejection(number uint16) bool {
	switch number {
	case 1044, 1045, 1698, // access denied
		1251,             // the client lacks the authentication plugin
		1524,             // the plugin is not loaded; MySQL 8.4 picks one at random for an unknown user
		1862,             // the password has expired
		3118, 3955, 4151, // the account is locked
		3159: // TLS is required
		return true
	}
	return false
}

func simplifyMySQLError(err error) error {
	if serverErr, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return errors.New(serverErr.Message)
	}
	if errors.Is(err, mysql.ErrInvalidConn) { // the driver's error for any failed read
		return io.EOF
	}
	return err
}
