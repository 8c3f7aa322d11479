package backoff

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// String returns the text form, which [Parse] reads back. A [Func] has none,
// and shows as "custom (func)".
func (s Schedule) String() string {
	s.resolveZero()
	words := wordList{s.mode.String()}
	switch {
	case s.custom != nil && s.custom.fn != nil:
		words = append(words, "(func)")
	case s.custom != nil:
		for _, d := range s.custom.list {
			words = append(words, FormatDuration(d))
		}
		words.addOption(s.hasFlag(hasFirst), keyFirst, FormatDuration(s.unit))
	case s.hasFlag(hasFirst):
		words = append(words, FormatDuration(s.unit))
	}
	words.addOption(s.basis != defaultBasis, keyBasis, strconv.FormatFloat(s.basis, 'g', -1, 64))
	words.addOption(!s.hasFlag(hasFirst) && s.unit != defaultScale, keyScale, FormatDuration(s.unit))
	words.addOption(s.offset != 0, keyOffset, FormatDuration(s.offset))
	words.addOption(s.jitter != 0, keyJitter, FormatDuration(s.jitter))
	words.addOption(s.jitterPercent != 0, keyJitter, strconv.FormatFloat(s.jitterPercent, 'g', -1, 64)+"%")
	words.addOption(s.cap != 0, keyCap, FormatDuration(s.cap))
	words.addOption(s.random != RandomNone, keyRandom, s.random.String())
	return strings.Join(append(words, s.formatLimits()...), " ")
}

// formatLimits returns the words for the seed and the limits.
func (s *Schedule) formatLimits() (words wordList) {
	words.addOption(s.hasFlag(hasSeed), keySeed, strconv.FormatUint(s.seed, 10))
	words.addOption(s.hasFlag(hasMaxAttempts), keyMaxAttempts, formatCount(s.maxAttempts))
	words.addOption(s.hasFlag(hasMaxRetries), keyMaxRetries, formatCount(s.maxRetries))
	words.addOption(s.hasFlag(hasMaxElapsed) && s.maxElapsed != maxDuration, keyMaxElapsed, FormatDuration(s.maxElapsed))
	words.addOption(s.maxElapsed == maxDuration, keyMaxElapsed, unlimited)
	words.addOption(s.hasFlag(drawsMinimum), "bound", "least")
	words.addOption(s.hasFlag(drawsMaximum), "bound", "greatest")
	return words
}

func formatCount(n int) string {
	if n == Unlimited {
		return unlimited
	}
	return strconv.Itoa(n)
}

// MarshalText returns the text form, which for the zero Schedule is "default",
// so that it reads back as zero. It refuses a schedule that could not be read
// back: an invalid one, a [Func], one of [Schedule.Bounds], or a list past
// the 64 KiB of [Parse].
func (s Schedule) MarshalText() ([]byte, error) {
	if err := s.Err(); err != nil {
		return nil, err
	}
	if s.custom != nil && s.custom.fn != nil {
		return nil, errors.New("a schedule made from a function has no text form")
	}
	if s.hasFlag(drawsMinimum | drawsMaximum) {
		return nil, errors.New("a schedule's bound has no text form")
	}
	text := s.String()
	if s.IsDefault() {
		text = strings.Join(append([]string{defaultModeName}, s.formatLimits()...), " ")
	}
	if len(text) > maxTextLength {
		return nil, fmt.Errorf("the schedule's text form is %d bytes long: the maximum is 64 KiB", len(text))
	}
	return []byte(text), nil
}

type wordList []string

func (w *wordList) addOption(isSet bool, key, value string) {
	if isSet {
		*w = append(*w, key+"="+value)
	}
}
