// Package configfile decodes the values of a configuration file, so that JSON
// and YAML are read by the same rules, without importing a YAML library.
package configfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// NormalizeKey makes max_attempts, max-attempts and maxAttempts the same key.
func NormalizeKey(key string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, key)
}

// IsNull reports whether data is JSON's null.
func IsNull(data []byte) bool { return string(bytes.TrimSpace(data)) == "null" }

// DecodeScalar returns the text of a JSON string, number or boolean.
func DecodeScalar(data []byte) (string, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	token, err := decoder.Token()
	if _, isDelimiter := token.(json.Delim); err != nil || token == nil || isDelimiter {
		return "", errors.New("expected a single value, not a list, a mapping or null")
	}
	return fmt.Sprint(token), nil
}

// An Entry is a key of a mapping, with its value as JSON.
type Entry struct {
	Key   string
	Value json.RawMessage
}

// DecodeMapping returns the entries of a JSON object in order. Unlike a map,
// that shows a repeated key.
func DecodeMapping(data []byte) ([]Entry, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if token, _ := decoder.Token(); token != json.Delim('{') || !json.Valid(data) {
		return nil, errors.New("expected a mapping of keys to values")
	}
	var entries []Entry
	for decoder.More() {
		key, keyErr := decoder.Token()
		entry := Entry{Key: fmt.Sprint(key)}
		if err := errors.Join(keyErr, decoder.Decode(&entry.Value)); err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// UnmarshalYAML decodes a YAML value through a library's unmarshal callback,
// and passes it to target as JSON.
func UnmarshalYAML(unmarshal func(any) error, target json.Unmarshaler) error {
	var value any
	if err := unmarshal(&value); err != nil {
		return err
	}
	data, err := json.Marshal(convertToJSON(value))
	if err != nil {
		return err
	}
	return target.UnmarshalJSON(data)
}

// convertToJSON replaces what YAML has and JSON lacks, such as keys that are
// not strings and .inf, with text.
func convertToJSON(value any) any {
	switch value := value.(type) {
	case nil:
		return nil
	case map[string]any:
		return convertMapping(value)
	case map[any]any:
		return convertMapping(value)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = convertToJSON(item)
		}
		return items
	}
	return fmt.Sprint(value)
}

func convertMapping[K comparable](mapping map[K]any) map[string]any {
	converted := make(map[string]any, len(mapping))
	for key, value := range mapping {
		converted[fmt.Sprint(key)] = convertToJSON(value)
	}
	return converted
}
