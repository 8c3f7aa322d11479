package measure

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// A Target checks the result named [Bide] among those of one case. It returns
// the actual and the expected value; expected is empty for [Report].
type Target func(results []Result) (actual, expected string, met bool)

func findResult(results []Result, name string) Result {
	i := slices.IndexFunc(results, func(r Result) bool { return r.Name == name })
	if i < 0 {
		panic("no result is named " + name)
	}
	return results[i]
}

func findBest(results []Result, names []string, getValue func(Result) float64) Result {
	var candidates []Result
	for _, name := range names {
		candidates = append(candidates, findResult(results, name))
	}
	return slices.MinFunc(candidates, func(a, b Result) int { return cmp.Compare(getValue(a), getValue(b)) })
}

// Better requires bide to be at least factor times better than the best of peers.
func Better(factor float64, peers ...string) Target {
	return func(results []Result) (string, string, bool) {
		best := findBest(results, peers, Result.getCost)
		ratio := best.getCost() / findResult(results, Bide).getCost()
		return fmt.Sprintf("%s× as good as %s", formatNumber(ratio), best.Name), fmt.Sprintf("at least %g×", factor), ratio >= factor
	}
}

// Within requires bide to cost at most factor times the best of peers.
func Within(factor float64, peers ...string) Target {
	return func(results []Result) (string, string, bool) {
		best := findBest(results, peers, Result.getCost)
		ratio := findResult(results, Bide).getCost() / best.getCost()
		return fmt.Sprintf("%s× the cost of %s", formatNumber(ratio), best.Name), fmt.Sprintf("at most %g×", factor), ratio <= factor
	}
}

// Report shows how bide compares with the best of peers, and sets no target.
func Report(peers ...string) Target {
	return func(results []Result) (string, string, bool) {
		actual, _, better := Better(1, peers...)(results)
		if !better {
			actual, _, _ = Within(1, peers...)(results)
		}
		return actual, "", true
	}
}

// AtMost requires bide's value to be at most limit.
func AtMost(limit float64) Target {
	return func(results []Result) (string, string, bool) {
		r := findResult(results, Bide)
		return r.Unit.formatValue(r.Value), "at most " + r.Unit.formatValue(limit), r.Value <= limit
	}
}

// roundAllocs rounds r.Allocs to hide the runtime's background allocations.
func roundAllocs(r Result) float64 { return math.Round(r.Allocs*10) / 10 }

// Allocs requires at most limit allocations per operation of bide.
func Allocs(limit float64) Target {
	return func(results []Result) (string, string, bool) {
		n := roundAllocs(findResult(results, Bide))
		return fmt.Sprintf("%g allocations", n), fmt.Sprintf("at most %g", limit), n >= 0 && n <= limit
	}
}

// FewerAllocs requires bide to allocate less often than any of peers.
func FewerAllocs(peers ...string) Target {
	return func(results []Result) (string, string, bool) {
		n, best := roundAllocs(findResult(results, Bide)), findBest(results, peers, roundAllocs)
		return fmt.Sprintf("%g allocations", n), fmt.Sprintf("fewer than %s's %g", best.Name, roundAllocs(best)), n < roundAllocs(best)
	}
}
