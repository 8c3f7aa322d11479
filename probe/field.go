package probe

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/bide/bide/internal/lazyregexp"
	"github.com/bide/bide/internal/redact"
)

// fieldSegmentPattern matches .key, [index], ["key"] or ['key']. A bare key
// excludes the operators of other query languages, which would never match.
var fieldSegmentPattern = lazyregexp.New(`^(?:\.([^.\[\]"'*?!<>~|()=]+)|\.?\[(?:(\d+)|"([^"]*)"|'([^']*)')\])`)

// parseFieldPath returns the keys and indexes of path, which may start with
// jq's "." or JSONPath's "$.".
func parseFieldPath(path string) (segments []string, err error) {
	rest := path
	if strings.HasPrefix(rest, "$.") || strings.HasPrefix(rest, "$[") {
		rest = rest[1:]
	}
	if !strings.HasPrefix(rest, ".") {
		rest = "." + rest
	}
	for rest != "" {
		match := fieldSegmentPattern().FindStringSubmatch(rest)
		if match == nil {
			return nil, fmt.Errorf(`bad field path %.80q: expected a form such as status, checks[0].ok or details["a.b"]`, redact.ShortenArgument(path))
		}
		segments, rest = append(segments, strings.Join(match[1:], "")), rest[len(match[0]):]
	}
	return segments, nil
}

func checkFields(body []byte, fields map[string]string, secrets redact.Secrets) error {
	document, err := decodeJSON(bytes.TrimPrefix(body, []byte("\ufeff")))
	if err != nil {
		return errors.New("the body is not JSON")
	}
	for _, path := range slices.Sorted(maps.Keys(fields)) {
		segments, _ := parseFieldPath(path) // HTTP.Err has validated it
		actual, found := lookUpField(document, segments)
		if !found {
			return fmt.Errorf("field %s is missing", path)
		}
		if expected := fields[path]; !matchesValue(actual, expected) {
			encoded, _ := json.Marshal(actual)
			return fmt.Errorf("field %s is %s, expected %s", path, formatExcerpt(string(encoded), secrets), expected)
		}
	}
	return nil
}

func decodeJSON(text []byte) (value any, err error) {
	if !json.Valid(text) { // a Decoder ignores trailing data
		return nil, errors.New("invalid JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

func lookUpField(value any, segments []string) (_ any, found bool) {
	for _, segment := range segments {
		switch container := value.(type) {
		case map[string]any:
			if value, found = container[segment]; !found {
				return nil, false
			}
		case []any:
			index, err := strconv.ParseUint(segment, 10, 31)
			if err != nil || int(index) >= len(container) {
				return nil, false
			}
			value = container[index]
		default:
			return nil, false
		}
	}
	return value, true
}

func matchesValue(actual any, expected string) bool {
	if actual == any(expected) {
		return true
	}
	literal, err := decodeJSON([]byte(expected))
	if err != nil {
		return false
	}
	actualNumber, isActualNumber := actual.(json.Number)
	expectedNumber, isExpectedNumber := literal.(json.Number)
	// Integers are compared as text, since float64 cannot tell large IDs apart.
	if isActualNumber && isExpectedNumber && strings.ContainsAny(string(actualNumber+expectedNumber), ".eE") {
		actualFloat, actualErr := actualNumber.Float64()
		expectedFloat, expectedErr := expectedNumber.Float64()
		return actualErr == nil && expectedErr == nil && actualFloat == expectedFloat
	}
	return reflect.DeepEqual(actual, literal)
}
