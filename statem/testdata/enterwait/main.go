// This program must not compile: each enter handler tries to leave its state.
package main

import "github.com/bide/bide/statem"

type entry = statem.Entry[int, int, int]

var (
	wait statem.Wait[int, int]
	turn *statem.Turn[int, int, int]
)

func main() {
	var spec statem.Spec[int, int, int]
	spec.Enter = func(t *entry, _ int) statem.Stay { return t.Wait(&wait) }
	spec.Enter = func(t *entry, _ int) statem.Stay { return t.Goto(1) }
	spec.Enter = func(*entry, int) statem.Stay { return turn.Wait(&wait) }
}
