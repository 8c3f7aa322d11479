package main

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bide/bide/internal/testserver"
)

func newWaitCommand(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "bide", append([]string{"wait"}, args...)...)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	return cmd
}

// newSingleProbeCommand makes one probe, however long a busy machine takes over it.
func newSingleProbeCommand(t *testing.T, args ...string) *exec.Cmd {
	return newWaitCommand(t, append([]string{"-b", "immediate max-attempts=1", "--attempt-timeout=0"}, args...)...)
}

// assertWait runs cmd, which must exit with status, print expected and no secret.
func assertWait(t *testing.T, cmd *exec.Cmd, status int, expected string) string {
	t.Helper()
	out, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != status || !bytes.Contains(out, []byte(expected)) || bytes.Contains(out, []byte("s3cret")) {
		t.Errorf("%.200q: got status %d and\n%.2000s\nwant %d and %q", cmd.Args, got, out, status, expected)
	}
	return string(out)
}

// startWait starts cmd, and returns once it has printed that it is waiting.
func startWait(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	stderr, _ := cmd.StderrPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(stderr).ReadString('\n'); !strings.Contains(line, "waiting for") {
		t.Fatalf("got %q, %v", line, err)
	}
}

func TestWaitHTTPFlags(t *testing.T) {
	t.Parallel()
	s := testserver.Use(t, testserver.Nginx,
		`location /ok { return 200 "ok\n"; }`,
		`location /down { return 503; }`,
		`location /health { return 200 '{"status":"UP","db":{"lag":0}}'; }`,
		`location /client { if ($ssl_client_verify != SUCCESS) { return 403; } return 204; }`,
		`ssl_verify_client optional; ssl_client_certificate cert.pem;`,
		`location /moved { return 301 /ok; }`,
		`location /private { if ($http_x_key != "s3cret, b") { return 401; } return 204; }`)
	secure := "https://" + s.TLSAddr + "/ok"
	headerFile := filepath.Join(t.TempDir(), "headers")
	if err := os.WriteFile(headerFile, []byte("\ufeff# a comment\r\n\r\nAccept: text/plain\r\nX-Key: s3cret, b \r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		args     []string
		status   int
		expected string
	}{
		{[]string{" HTTP://" + s.Addr + "/ok?token=s3cret b\r"}, 0, "/ok is ready"},
		{[]string{s.URL + "/down"}, 124, "status 503"},
		{[]string{"--gone", s.URL + "/down"}, 124, "still there: status 503"},
		{[]string{"--status", "200, 400-404", "--status", "5XX", s.URL + "/down", s.URL + "/private"}, 0, "ready"},
		{[]string{"--status", "301", s.URL + "/moved"}, 0, "ready"},
		{[]string{"--no-redirects", s.URL + "/moved"}, 124, "status 301"},
		{[]string{"--body", "^ok$", s.URL + "/moved"}, 0, "ready"},
		{[]string{"--body", "green", s.URL + "/ok"}, 124, "does not match"},
		{[]string{"-H", "x-key: s3cret, b", s.URL + "/private"}, 0, "ready"},
		{[]string{"--unix-socket", filepath.Join(s.Dir, "socket"), "http://localhost/ok"}, 0, "ready"},
		{[]string{"-H", "@" + headerFile, s.URL + "/private"}, 0, "ready"},
		{[]string{"--field", "status = UP", "--field", ".db.lag==0", s.URL + "/health"}, 0, "ready"},
		{[]string{"--field", "status=OK", "--field", "db.lag=0", s.URL + "/health"}, 124, `field status is "UP", expected OK`},
		{[]string{"--insecure", "https://" + s.TLSAddr + "/client"}, 124, "status 403"},
		{[]string{"--insecure", "--cert", s.CAFile, "--key", s.KeyFile, "https://" + s.TLSAddr + "/client"}, 0, "ready"},
		{[]string{"--ca-file", s.CAFile, "--server-name", "localhost", secure}, 0, "ready"},
		{[]string{"--ca-file", s.CAFile, "--server-name", "other", secure}, 124, "not other"},
		{[]string{secure}, 124, "unknown authority"},
		{[]string{"--ca-file", s.CAFile, secure}, 0, "ready"},
		{[]string{"--insecure", secure}, 0, "ready"},
	} {
		assertWait(t, newSingleProbeCommand(t, c.args...), c.status, c.expected)
	}
}

func TestWaitForServersThatStartAndStop(t *testing.T) {
	t.Parallel()
	var servers []*testserver.Server
	var urls []string
	for _, start := range []func(...string) (*testserver.Server, error){testserver.Postgres, testserver.MariaDB, testserver.Redis, testserver.Nginx} {
		s := testserver.Use(t, start)
		servers, urls = append(servers, s), append(urls, s.URL)
	}
	urls[3] += "/nginx.conf"
	for _, step := range []struct {
		flag   string
		action func(*testserver.Server) error
	}{
		{"--gone", (*testserver.Server).Stop},
		{"--gone=false", func(s *testserver.Server) error { return s.Launch() }},
	} {
		cmd := newWaitCommand(t, append(urls, step.flag)...)
		startWait(t, cmd)
		for _, s := range servers {
			if err := step.action(s); err != nil {
				t.Fatal(err)
			}
		}
		if err := cmd.Wait(); err != nil {
			t.Fatalf("%s: %v", step.flag, err)
		}
	}
	assertWait(t, newWaitCommand(t, "file://absent", urls[1]+"?tls=true"), 125, "cannot wait for mysql://"+servers[1].Addr)
}

func TestWaitAndProxies(t *testing.T) {
	t.Parallel()
	listenWithStatus := func(status string) string {
		return testserver.Listen(t, "tcp", "127.0.0.1:0", func(c net.Conn) {
			_, _ = c.Read(make([]byte, 4096))
			_, _ = io.WriteString(c, "HTTP/1.1 "+status+"\r\nContent-Length: 0\r\n\r\n")
		})
	}
	_, port, _ := net.SplitHostPort(listenWithStatus("200 OK"))
	newProxiedCommand := func(proxy string, args ...string) *exec.Cmd {
		cmd := newSingleProbeCommand(t, args...)
		cmd.Env = append(cmd.Env, "HTTP_PROXY=http://u:s3cret@"+proxy, "NO_PROXY=", "no_proxy=")
		return cmd
	}
	proxy := listenWithStatus("502 Bad Gateway")
	for _, host := range []string{"127.0.0.1", "localhost", "LOCALHOST", ""} {
		assertWait(t, newProxiedCommand(proxy, "http://"+host+":"+port), 0, "ready")
	}
	// Only the proxy receives this name.
	assertWait(t, newProxiedCommand(proxy, "http://app.test"), 124, "status 502")
	closed, _ := testserver.FreeAddr()
	assertWait(t, newProxiedCommand(closed, "--gone", "http://app.test"), 124, "proxy: ")
}

func TestWaitQuotesServersSafely(t *testing.T) {
	t.Parallel()
	addr := testserver.Listen(t, "tcp", "127.0.0.1:0", func(c net.Conn) {
		_, _ = io.WriteString(c, "-ERR \x1b[2Jboo\a s3cret\r\n")
		testserver.Silent(c)
	})
	out := assertWait(t, newSingleProbeCommand(t, "redis://:s3cret@"+addr, "http://"+addr+"?s3cret"), 124, "ERR [2Jboo ***")
	for line := range strings.Lines(out) {
		if !strings.HasPrefix(line, "bide: ") || strings.ContainsAny(line, "\x1b\a\r") {
			t.Errorf("printed %q", line)
		}
	}
}

func TestWaitOnASilentServer(t *testing.T) {
	t.Parallel()
	addr := testserver.Listen(t, "tcp", "127.0.0.1:0", testserver.Silent)
	for _, scheme := range []string{"http", "postgres", "mysql", "redis"} {
		assertWait(t, newWaitCommand(t, "--gone", "-t", "0.3", scheme+"://"+addr), 124, "is not gone: still there: no response before --timeout (300ms)")
	}
	assertWait(t, newWaitCommand(t, "--attempt-timeout", "1", "-t", "2.8", "http://"+addr), 124, "is not ready: no response within --attempt-timeout (1s)")
}

func TestWaitForEachHostOfAList(t *testing.T) {
	t.Parallel()
	open := testserver.Listen(t, "tcp", "127.0.0.1:0", testserver.Silent)
	closed, err := testserver.FreeAddr()
	if err != nil {
		t.Fatal(err)
	}
	assertWait(t, newSingleProbeCommand(t, "amqp://u:s3cret@"+open+"/vhost", open+","+open), 0, "amqp://"+open+" is ready")
	assertWait(t, newSingleProbeCommand(t, "mongodb://u:s3cret@"+open+","+closed+"/app"), 124, closed+" is not ready: connection refused")
	assertWait(t, newSingleProbeCommand(t, "--any", "kafka://"+closed+","+open), 0, open+" is ready")
}
