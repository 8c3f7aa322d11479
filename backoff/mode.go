package backoff

import (
	"math"
	"strconv"
)

// A Mode is the curve f along which pauses grow.
type Mode uint8

// The modes. The text form spells them in lower case, without "Mode".
const (
	ModeImmediate   Mode = iota + 1 // f(n) = 0
	ModeConstant                    // f(n) = basis
	ModeLinear                      // f(n) = basis × n
	ModeExponential                 // f(n) = basisⁿ
	ModePolynomial                  // f(n) = n to the power of basis
	ModeFibonacci                   // f(n) = the nth Fibonacci number
	ModeCustom                      // f(n) = the nth value of a list or function, in seconds
)

var modeNames = []string{"immediate", "constant", "linear", "exponential", "polynomial", "fibonacci", "custom"}

// String returns the mode's name in the text form.
func (m Mode) String() string { return formatEnum(modeNames, int(m)-1, int(m)) }

func formatEnum(names []string, index, value int) string {
	if index < 0 || index >= len(names) {
		return strconv.Itoa(value)
	}
	return names[index]
}

// computeBasePause returns scale × f(n) in nanoseconds, or false past the end of a custom
// schedule. The result may be infinite, and is NaN for 0 × ∞.
func (s *Schedule) computeBasePause(n int) (float64, bool) {
	// A unit given as the first pause already holds the factor f(1).
	unit, basis, power := float64(s.unit), s.basis, n
	if s.hasFlag(hasFirst) {
		basis, power = 1, n-1
	}
	switch s.mode {
	case ModeConstant:
		return unit * basis, true
	case ModeLinear:
		return unit * basis * float64(n), true
	case ModeExponential:
		return unit * math.Pow(s.basis, float64(power)), true
	case ModePolynomial:
		return unit * math.Pow(float64(n), s.basis), true
	case ModeFibonacci:
		return unit * fibonacci[min(n, len(fibonacci)-1)], true
	case ModeCustom:
		d, ok := s.custom.getPause(n)
		listUnit := 1e9
		if s.hasFlag(hasFirst) {
			first, _ := s.custom.getPause(1)
			listUnit = float64(first)
		}
		return float64(d) * (unit / listUnit), ok
	}
	return 0, true
}

// fibonacci ends with the first number that overflows a Duration.
var fibonacci = func() (f [94]float64) {
	a, b := uint64(0), uint64(1)
	for i := range f {
		f[i], a, b = float64(a), b, a+b
	}
	return f
}()
