package target

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/cmd/bide/internal/ui"
	"github.com/bide/bide/internal/redact"
	"github.com/bide/bide/proc"
)

const (
	// killAfter is short, because a check has nothing to save and delays the next probe.
	killAfter = time.Second

	maxOutputTailSize = 8 << 10
)

// NewCommand returns a target that is ready when script, run by the shell,
// exits with 0. Its input is empty, and its errors quote its last line of output.
func NewCommand(script string) (Target, error) {
	if script = strings.TrimSpace(script); script == "" {
		return Target{}, errors.New("it is empty")
	}
	secrets := redact.CollectCommandSecrets(script, os.Environ())
	name := "command '" + secrets.RedactText(redact.ShortenArgument(script)) + "'"
	return Target{Name: name, Check: wrapErrors(func(ctx context.Context) error {
		var output tailBuffer
		cmd := proc.ShellCommand(script)
		cmd.Stdout, cmd.Stderr, cmd.KillAfter = &output, &output, killAfter
		cmd.EndDescendants = true // or each probe could leave a process
		err := cmd.Once(ctx)
		if _, isOwnFailure := errors.AsType[*proc.Error](err); isOwnFailure {
			return bide.Permanent(errors.New(err.Error())) // unwrapped, or a missing shell would read "no such file"
		}
		if line := output.getLastLine(); err != nil && line != "" {
			return fmt.Errorf("%w: %s", err, secrets.RedactText(ui.SanitizeText(line)))
		}
		return err
	}, nil)}, nil
}

// A tailBuffer keeps the last maxOutputTailSize bytes written to it.
type tailBuffer struct {
	data        []byte
	isTruncated bool
}

func (b *tailBuffer) Write(p []byte) (int, error) {
	b.data = append(b.data, p...)
	if excess := len(b.data) - maxOutputTailSize; excess > 0 {
		b.data, b.isTruncated = append(b.data[:0], b.data[excess:]...), true
	}
	return len(p), nil
}

func (b *tailBuffer) getLastLine() string {
	text := bytes.TrimSpace(b.data)
	start := bytes.LastIndexAny(text, "\r\n") + 1
	if start == 0 && b.isTruncated { // it may begin inside a secret
		return ""
	}
	return string(bytes.TrimSpace(text[start:]))
}
