package cli

import (
	"strconv"
	"strings"
)

// ParseRanges reads numbers and ranges from minNumber to maxNumber, separated by commas or
// spaces: "1,75,100-110". "4xx" is 400-499. It returns the numbers in order,
// or else nil and the word that is wrong.
func ParseRanges(text string, minNumber, maxNumber int) (numbers []int, bad string) {
	spaced := strings.Join(strings.Fields(strings.ReplaceAll(text, ",", " ")), " ")
	isSelected := make([]bool, maxNumber+1)
	for word := range strings.SplitSeq(strings.ReplaceAll(spaced, " - ", "-"), " ") {
		first, last, isRange := strings.Cut(word, "-")
		if class, ok := strings.CutSuffix(strings.ToLower(word), "xx"); ok {
			first, last = class+"00", class+"99"
		} else if !isRange {
			last = first
		}
		low, badLow := strconv.Atoi(first)
		high, badHigh := strconv.Atoi(last)
		if badLow != nil || badHigh != nil || low < minNumber || low > high || high > maxNumber {
			return nil, word
		}
		for n := low; n <= high; n++ {
			isSelected[n] = true
		}
	}
	for n, in := range isSelected {
		if in {
			numbers = append(numbers, n)
		}
	}
	return numbers, ""
}
