// Following a container's CPU limit and naming memory mappings slow every start.
//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0
//go:debug decoratemappings=0

// Command bide retries programs, times them out, waits for services, and shows
// what a schedule will do. Run "bide help" for its manual.
//
// The subcommands are listed in internal/commands.
package main

import (
	"os"

	"github.com/bide/bide/cmd/bide/internal/commands"
)

func main() { os.Exit(commands.Run(os.Args)) }
