package cli

import (
	"github.com/spf13/cobra"

	"github.com/bide/bide/cmd/bide/internal/ui"
)

// AddMessageFlags gives cmd the flags -q and --json, which [NewPrinter] obeys.
func AddMessageFlags(cmd *cobra.Command) {
	cmd.Flags().BoolP("quiet", "q", false, "print no messages, except why bide itself failed")
	cmd.Flags().Bool("json", false, "print messages as JSON lines")
}

// NameAnnotation is the key under which a command's Annotations may give the
// name that starts its messages.
const NameAnnotation = "messages-from"

// NewPrinter returns a printer on cmd's standard error, in the form that its
// flags ask for.
func NewPrinter(cmd *cobra.Command) *ui.Printer {
	// A command without these flags gets their defaults.
	quiet, _ := cmd.Flags().GetBool("quiet")
	json, _ := cmd.Flags().GetBool("json")
	return ui.New(cmd.ErrOrStderr(), ui.Options{Quiet: quiet, JSON: json, Name: cmd.Annotations[NameAnnotation]})
}

// NewWarningHandler returns a function that prints a warning.
func NewWarningHandler(p *ui.Printer) func(error) {
	return func(err error) { p.Print(ui.Message{Style: ui.StyleWarning, Text: err.Error(), Event: "warning"}) }
}
