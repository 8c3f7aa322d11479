package target_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/bide/bide"
	"github.com/bide/bide/internal/testserver"
	"github.com/bide/bide/probe"
)

const (
	validLogin   = testserver.User + ":" + testserver.Password + "@"
	invalidLogin = testserver.User + ":s3cret-wrong@"
)

func newTLSConfig(t *testing.T, s *testserver.Server) *tls.Config {
	pem, err := os.ReadFile(s.CAFile)
	requireNoError(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	return &tls.Config{RootCAs: roots}
}

// waitForReason probes until the reason contains expected. The target must not be ready
// before that, unless expected is "ready".
func waitForReason(t *testing.T, text, expected string) {
	t.Helper()
	parsed, err := parseTarget(text)
	requireNoError(t, err)
	requireNoError(t, probe.Wait(t.Context(), bide.Policy{}, func(ctx context.Context) error {
		err := parsed.Check(ctx)
		switch {
		case err == nil && expected != "ready":
			return bide.Permanent(fmt.Errorf("%s was ready before it reported %q", text, expected))
		case err == nil || expected != "ready" && strings.Contains(err.Error(), expected):
			return nil
		}
		return err
	}))
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	s := testserver.Use(t, testserver.Postgres, "fsync=off")
	_, port, _ := strings.Cut(s.Addr, ":")
	for text, expected := range map[string]string{
		validLogin + s.Addr + "/postgres":                              "ready",
		validLogin + "localhost:" + port + "/postgres?schema=public":   "ready",
		validLogin + "/postgres?port=" + port + "&host=" + s.Dir:       "ready",
		s.Addr + "/postgres?user=bide&password=" + testserver.Password: "ready",
		validLogin + s.Addr + "/postgres?sslmode=require":              "ready",
		validLogin + s.Addr + "/postgres?sslmode=verify-full":          "unknown authority",
		validLogin + s.Addr + "/postgres?target_session_attrs=standby": "not in hot standby",
		validLogin + s.Addr + "/absent":                                `database "absent" does not exist`,
		invalidLogin + s.Addr + "/postgres":                            "password authentication failed",
		"bide@" + s.Addr + "/postgres":                                 "password authentication failed",
		s.Addr:                                                         "ready",
		s.Addr + "/absent":                                             "ready",

		validLogin + s.Addr + "/postgres?sslmode=verify-full&sslrootcert=" + s.CAFile: "ready",
	} {
		assertProbe(t, nil, "postgres://"+text, expected)
	}
	for _, mode := range []string{"verify-ca", "verify-full"} {
		assertProbe(t, newTLSConfig(t, s), "postgres://"+validLogin+s.Addr+"/postgres?sslmode="+mode, "ready")
	}
	clientCertificate, err := tls.LoadX509KeyPair(s.CAFile, s.KeyFile)
	requireNoError(t, err)
	assertProbe(t, &tls.Config{ServerName: "other", RootCAs: newTLSConfig(t, s).RootCAs}, "postgres://"+validLogin+s.Addr+"/postgres?sslmode=verify-full", "not other")
	closed, err := testserver.FreeAddr()
	requireNoError(t, err)
	assertProbe(t, nil, "postgres://"+validLogin+closed+","+s.Addr+"/postgres?sslmode=verify-full", "unknown authority")

	requireNoError(t, s.Stop())
	assertProbe(t, nil, s.URL, "gone")

	requireNoError(t, s.WriteFile("certificate.conf", "hostssl all all all scram-sha-256 clientcert=verify-ca\n"))
	requireNoError(t, s.Launch("--hba_file="+s.Dir+"/certificate.conf", "--ssl_ca_file="+s.CAFile))
	withoutMode := "postgres://" + validLogin + s.Addr + "/postgres"
	waitForReason(t, withoutMode, "valid client certificate")
	assertProbe(t, &tls.Config{Certificates: []tls.Certificate{clientCertificate}}, withoutMode, "ready")
	assertProbe(t, nil, withoutMode+"?sslcert="+s.CAFile+"&sslkey="+s.KeyFile, "ready")
	requireNoError(t, s.Stop())

	requireNoError(t, s.Launch("--ssl=off", "--default_transaction_read_only=on"))
	waitForReason(t, withoutMode+"?target_session_attrs=read-write", "target_session_attrs is not met: read only connection")
	assertProbe(t, nil, "jdbc:postgresql://"+validLogin+s.Addr+"/postgres?targetServerType=primary", "read only connection")
	assertProbe(t, nil, withoutMode+"?sslmode=require", "server refused TLS connection")
	requireNoError(t, s.Stop())

	// A standby with nothing to follow stays in recovery until it is promoted.
	requireNoError(t, s.WriteFile("data/standby.signal", ""))
	requireNoError(t, s.Launch("--hot_standby=off"))
	waitForReason(t, s.URL, "the database system is")
	assertProbe(t, nil, "postgres://"+s.Addr, "the database system is")
	requireNoError(t, s.Stop())
	requireNoError(t, os.Remove(s.Dir+"/data/standby.signal"))
	requireNoError(t, s.Launch())
	waitForReason(t, s.URL, "ready")
}

func TestMariaDB(t *testing.T) {
	t.Parallel()
	s := testserver.Use(t, testserver.MariaDB)
	db, err := sql.Open("mysql", validLogin+"tcp("+s.Addr+")/")
	requireNoError(t, err)
	defer db.Close()
	// These count towards blocking a host.
	countAbortedHandshakes := func() (n int) {
		requireNoError(t, db.QueryRow("SHOW GLOBAL STATUS LIKE 'Aborted_connects_preauth'").Scan(new(string), &n))
		return n
	}
	before := countAbortedHandshakes()
	for range 5 {
		for text, expected := range map[string]string{
			validLogin + s.Addr + "/mysql?parseTime=true":     "ready",
			validLogin + s.Addr + "?tls=false":                "ready",
			validLogin + s.Addr + "?ssl-mode=REQUIRED":        "ready",
			validLogin + "/mysql?socket=" + s.Dir + "/socket": "ready",
			validLogin + s.Addr + "/absent":                   "Unknown database",
			invalidLogin + s.Addr:                             "Access denied",
			s.Addr:                                            "ready",
			s.Addr + "/absent":                                "ready",
		} {
			assertProbe(t, nil, "mysql://"+text, expected)
		}
	}
	if n := countAbortedHandshakes() - before; n > 0 {
		t.Errorf("%d handshakes were aborted", n)
	}

	assertProbe(t, newTLSConfig(t, s), s.URL+"?tls=true", "ready")
	untrusted, err := parseTarget(s.URL + "?tls=true")
	requireNoError(t, err)
	if err := probe.Wait(t.Context(), bide.Policy{}, untrusted.Check); !errors.Is(err, bide.ErrPermanent) {
		t.Errorf("an unknown authority gives %v", err)
	}

	requireNoError(t, s.Stop())
	assertProbe(t, nil, s.URL, "gone")

	// While it starts, the port is open and the server is silent.
	requireNoError(t, s.WriteFile("slow.sql", "DO SLEEP(2);\n"))
	start := time.Now()
	requireNoError(t, s.Launch("--init-file="+s.Dir+"/slow.sql"))
	waitForReason(t, "mysql://"+s.Addr, "ready")
	if elapsed := time.Since(start); elapsed < 2*time.Second {
		t.Errorf("ready after %v, while it was starting", elapsed)
	}
}

func TestRedis(t *testing.T) {
	t.Parallel()
	s := testserver.Use(t, testserver.Redis, "enable-debug-command=yes")
	conn, err := redis.DialURL(s.URL)
	requireNoError(t, err)
	defer conn.Close()
	for _, command := range []string{"ACL SETUSER bide on >" + testserver.Password + " +ping",
		"ACL SETUSER reader on >" + testserver.Password + " +@read", "ACL SETUSER publisher on >" + testserver.Password + " +publish",
		"DEBUG POPULATE 100000", "SAVE"} {
		words := strings.Fields(command)
		_, err := conn.Do(words[0], redis.Args{}.AddFlat(words[1:])...)
		requireNoError(t, err)
	}
	for text, expected := range map[string]string{
		s.URL:         "ready",
		s.URL + "/3":  "ready",
		s.URL + "/99": "out of range",
		"redis://" + testserver.Password + "@" + s.Addr:               "ready",
		"redis://" + validLogin + s.Addr:                              "ready",
		"redis://reader:" + testserver.Password + "@" + s.Addr:        "ready",
		"redis://reader:" + testserver.Password + "@" + s.Addr + "/1": "NOPERM",
		"redis://publisher:" + testserver.Password + "@" + s.Addr:     "ready",
		"redis://" + invalidLogin + s.Addr:                            "WRONGPASS",
		"redis://" + s.Addr:                                           "ready",
		"rediss://" + validLogin + s.TLSAddr:                          "unknown authority",
	} {
		assertProbe(t, nil, text, expected)
	}
	assertProbe(t, newTLSConfig(t, s), "rediss://"+validLogin+s.TLSAddr, "ready")

	requireNoError(t, s.Stop())
	assertProbe(t, nil, s.URL, "gone")

	slowLoadArgs := []string{"--key-load-delay", "2000", "--loading-process-events-interval-bytes", "1024"}
	requireNoError(t, s.Launch(append(slowLoadArgs, "--user", "reader", "on", ">"+testserver.Password, "+@read")...))
	waitForReason(t, s.URL, "LOADING")
	assertProbe(t, nil, "redis://reader:"+testserver.Password+"@"+s.Addr, "LOADING")
	requireNoError(t, s.Stop())
	requireNoError(t, s.Launch(append(slowLoadArgs, "--requirepass", "", "--rename-command", "AUTH", "")...))
	waitForReason(t, "redis://"+s.Addr, "LOADING")
	assertProbe(t, nil, "redis://:s3cret"+strings.Repeat("x", 200)+"@"+s.Addr, "unknown command")
	requireNoError(t, s.Stop())
	requireNoError(t, os.Remove(s.Dir+"/dump.rdb"))

	closed, err := testserver.FreeAddr()
	requireNoError(t, err)
	_, closedPort, _ := strings.Cut(closed, ":")
	requireNoError(t, s.Launch("--replicaof", "127.0.0.1", closedPort, "--replica-serve-stale-data", "no"))
	waitForReason(t, s.URL, "MASTERDOWN")
	requireNoError(t, s.Stop())
	requireNoError(t, s.Launch("--cluster-enabled", "yes", "--cluster-port", closedPort))
	waitForReason(t, s.URL, "CLUSTERDOWN")
	requireNoError(t, s.Stop())
	requireNoError(t, s.Launch())
	waitForReason(t, s.URL, "ready")
}

func TestPgBouncer(t *testing.T) {
	t.Parallel()
	postgres := testserver.Use(t, testserver.Postgres, "fsync=off")
	pooler := testserver.Use(t, testserver.PgBouncer(postgres), "server_login_retry=0.1", "query_wait_timeout=1")
	assertProbe(t, nil, pooler.URL, "ready")
	assertProbe(t, nil, "postgres://"+validLogin+pooler.Addr+"/pgbouncer", "ready")
	assertProbe(t, nil, "postgres://"+invalidLogin+pooler.Addr+"/postgres", "authentication failed")
	if count := strings.Count(pooler.Log(), "pooler error: SASL authentication failed"); count != 1 {
		t.Errorf("one probe made %d failed logins:\n%s", count, pooler.Log())
	}

	requireNoError(t, postgres.Stop())
	assertProbe(t, nil, "postgres://"+pooler.Addr+"/postgres", "give a user and password")
	parsed, err := parseTarget(pooler.URL)
	requireNoError(t, err)
	for range 3 {
		if parsed.Check(t.Context()) == nil {
			t.Fatal("ready while PostgreSQL is stopped")
		}
	}
	requireNoError(t, postgres.Start())
	waitForReason(t, pooler.URL, "ready")
}

// listenAsMySQL returns a server that sends a greeting with the given capability
// flags, reads the response, and then sends reply.
func listenAsMySQL(t *testing.T, capabilities, reply string) string {
	return testserver.Listen(t, "tcp", "127.0.0.1:0", func(c net.Conn) {
		greeting := "\x0a8.4.2\x00\x01\x00\x00\x0012345678\x00" + capabilities + "\xff\x02\x00\x08\x00\x15" +
			strings.Repeat("\x00", 10) + "123456789012\x00mysql_native_password\x00"
		_, _ = c.Write(append([]byte{byte(len(greeting)), 0, 0, 0}, greeting...))
		_, _ = c.Read(make([]byte, 4096))
		_, _ = c.Write(append([]byte{byte(len(reply)), 0, 0, 2}, reply...))
		testserver.Silent(c)
	})
}

// MySQL 8.4 is not in Debian, so a stub sends its error.
func TestMySQLPluginNotLoaded(t *testing.T) {
	address := listenAsMySQL(t, "\x01\x82", "\xff\xf4\x05#HY000Plugin 'mysql_native_password' is not loaded")
	assertProbe(t, nil, "mysql://"+address, "ready")
	assertProbe(t, nil, "mysql://"+validLogin+address, "is not loaded")
}

func TestRejectionsAreDelayed(t *testing.T) {
	t.Parallel()
	postgres := testserver.Use(t, testserver.Postgres, "fsync=off")
	redisServer := testserver.Use(t, testserver.Redis)
	mariaDB := testserver.Use(t, testserver.MariaDB, "tls-version=TLSv1.2", "ssl-cipher=ECDHE-ECDSA-AES128-CCM")
	const rejected, normal = 500 * time.Millisecond, 10 * time.Millisecond
	for text, expected := range map[string]time.Duration{
		"postgres://" + invalidLogin + postgres.Addr:                      rejected,
		"postgres://" + validLogin + postgres.Addr + "?sslmode=verify-ca": rejected,
		"postgres://" + validLogin + postgres.Addr + "/absent":            normal,
		"redis://" + invalidLogin + redisServer.Addr:                      rejected,
		"rediss://" + validLogin + redisServer.TLSAddr:                    rejected,
		"mysql://" + invalidLogin + mariaDB.Addr + "?tls=false":           rejected,
		"mysql://" + validLogin + mariaDB.Addr:                            rejected, // no cipher in common
		"mysql://" + validLogin + mariaDB.Addr + "/absent?tls=false":      normal,
	} {
		parsed, err := parseTarget(text)
		requireNoError(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		var first bide.Retry
		_ = probe.Wait(ctx, bide.Policy{Timeout: time.Minute, OnRetry: func(_ context.Context, retry bide.Retry) {
			first = retry
			cancel()
		}}, parsed.Check)
		if cancel(); first.Pause != expected {
			t.Errorf("%s: got a pause of %v after %v, expected %v", text, first.Pause, first.Err, expected)
		}
	}
}
