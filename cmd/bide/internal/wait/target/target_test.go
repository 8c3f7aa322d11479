package target_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode"

	"go.uber.org/goleak"

	"github.com/bide/bide/cmd/bide/internal/wait/target"
	"github.com/bide/bide/internal/soak"
	"github.com/bide/bide/internal/testserver"
	"github.com/bide/bide/probe"
)

func TestMain(m *testing.M) {
	log.SetOutput(io.Discard)            // as the command does
	for _, entry := range os.Environ() { // the developer's credentials must not change the results
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "PG") || strings.HasPrefix(name, "MYSQL_") || strings.HasSuffix(name, "CLI_AUTH") || name == "HOME" {
			_ = os.Unsetenv(name)
		}
	}
	goleak.VerifyTestMain(m)
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parseTargets(text string) ([]target.Target, error) {
	return target.Parse(text, &target.Options{TLS: new(tls.Config)})
}

func parseTarget(text string) (target.Target, error) {
	targets, err := parseTargets(text)
	if err != nil {
		return target.Target{}, err
	}
	return targets[0], nil
}

func joinNames(targets []target.Target) string {
	var names []string
	for _, t := range targets {
		names = append(names, t.Name)
	}
	return strings.Join(names, " ")
}

// assertProbe makes one probe. expected is "ready", "gone", or part of the reason for a
// target that is neither. No reason may contain a password.
func assertProbe(t *testing.T, tlsConfig *tls.Config, text, expected string) {
	t.Helper()
	if tlsConfig == nil {
		tlsConfig = new(tls.Config)
	}
	targets, err := target.Parse(text, &target.Options{TLS: tlsConfig})
	if err != nil {
		t.Errorf("%s: %v", text, err)
		return
	}
	parsed := targets[0]
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	got := "ready"
	if err := parsed.Check(ctx); err != nil {
		if got = err.Error(); probe.Gone(func(context.Context) error { return err })(ctx) == nil {
			got = "gone"
		}
	}
	if !strings.Contains(got, expected) || strings.Contains(got+parsed.Name, "s3cret") {
		t.Errorf("%s: got %q, expected %q", text, got, expected)
	}
}

func TestNames(t *testing.T) {
	for text, expected := range map[string]string{
		"db:5432":                                       "db:5432",
		" db:5432\r\n":                                  "db:5432",
		":80":                                           ":80",
		"[::1]:8080":                                    "[::1]:8080",
		"[fe80::1%eth0]:80":                             "[fe80::1%eth0]:80",
		"redis:6379":                                    "redis:6379",
		"file:80":                                       "file:80",
		"my_db.:1":                                      "my_db.:1",
		"TCP://db:1/":                                   "tcp://db:1",
		"HTTPS://u:pw@Host/a b?token=t#f":               "https://Host/a%20b",
		"http://localhost:5173/@vite/app":               "http://localhost:5173",
		"http://h:1/health&token=t":                     "http://h:1",
		"mysql://db/app?password=pwd=":                  "mysql://db/app",
		"http://h:1/find?mail=a@b":                      "http://h:1",
		"PostgreSQL://u:p@ss@db/app?x=y":                "postgresql://db/app",
		"postgresql+psycopg://db":                       "postgresql+psycopg://db",
		"postgres://a:1,b:2/app":                        "postgres://a:1,b:2/app",
		"postgres://db:5432/app?user=a@b":               "postgres://db:5432",
		"postgres:///app?host=/run/pg":                  "postgres:///app",
		"postgres://%2Frun%2Fpg/app":                    "postgres:///run/pg/app",
		"mariadb://u:pw@db?parseTime=true":              "mariadb://db",
		"valkeys://:pw@[::1]/2":                         "valkeys://[::1]/2",
		"unix:/run/app.sock":                            "unix:///run/app.sock",
		"file://build/100% done?":                       "file://build/100% done?",
		`"db:1"`:                                        "db:1",
		"a:1, b:2":                                      "a:1 b:2",
		"amqp://u:pw@mq/vhost?heartbeat=1":              "amqp://mq:5672",
		"pyamqp://guest@mq//":                           "pyamqp://mq:5672",
		"amqps://u:pw@a;amqps://u:pw@b":                 "amqps://a:5671 amqps://b:5671",
		"mongodb://u:pw@a,b:2/app?replicaSet=rs":        "mongodb://a:27017 mongodb://b:2",
		"kafka://a,[::1]":                               "kafka://a:9092 kafka://[::1]:9092",
		"PLAINTEXT://a:1,PLAINTEXT://b:2":               "plaintext://a:1 plaintext://b:2",
		"sentinel://a;sentinel://b:2":                   "sentinel://a:26379 sentinel://b:2",
		"jdbc:sqlserver://db;user=u;password=p@/w":      "jdbc:sqlserver://db:1433",
		"mssql+pyodbc://u:pw@db/app?driver=ODBC+Driver": "mssql+pyodbc://db:1433",
		"jdbc:postgresql:app":                           "jdbc:postgresql://localhost/app",
		"jdbc:mysql:replication://a:1,b:2/app":          "jdbc:mysql:replication://a:1/app jdbc:mysql:replication://b:2/app",
		"u:p@/w@tcp(db:3306)/app?tls=custom":            "mysql://db:3306/app",
		"mysql2:///app?host=::1&port=2":                 "mysql2://[::1]:2/app",
		"r2dbc:proxy:postgresql://db/app":               "r2dbc:proxy:postgresql://db/app",
		"jdbc:mysql://[::1]:1/app":                      "jdbc:mysql://[::1]:1/app",
		"jdbc:mysql://u:pw@[a:1,(host=b, port=2),address=(port=3)(host=c)]/app": "jdbc:mysql://a:1/app jdbc:mysql://b:2/app jdbc:mysql://c:3/app",
		"u:pw@/app": "mysql:///app",
		"host=db port=1 dbname='a b' password=pw": "postgres://db:1/a%20b",
		"postgres://u:p/w?#@db/app":               "postgres://db/app",
		"unix:///run/redis.sock?password=pw":      "unix:///run/redis.sock",
		"unix://:pw@/run/redis.sock":              "unix:///run/redis.sock",
		"unix:///run/app.sock?token=t":            "unix:///run/app.sock",
		"dns://db":                                "dns://db",
		"dns:///db":                               "dns:///db",
		"dns://127.0.0.1:5353/_db.internal":       "dns://127.0.0.1:5353/_db.internal",
	} {
		if targets, err := parseTargets(text); err != nil || joinNames(targets) != expected {
			t.Errorf("%q: got %q, %v; expected %q", text, joinNames(targets), err, expected)
		}
	}
}

func TestMalformed(t *testing.T) {
	for text, expected := range map[string]string{
		" ":                                     "empty",
		"db":                                    "expected host:port",
		"./s3cret":                              "-- before a program",
		"db:":                                   "not a number",
		"db:http":                               "not a number",
		"db:0":                                  "out of range",
		"db:65536":                              "out of range",
		"db:80/health":                          "expected host:port",
		"::1:80":                                "brackets",
		"[::1:80":                               "expected host:port",
		"[db]:80":                               "neither a name",
		"10.0.0.256:80":                         "neither a name",
		"$HOST:80":                              "neither a name",
		"a:1\nb:2":                              "line break",
		"tcp://db":                              "a host and a port",
		"tcp://u:s3cret@db:1":                   "a host and a port",
		"http://":                               "bad URL",
		"http://db:99999":                       "out of range",
		"http://a b/":                           "neither a name",
		"file://":                               "expected a path",
		"unix:///" + strings.Repeat("x", 200):   "longer than",
		"file:///" + strings.Repeat("x", 1<<16): "64 KiB",
		"mysql://db?password=#s3cret":           "percent-encode",
		"dns://":                                "expected dns://name",
		"dns://db:5432":                         "expected dns://name",
		"redis://db/s3cret":                     "database number",
		"mysql://db?tls=s3cret":                 "unknown sslmode",
		"u:s3cret@db:1":                         "expected host:port",
		"postgres://db/app&password=s3cret":     "? before the first parameter",
		"postgres://db/app;Pwd=s3cret":          "? before the first parameter",
		"postgres://db/app password = s3cret":   "? before the first parameter",
		"mysql://db/app?user=u?password=s3cret": "& between parameters",
		"mysql://u;password=s3cret@db":          "& between parameters",
		"postgres://u:s3cret":                   "not a number",
		"postgres://u:s3cret@db:x":              "not a number",
		"postgres://u:12/s3cret@db":             "percent-encode",
		"postgres://u:12?s3cret=x@db":           "percent-encode",
		"postgres://u:a@b#s3cret@db":            "percent-encode",
		"http://u:12/s3cret@db":                 "percent-encode",
		"postgres://u:s3cret@db?sslmode=x":      "sslmode",
		"postgres://db?password=a&s3cret":       "%26",
		"postgres://u:s3cret%41%zz@db":          "%25",
		"a:1 b:2":                               "separate argument",
		"a:1,b":                                 "expected host:port",
		"ampq://u:s3cret@db":                    `unknown scheme "ampq"`,
		"postgress://u:s3cret@/app":             "unknown scheme",
		"redis+tls://:s3cret@db":                "unknown scheme",
		"jdbc:mysql+srv://u:s3cret@db":          "SRV",
		"mysql2://db?port=s3cret":               "not a number",
		"mongodb+srv://u:s3cret@db":             "SRV",
		"Host=db;Username=u;Password=s3cret":    "keyword=value",
		"host=db user= password=s3cret":         "keyword=value",
		"host=db password=a s3cret":             "keyword=value",
		"PGPASSWORD=s3cret":                     "one of host",
		"host=$HOST password=s3cret":            "neither a name",
		"mysql://db?a=b&amp;password=s3cret":    "& between parameters",
		"mysql://u:s3cret@db?ssl-ca=/absent":    "CA file",
		"mysql://u:s3cret@db?sslidentity=a.p12&sslpassword=s3cret":       "--cert",
		"postgres://u:s3cret@db?sslmode=verify-full&sslrootcert=/absent": "CA file",
	} {
		if _, err := parseTarget(text); err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%.60q: got %v, expected %q", text, err, expected)
		}
	}
}

func TestQueryIsHiddenAsItWasSent(t *testing.T) {
	echo := testserver.Listen(t, "tcp", "127.0.0.1:0", func(c net.Conn) { _, _ = io.Copy(c, c) })
	assertProbe(t, nil, "http://"+echo+"/?token=s3cret&name=a b", "malformed HTTP")
}

func TestLocalTargets(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a b", "100%", "q?#"} {
		if runtime.GOOS == "windows" {
			name = strings.ReplaceAll(name, "?", "") // invalid in a file name there
		}
		requireNoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		assertProbe(t, nil, "file://"+filepath.Join(dir, name), "ready")
		assertProbe(t, nil, "FILE://localhost"+(&url.URL{Path: path.Join("/", filepath.ToSlash(dir), name)}).EscapedPath(), "ready")
	}
	assertProbe(t, nil, "file://target.go", "ready")
	assertProbe(t, nil, "file://"+dir+"/absent", "gone")
}

func TestUnixSocketTarget(t *testing.T) {
	assertProbe(t, nil, "unix://"+testserver.Listen(t, "unix", t.TempDir()+"/s", testserver.Silent), "ready")
}

func TestDNSTargets(t *testing.T) {
	server := testserver.DNS(t)
	assertProbe(t, nil, "dns://localhost", "ready")
	assertProbe(t, nil, "dns://"+server+"/up.test.", "ready")
	assertProbe(t, nil, "dns://"+server+"/missing.test.", "gone")
	assertProbe(t, nil, "dns://"+server+"/broken.test.", "name server")
}

var protocols = []string{"postgres", "mysql", "redis", "rediss", "http", "https"}

// listenWithWrongProtocols returns addresses whose servers speak none of the protocols.
func listenWithWrongProtocols(t *testing.T) (addrs []string) {
	newResponder := func(text string, then func(net.Conn)) func(net.Conn) {
		return func(c net.Conn) {
			_, _ = c.Write([]byte(text))
			then(c)
		}
	}
	for _, serve := range []func(net.Conn){
		testserver.Silent,
		testserver.Endless,
		func(net.Conn) {},
		func(c net.Conn) { _, _ = io.Copy(c, c) },
		newResponder("SSH-2.0-x\r\n", testserver.Silent),
		newResponder("\x02\x00\x00\x00\x0a\x00", testserver.Silent),
		newResponder("-ERR \x1b]0;s3c\aret\a\x1b[2J\u009b s3cret \r\n", testserver.Silent),
		newResponder("-"+strings.Repeat("long ", 1e5)+"\r\n", testserver.Silent),
		newResponder("$9223372036854775807\r\n", testserver.Endless),
		newResponder("NE\x7f\xff\xff\xff", testserver.Endless),
	} {
		addrs = append(addrs, testserver.Listen(t, "tcp", "127.0.0.1:0", serve))
	}
	return addrs
}

func probeWithEachProtocol(t *testing.T, addrs []string) {
	var wg sync.WaitGroup
	for _, addr := range addrs {
		for _, protocol := range protocols {
			parsed, err := parseTarget(protocol + "://u:s3cret@" + addr + "/0?token=s3cret")
			requireNoError(t, err)
			wg.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
				defer cancel()
				err := parsed.Check(ctx)
				if text := fmt.Sprint(err); err == nil || len(text) > 300 || strings.Contains(text, "s3cret") || strings.ContainsFunc(text, unicode.IsControl) {
					t.Errorf("%s: %q", parsed.Name, text)
				}
			})
		}
	}
	wg.Wait()
}

func TestSoak(t *testing.T) {
	addrs := listenWithWrongProtocols(t)
	soak.Run(t, func() { probeWithEachProtocol(t, addrs) }, func() {})
}

func TestMySQLOptionFileIsReadOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "my.cnf")
	text, options := "mysql://db?read_default_file="+url.QueryEscape(path), &target.Options{TLS: new(tls.Config)}
	_, err := target.Parse(text, options)
	requireNoError(t, err)
	requireNoError(t, os.WriteFile(path, []byte("!include "+path), 0o600))
	_, err = target.Parse(text, options)
	requireNoError(t, err)
	if _, err := parseTargets(text); err == nil {
		t.Error("expected an error for the recursive file with new Options")
	}
}

func TestServerThatRefusesThisHostIsNotReady(t *testing.T) {
	for scheme, response := range map[string]string{
		"redis": "-DENIED host is not allowed\r\n",
		"mysql": "\x16\x00\x00\x00\xff\x6a\x04host is not allowed", // error 1130
	} {
		address := testserver.Listen(t, "tcp", "127.0.0.1:0", func(c net.Conn) {
			_, _ = io.WriteString(c, response)
			testserver.Silent(c)
		})
		assertProbe(t, nil, scheme+"://"+address, "host is not allowed")
	}
}
