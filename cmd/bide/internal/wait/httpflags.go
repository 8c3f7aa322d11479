package wait

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/bide/bide/cmd/bide/internal/cli"
	"github.com/bide/bide/cmd/bide/internal/wait/inputfile"
	"github.com/bide/bide/internal/lazyregexp"
	"github.com/bide/bide/probe"
)

// findHTTPFlag returns the name of an HTTP flag that was given, or "".
func (f *flags) findHTTPFlag() string {
	for _, name := range []string{"status", "body", "field", "header", "no-redirects", "unix-socket"} {
		if f.set.Changed(name) {
			return name
		}
	}
	return ""
}

func validateRequest(request probe.HTTP) error {
	request.URL = "http://localhost"
	return request.Err()
}

// fieldPattern splits at the first = or == outside a quoted key.
var fieldPattern = lazyregexp.New(`(?s)^\s*((?:\["[^"]*"\]|\['[^']*'\]|[^=])*?)\s*==?\s*(.*?)\s*$`)

// addField adds to the map, so that the flag may be repeated.
func (f *flags) addField(text string) (map[string]string, error) {
	match := fieldPattern().FindStringSubmatch(text)
	if match == nil {
		return nil, errors.New("expected PATH=VALUE, as in status=UP")
	}
	path, value := match[1], match[2]
	fields := map[string]string{path: value}
	if err := validateRequest(probe.HTTP{Fields: fields}); err != nil {
		return nil, err
	}
	if previous, isRepeated := f.http.Fields[path]; isRepeated && previous != value {
		return nil, fmt.Errorf("%s cannot have two values", path)
	}
	maps.Copy(fields, f.http.Fields)
	return fields, nil
}

// addStatuses adds to the list, so that the flag may be repeated.
func (f *flags) addStatuses(text string) ([]int, error) {
	codes, invalidWord := cli.ParseRanges(text, 100, 999)
	if codes == nil {
		return nil, fmt.Errorf("bad status %q: expected a form such as 200, 200-204 or 2xx", invalidWord)
	}
	return append(f.http.Status, codes...), nil
}

// parseBody makes ^ and $ work on lines, or ^ok$ would miss "ok\n" and "ok\r\n".
func parseBody(text string) (*regexp.Regexp, error) {
	pattern, err := syntax.Parse(text, syntax.Perl&^syntax.OneLine)
	if err != nil {
		return nil, err
	}
	allowCR(pattern)
	return regexp.Compile(pattern.String())
}

func allowCR(re *syntax.Regexp) {
	for _, sub := range re.Sub {
		allowCR(sub)
	}
	if re.Op == syntax.OpEndLine {
		end, _ := syntax.Parse(`(?m:\r?$)`, syntax.Perl)
		*re = *end
	}
}

// parseHeaders quotes no header in its errors, because headers carry tokens.
func parseHeaders(arguments []string, stdin io.Reader) (http.Header, error) {
	header := http.Header{}
	for _, argument := range arguments {
		var err error
		if path, isFile := strings.CutPrefix(argument, "@"); isFile {
			err = addHeaderFile(header, path, stdin)
		} else {
			err = addHeader(header, argument)
		}
		if err != nil {
			return nil, err
		}
	}
	return header, nil
}

func addHeader(header http.Header, line string) error {
	name, value, hasColon := strings.Cut(line, ":")
	if !hasColon {
		return errors.New("expected 'Name: value'")
	}
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	header.Add(name, value)
	return validateRequest(probe.HTTP{Header: http.Header{name: {value}}})
}

var lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// addHeaderFile skips blank lines and comments. The path "-" is stdin.
func addHeaderFile(header http.Header, path string, stdin io.Reader) (err error) {
	var text []byte
	if path == "-" {
		path = "standard input"
		text, err = inputfile.DecodeText(path, stdin)
	} else {
		text, err = inputfile.ReadText(path)
	}
	if err != nil {
		return err
	}
	lineNumber, headerCount := 0, 0
	for line := range strings.Lines(lineEndings.Replace(string(text))) {
		lineNumber++
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		if headerCount++; headerCount > maxHeaderCount {
			return fmt.Errorf("%s contains more than %d headers", path, maxHeaderCount)
		}
		if err := addHeader(header, line); err != nil {
			return fmt.Errorf("%s, line %d: %w", path, lineNumber, err)
		}
	}
	if headerCount == 0 {
		return fmt.Errorf("%s contains no header", path)
	}
	return nil
}

const maxHeaderCount = 1000
