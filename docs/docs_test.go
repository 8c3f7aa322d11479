// Package docs_test holds the manual to the product. What it does with a
// fenced block depends on the block's label:
//
//	go          must stand, line for line, in a Go file; "// …" skips ahead
//	sh          is run in an empty directory, and must succeed
//	console     its "$ " lines are run, and must print the rest (numbers aside,
//	            except from bide plan)
//	sh install  is run in a clone, with a home directory of its own
//	sh clone    is run in the repository
//	sh ci       must stand in .ci/run
//
// Programs that the samples name, such as curl, have stubs in testdata/bin.
package docs_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const root = ".."

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// listFiles returns the repository's files with an extension.
func listFiles(t *testing.T, extension string) (paths []string) {
	t.Helper()
	err := filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && slices.Contains([]string{".git", "testdata", "dist", "build"}, d.Name()) {
			return fs.SkipDir
		}
		if filepath.Ext(path) == extension {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil || len(paths) == 0 {
		t.Fatalf("no %s files: %v", extension, err)
	}
	return paths
}

type block struct{ location, label, text string }

var fence = regexp.MustCompile("(?ms)^```([^\n]*)\n(.*?)^```$")

// listBlocks returns the manual's blocks with a label, in order.
func listBlocks(t *testing.T, label string) (found []block) {
	t.Helper()
	for _, path := range listFiles(t, ".md") {
		text := readFile(t, path)
		for _, m := range fence.FindAllStringSubmatchIndex(text, -1) {
			b := block{fmt.Sprintf("%s:%d", filepath.Base(path), strings.Count(text[:m[0]], "\n")+1), text[m[2]:m[3]], text[m[4]:m[5]]}
			if !slices.Contains([]string{"go", "sh", "console", "sh install", "sh clone", "sh ci", "text", "mermaid"}, b.label) {
				t.Errorf("%s: nothing tests a block labelled %q", b.location, b.label)
			}
			if b.label == label {
				found = append(found, b)
			}
		}
	}
	if len(found) == 0 {
		t.Fatalf("no block is labelled %q", label)
	}
	return found
}

// normalizeCode drops blank lines, indentation and alignment.
func normalizeCode(code string) string {
	var b strings.Builder
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			b.WriteString("\n" + strings.Join(words, " ") + "\n")
		}
	}
	return b.String()
}

func TestGoSamples(t *testing.T) {
	var sources []string
	for _, path := range listFiles(t, ".go") {
		sources = append(sources, normalizeCode(readFile(t, path)))
	}
	for _, b := range listBlocks(t, "go") {
		if !slices.ContainsFunc(sources, func(source string) (found bool) {
			for part := range strings.SplitSeq(normalizeCode(b.text), normalizeCode("// …")) {
				if _, source, found = strings.Cut(source, part); !found {
					break
				}
			}
			return found
		}) {
			t.Errorf("%s is in no Go file:\n%s", b.location, b.text)
		}
	}
}

func TestCommandsThatCIRuns(t *testing.T) {
	script := readFile(t, filepath.Join(root, ".ci", "run"))
	for _, b := range listBlocks(t, "sh ci") {
		if !strings.Contains(script, "\n"+strings.TrimSpace(b.text)) {
			t.Errorf("%s: .ci/run does not run %s", b.location, b.text)
		}
	}
}

func TestLinks(t *testing.T) {
	link, heading := regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`), regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, path := range listFiles(t, ".md") {
		prose := regexp.MustCompile("`[^`\n]*`").ReplaceAllString(fence.ReplaceAllString(readFile(t, path), ""), "")
		for _, m := range link.FindAllStringSubmatch(prose, -1) {
			target := path
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(path), m[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if m[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(readFile(t, target), -1), func(h []string) bool {
				return "#"+strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == m[2]
			}) {
				t.Errorf("%s: %s has no heading %s", path, target, m[2])
			}
		}
	}
}
