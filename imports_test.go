//go:build !windows

// These tests run the go command, which Wine cannot. The result is the same everywhere.

package bide_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// TestImportsPointDown keeps the libraries free of other modules, and in layers.
func TestImportsPointDown(t *testing.T) {
	const module = "github.com/bide/bide"
	for pkg, below := range map[string][]string{
		"backoff":   {},
		"":          {"backoff"},
		"httpretry": {"", "backoff"},
		"probe":     {"", "backoff"},
		"proc":      {"", "backoff"},
		"sqlretry":  {"", "backoff"},
		"statem":    {"", "backoff"},
	} {
		for _, system := range []string{"linux", "darwin", "windows"} {
			cmd := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", "./"+pkg)
			cmd.Env = append(os.Environ(), "GOOS="+system)
			out, err := cmd.Output()
			if err != nil || !strings.Contains(string(out), module) {
				t.Fatalf("%v: %v: %s", cmd, err, out)
			}
			for path := range strings.FieldsSeq(string(out)) {
				rest, isInModule := strings.CutPrefix(path, module)
				top, _, _ := strings.Cut(strings.TrimPrefix(rest, "/"), "/")
				if allowed := isInModule && (top == pkg || rest == "/internal/redact" || rest == "/internal/lazyregexp" || rest == "/internal/configfile" || slices.Contains(below, top)); !allowed && !strings.HasPrefix(path, "golang.org/x/sys/") {
					t.Errorf("on %s, ./%s imports %s", system, pkg, path)
				}
			}
		}
	}
}

// TestRootModuleRequirements keeps an import of bide from changing the versions
// of a user's other dependencies.
func TestRootModuleRequirements(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "mod", "edit", "-json", "go.mod").Output()
	if err != nil {
		t.Fatal(err)
	}
	var modFile struct{ Require []struct{ Path string } }
	if err := json.Unmarshal(out, &modFile); err != nil {
		t.Fatal(err)
	}
	var required []string
	for _, module := range modFile.Require {
		required = append(required, module.Path)
	}
	if expected := []string{"go.uber.org/goleak", "golang.org/x/sys", "pgregory.net/rapid"}; !slices.Equal(required, expected) {
		t.Errorf("go.mod requires %v, expected %v", required, expected)
	}
}
