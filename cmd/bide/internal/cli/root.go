// Package cli holds the root command and what its subcommands share: flags,
// exit statuses, and the reporting of errors.
package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bide/bide/cmd/bide/internal/ui"
	"github.com/bide/bide/internal/redact"
)

// NewRoot returns the root command, above the given subcommands.
func NewRoot(subcommands ...*cobra.Command) *cobra.Command {
	root := &cobra.Command{
		Use:   "bide",
		Short: "Retry programs, time them out, and wait for services",
		Example: `  bide retry curl -fsS https://example.com/
  bide timeout 30s make test
  bide wait db:5432 -- ./server
  bide plan 'exponential 1s cap=30s'`,
		Version:       GetVersion(),
		Args:          cobra.ArbitraryArgs,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(root *cobra.Command, args []string) error {
			if len(args) == 0 {
				root.SetOut(root.ErrOrStderr())
				return errors.Join(root.Help(), NewExitError(StatusFailed, nil))
			}
			return newUnknownCommandError(root, args[0])
		},
	}
	// Or a flag meant for a misspelt command would be blamed in its place.
	root.Flags().SetInterspersed(false)
	root.SetFlagErrorFunc(explainFlagError)
	root.SetUsageFunc(printUsage)
	root.AddCommand(subcommands...)
	return root
}

// Run runs root on the words of a command line, reports any error, and returns
// the exit status.
func Run(root *cobra.Command, words []string) int {
	cobra.MousetrapHelpText = "" // a shortcut on Windows is a fine way to start bide
	root.SetArgs(words)
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	exit := &exitError{StatusFailed, err}
	if errors.As(err, &exit); exit.err != nil {
		NewPrinter(cmd).Error(exit.err, exit.status)
	}
	return exit.status
}

// Usagef returns an error for a command line that cmd cannot use, which points
// to its help. Its status, like that of any plain error, is [StatusFailed].
func Usagef(cmd *cobra.Command, format string, args ...any) error {
	return fmt.Errorf("%w (see '%s --help')", fmt.Errorf(format, args...), cmd.CommandPath())
}

func newUnknownCommandError(root *cobra.Command, word string) error {
	var names []string
	for _, c := range root.Commands() {
		if c.IsAvailableCommand() {
			names = append(names, c.Name())
		}
	}
	return Usagef(root, "unknown command %q: expected %s", redact.ShortenArgument(word), ui.FormatList(names, "or"))
}

// IsURL detects a URL in the wrong position, which must not be quoted. An empty
// variable puts one there, as in: bide wait -t $TIMEOUT $DATABASE_URL.
func IsURL(word string) bool { return strings.Contains(word, "://") }

// ErrURL stands in for the error of a flag that was given such a URL.
var ErrURL = errors.New("its value is missing, or a URL that it cannot use")

// explainFlagError adds what is valid to pflag's errors, and takes away the
// text of the value, which may be a secret: its own error shows what it can.
func explainFlagError(cmd *cobra.Command, err error) error {
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		cause := redactValue(bad.Unwrap(), bad.GetValue())
		if IsURL(bad.GetValue()) {
			cause = ErrURL
		} else if bad.GetFlag().Value.Type() == "bool" {
			cause = errors.New("expected true, false or no value")
		}
		return Usagef(cmd, "--%s: %w", bad.GetFlag().Name, cause)
	}
	if missing, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		return Usagef(cmd, "--%s needs a value", missing.GetFlag().Name)
	}
	if bad, ok := errors.AsType[*pflag.InvalidSyntaxError](err); ok {
		return Usagef(cmd, "bad flag syntax: %s", redact.ShortenArgument(bad.GetSpecifiedFlag()))
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return Usagef(cmd, "%w", err)
	}
	word := "--" + redact.ShortenArgument(unknown.GetSpecifiedName())
	if unknown.GetSpecifiedShortnames() != "" {
		word = word[1:]
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden {
			names = append(names, "--"+f.Name)
		}
	})
	return Usagef(cmd, "unknown flag %s: expected %s", word, ui.FormatList(names, "or"))
}

// redactValue shortens the quotation of value in err. After an empty variable, as
// in "-t $TIMEOUT TOKEN=x make", a flag takes the program's first word as its value.
func redactValue(err error, value string) error {
	message := err.Error()
	quotation, _ := strconv.QuotedPrefix(message[max(strings.IndexByte(message, '"'), 0):])
	text, _ := strconv.Unquote(quotation)
	isNumeric := text != "" && unicode.IsDigit(rune(text[0])) && !strings.ContainsAny(text, ":@=")
	if text == "" || isNumeric || !strings.HasPrefix(strings.TrimSpace(value), strings.TrimRight(text, "….")) {
		return err
	}
	return errors.New(strings.Replace(message, quotation, strconv.Quote(redact.ShortenArgument(text)), 1))
}
