package measure

import (
	"math"
	"strconv"
)

// A Unit is the unit of a measurement.
type Unit uint8

// The units.
const (
	Nanoseconds Unit = iota
	Bytes
	Count
	Percent
	PerSecond // the only unit in which higher is better
)

func (u Unit) formatValue(v float64) string {
	step, suffixes := 1000.0, []string{""}
	switch u {
	case Nanoseconds:
		suffixes = []string{" ns", " µs", " ms", " s"}
	case Bytes:
		step, suffixes = 1024, []string{" B", " KiB", " MiB", " GiB"}
	case Count:
		return strconv.FormatFloat(math.Round(v*100)/100, 'f', -1, 64)
	case Percent:
		suffixes = []string{"%"}
	case PerSecond:
		suffixes = []string{"/s"}
	}
	for len(suffixes) > 1 && math.Abs(v) >= step {
		v, suffixes = v/step, suffixes[1:]
	}
	return formatNumber(v) + suffixes[0]
}

// formatNumber formats v to three significant digits.
func formatNumber(v float64) string {
	decimals := 0
	if a := math.Abs(v); a < 9.995 {
		decimals = 2
	} else if a < 99.95 {
		decimals = 1
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}

// getCost converts r's value to one in which lower is better.
func (r Result) getCost() float64 {
	if r.Unit == PerSecond {
		return 1 / r.Value
	}
	return r.Value
}
