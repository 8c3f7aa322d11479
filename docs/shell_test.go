//go:build linux

package docs_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// runScript runs a script in a directory, and returns all that it printed.
func runScript(t *testing.T, directory, script string, env ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-c", "set -eo pipefail\n"+script)
	cmd.Dir, cmd.WaitDelay = directory, time.Second
	cmd.Env = append(cmd.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s\n%s", err, script, out)
	}
	return string(out)
}

func requirePrograms(t *testing.T, programs ...string) {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") == "" {
			t.Skip(err)
		}
	}
}

func TestShellSamples(t *testing.T) {
	requirePrograms(t, "bash", "tar", "gzip")
	bin := t.TempDir()
	runScript(t, root, `go build -o "$BIN/bide" ./cmd/bide && cp docs/testdata/bin/* "$BIN"`, "BIN="+bin)
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(server.Close)
	address := server.Listener.Addr().String()
	placeholders := strings.NewReplacer("db:5432", address, "api:8080", address, "./server", "server")
	runSample := func(t *testing.T, script string) string {
		t.Parallel()
		return runScript(t, t.TempDir(), placeholders.Replace(script), "PATH="+bin+":"+os.Getenv("PATH"), "DATABASE_URL=tcp://"+address)
	}

	for _, b := range listBlocks(t, "sh") {
		t.Run(b.location, func(t *testing.T) { runSample(t, b.text) })
	}
	for _, b := range listBlocks(t, "console") {
		t.Run(b.location, func(t *testing.T) {
			script, expected := "set +e\n", ""
			for line := range strings.Lines(b.text) {
				if command, ok := strings.CutPrefix(line, "$ "); ok {
					script += command
				} else {
					expected += line
				}
			}
			got := runSample(t, script+"true")
			if !strings.Contains(script, "bide plan") {
				got, expected = maskNumbers(got), maskNumbers(expected)
			}
			if got != expected {
				t.Errorf("%s printed:\n%s\nwant:\n%s", script, got, expected)
			}
		})
	}
}

// maskNumbers blanks out the times, which differ from run to run.
func maskNumbers(text string) string {
	return regexp.MustCompile(`\d{4}-\d\d-\d\dT[^"]*|[\d.]+(ns|µs|ms|s)\b|\d+\.\d+(e-\d+)?`).ReplaceAllString(text, "N")
}

func TestFirstRun(t *testing.T) {
	requirePrograms(t, "bash")
	for _, b := range listBlocks(t, "sh clone") {
		out := runScript(t, root, b.text)
		if !regexp.MustCompile(`(?s)attempt 1.*timed out[^\n]*attempt 2.*\ndone\n`).MatchString(out) {
			t.Errorf("%s printed:\n%s", b.location, out)
		}
	}
}

// TestInstalling follows install.md as a new user would, on the last commit.
func TestInstalling(t *testing.T) {
	if os.Getenv("CI") == "" {
		t.Skip("this fetches modules; set CI to run it")
	}
	t.Parallel()
	home := t.TempDir()
	clone := filepath.Join(home, "clone")
	// A home and settings of its own, but the same caches and proxy.
	env := strings.Split(strings.TrimSpace(runScript(t, root, `for v in GOCACHE GOMODCACHE GOPROXY GOSUMDB GOTOOLCHAIN; do echo "$v=$(go env $v)"; done`)), "\n")
	env = append(env, "HOME="+home, "GIT_CONFIG_GLOBAL="+home+"/gitconfig", "GOENV="+home+"/goenv", "GOBIN="+home+"/bin", "GOFLAGS=", "CLONE="+clone)
	runScript(t, root, `git init -q "$CLONE" && git -C "$CLONE" fetch -q "$PWD" HEAD && git -C "$CLONE" checkout -q -B main FETCH_HEAD`, "CLONE="+clone)

	var script strings.Builder
	for _, b := range listBlocks(t, "sh install") {
		script.WriteString(b.text + `"$GOBIN/bide" --version` + "\n")
	}
	script.WriteString(`cp "$CLONE"/durable/examples/webhook/main.go . && go mod tidy && go build -o /dev/null .`)
	// Alone in a module, each nested module must compile with the root commit that it pins.
	script.WriteString(`
for module in durable grpcretry otelbide; do
	cd "$(mktemp -d)" && go mod init example.com/alone
	go get "github.com/bide/bide/$module@main"
	go build "github.com/bide/bide/$module"
done`)
	out := runScript(t, clone, script.String(), append(env, "TMPDIR="+home)...)

	commit := runScript(t, clone, `printf %.12s "$(git rev-parse HEAD)"`)
	tag := strings.TrimSpace(runScript(t, root, "git tag --points-at HEAD | head -1"))
	versions := regexp.MustCompile(`bide version (.*)`).FindAllStringSubmatch(out, -1)
	for _, v := range versions {
		if !strings.HasSuffix(v[1], commit) && v[1] != tag {
			t.Errorf("%s, at commit %s", v[0], commit)
		}
	}
	if len(versions) == 0 {
		t.Errorf("no version in:\n%s", out)
	}
}
