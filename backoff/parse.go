package backoff

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

const maxTextLength = 64 << 10

var errTextTooLong = errors.New("the schedule is too long: the maximum is 64 KiB")

// Parse reads a schedule's text form: the mode, and then key=value words in
// any order and letter case, separated by spaces or commas.
//
//	exponential 100ms cap=10s random=always max-attempts=5
//	custom 1s, 5s, 30s
//
// A bare duration right after the mode is the first pause; after "custom",
// bare durations are the list. A duration in place of the mode is a constant
// pause, and "default" is the zero Schedule. The keys are basis, scale, first,
// offset, jitter, random, seed, cap, max-attempts, max-retries and max-elapsed.
// Each but first has a method of that name, and the limits may be "unlimited".
// Durations are read by [ParseDuration]. The text may be up to 64 KiB long.
func Parse(text string) (Schedule, error) {
	if len(text) > maxTextLength {
		return Schedule{}, errTextTooLong
	}
	words := splitWords(text)
	if len(words) == 0 {
		return Schedule{}, errors.New(`the schedule is empty: expected a mode and its options, as in "exponential 1s cap=30s"`)
	}
	modeName, hasMode := words[0], !startsWithNumber(words[0])
	if hasMode {
		words = words[1:]
	} else {
		modeName = ModeConstant.String()
	}
	b, err := newBuilder(modeName)
	if err != nil {
		return Schedule{}, err
	}
	for i, word := range words {
		if err := parseWord(b, word, i == 0); err != nil {
			return Schedule{}, err
		}
	}
	// These keys suggest growing pauses, and would have no effect on constant ones.
	if !hasMode && (b.hasKey(keyBasis) || b.hasKey(keyCap)) {
		return Schedule{}, fmt.Errorf(`%s needs a mode before it, as in "exponential 1s cap=30s": expected %s`, quoteWord(words[0]), formatAlternatives(modeNames))
	}
	return b.buildSchedule()
}

func parseWord(b *builder, word string, followsMode bool) error {
	key, value, hasKey := strings.Cut(word, "=")
	switch {
	case hasKey:
		return b.setOption(key, value)
	case !startsWithNumber(word):
		return fmt.Errorf("unknown word %s: expected key=value, where the key is %s", quoteWord(word), formatAlternatives(keys))
	case b.schedule.mode == ModeCustom:
		return b.appendPause(word)
	case !followsMode:
		return fmt.Errorf("%s needs a key (%s): only the word after the mode may omit it", quoteWord(word), formatAlternatives(keys))
	}
	return b.setOption(keyFirst, word)
}

func startsWithNumber(word string) bool { return strings.IndexAny(word, "0123456789.+-") == 0 }

// splitWords splits text at separators, and rejoins "key = value" and "5 min".
func splitWords(text string) []string {
	fields := strings.FieldsFunc(text, func(r rune) bool {
		return r == ',' || r == ';' || r == '\uFEFF' || unicode.IsSpace(r)
	})
	words := fields[:0]
	for _, field := range fields {
		if n := len(words); n > 0 && continuesWord(words[n-1], field) {
			words[n-1] += field
		} else {
			words = append(words, field)
		}
	}
	return words
}

func continuesWord(word, field string) bool {
	if last := word[len(word)-1]; last >= '0' && last <= '9' && (field == "%" || parseUnit(strings.ToLower(field)) != 0) {
		return true
	}
	equalsIndex := strings.IndexByte(word, '=')
	if equalsIndex < 0 {
		return field[0] == '='
	}
	return equalsIndex == len(word)-1 && !strings.Contains(field, "=")
}

// UnmarshalText sets s to the schedule that [Parse] reads from text. On an
// error it leaves s unchanged.
func (s *Schedule) UnmarshalText(text []byte) error {
	parsed, err := Parse(string(text))
	if err == nil {
		*s = parsed
	}
	return err
}
