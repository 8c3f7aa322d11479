// Package lazyregexp defers the compilation of package-level patterns, which
// would otherwise lengthen the start of every program that links them.
package lazyregexp

import (
	"regexp"
	"sync"
)

// New returns a function that compiles expression on its first call, and panics if it is invalid.
func New(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
