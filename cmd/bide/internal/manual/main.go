// Command manual writes bide's man pages and shell completions into a directory,
// for the release archives and packages.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/bide/bide/cmd/bide/internal/commands"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manual DIRECTORY")
	}
	if err := writeFiles(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func writeFiles(outputDirectory string) error {
	man, completions := filepath.Join(outputDirectory, "man"), filepath.Join(outputDirectory, "completions")
	if err := errors.Join(os.MkdirAll(man, 0o755), os.MkdirAll(completions, 0o755)); err != nil {
		return err
	}
	root := commands.NewRoot()
	root.DisableAutoGenTag = true
	for _, cmd := range root.Commands() {
		preserveLayout(cmd)
	}
	return errors.Join(
		doc.GenManTree(root, &doc.GenManHeader{Source: "bide", Manual: "bide manual"}, man),
		root.GenBashCompletionFileV2(filepath.Join(completions, "bide.bash"), true),
		root.GenZshCompletionFile(filepath.Join(completions, "_bide")),
		root.GenFishCompletionFile(filepath.Join(completions, "bide.fish"), true),
	)
}

// preserveLayout stops the generator from reading help text, with its tables, as Markdown.
func preserveLayout(cmd *cobra.Command) {
	if cmd.Long != "" {
		cmd.Long = "```\n" + cmd.Long + "\n```"
	}
}
