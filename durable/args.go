package durable

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unicode/utf8"
)

const maxArgsSize = 1 << 20

// encodeArgs returns args as JSON that a worker is sure to be able to read.
func encodeArgs[A any](args A) (string, error) {
	text, err := marshalArgs(&args)
	if err != nil {
		return "", fmt.Errorf("cannot encode the arguments: %w", err)
	}
	if len(text) > maxArgsSize {
		return "", fmt.Errorf("the arguments take %d bytes as JSON, and the limit is 1 MiB", len(text))
	}
	var decoded A
	if err := json.Unmarshal(text, &decoded); err != nil {
		return "", fmt.Errorf("the arguments could not be read back: %w", err)
	}
	// encoding/json silently writes this escape for each byte that is not
	// UTF-8. It writes the character itself plainly, so a second pass differs.
	isCorrupted := !utf8.Valid(text)
	if bytes.Contains(text, []byte(`\ufffd`)) {
		reencoded, _ := marshalArgs(&decoded)
		isCorrupted = isCorrupted || !bytes.Equal(text, reencoded)
	}
	if isCorrupted {
		return "", errors.New("the arguments contain a string that is not UTF-8: use []byte for binary data")
	}
	if long := findLongNumbers(text); len(long) > 0 {
		if reencoded, _ := marshalArgs(&decoded); !slices.Equal(long, findLongNumbers(reencoded)) {
			return "", errors.New("the arguments contain a number that would come back rounded: give it a type such as int64, not any")
		}
	}
	return string(text), nil
}

// findLongNumbers returns the runs of digits that a float64 may not hold, sorted
// because a struct inside an any comes back as a map, in another order.
func findLongNumbers(text []byte) (long []string) {
	for digits := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r < '0' || r > '9' }) {
		if len(digits) > 15 {
			long = append(long, string(digits))
		}
	}
	slices.Sort(long)
	return long
}

// marshalArgs leaves <, > and & alone, so that a json.RawMessage keeps them.
func marshalArgs[T any](v *T) ([]byte, error) {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	err := e.Encode(v)
	return bytes.TrimSuffix(b.Bytes(), []byte("\n")), err
}

// checkArgs refuses a struct that encoding/json would store as {}.
func checkArgs(t reflect.Type) error {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	p := reflect.PointerTo(t)
	if t.Kind() != reflect.Struct || t.NumField() == 0 ||
		p.Implements(reflect.TypeFor[json.Marshaler]()) || p.Implements(reflect.TypeFor[encoding.TextMarshaler]()) ||
		slices.ContainsFunc(reflect.VisibleFields(t), reflect.StructField.IsExported) {
		return nil
	}
	return fmt.Errorf("%v has no exported field, so none of it would be stored", t)
}
