// Command bench benchmarks bide against its peers and against hand-written code.
//
//	go run . [-check] GROUP…
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/bide/bide/bench/adapters"
	"github.com/bide/bide/bench/command"
	"github.com/bide/bide/bench/durable"
	"github.com/bide/bide/bench/faults"
	"github.com/bide/bide/bench/http"
	"github.com/bide/bide/bench/measure"
	"github.com/bide/bide/bench/retry"
	"github.com/bide/bide/bench/statem"
	"github.com/bide/bide/bench/wait"
)

type group struct {
	name string
	run  func(*measure.Table)
}

var groups = []group{
	{"faults", faults.Run},
	{"retry", retry.Run},
	{"statem", statem.Run},
	{"command", command.Run},
	{"durable", durable.Run},
	{"http", http.Run},
	{"wait", wait.Run},
	{"adapters", adapters.Run},
}

func main() {
	check := flag.Bool("check", false, "exit with status 1 if a target is missed")
	flag.Usage = exitWithUsage
	flag.Parse()

	var selectedGroups []group
	for _, name := range flag.Args() {
		i := slices.IndexFunc(groups, func(g group) bool { return g.name == name })
		switch {
		case name == "all":
			selectedGroups = append(selectedGroups, groups...)
		case i >= 0:
			selectedGroups = append(selectedGroups, groups[i])
		default:
			fmt.Fprintf(os.Stderr, "unknown group %q\n", name)
			exitWithUsage()
		}
	}
	if len(selectedGroups) == 0 {
		exitWithUsage()
	}

	var table measure.Table
	for _, g := range selectedGroups {
		table.Group(g.name)
		g.run(&table)
	}
	fmt.Printf("\n%d missed, of %d targets\n", table.Misses, table.Targets)
	if *check && table.Misses > 0 {
		os.Exit(1)
	}
}

func exitWithUsage() {
	var names []string
	for _, g := range groups {
		names = append(names, g.name)
	}
	fmt.Fprintf(os.Stderr, "usage: go run . [-check] GROUP…\ngroups: %s, all\n", strings.Join(names, ", "))
	flag.PrintDefaults()
	os.Exit(2)
}
