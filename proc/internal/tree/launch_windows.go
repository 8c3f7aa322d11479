package tree

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/windows"
)

// buildCommand finds the program, and quotes its arguments.
func buildCommand(s Spec) (*exec.Cmd, error) {
	path, err := findProgram(s.Args[0], s.Dir)
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{
		Path: path, Args: s.Args, Dir: s.Dir, Env: s.Env, SysProcAttr: &syscall.SysProcAttr{},
		Stdin: s.Files[0], Stdout: s.Files[1], Stderr: s.Files[2],
	}
	if len(s.Args) == 5 && slices.Equal(s.Args[:4], []string{"cmd.exe", "/d", "/s", "/c"}) {
		// The last argument is a script. With /s, cmd.exe removes the outer quotes and nothing else.
		cmd.SysProcAttr.CmdLine = `cmd.exe /d /s /c "` + s.Args[4] + `"`
		cmd.Path, err = findCommandInterpreter()
	} else if extension := strings.ToLower(filepath.Ext(path)); extension == ".bat" || extension == ".cmd" {
		if cmd.SysProcAttr.CmdLine, err = buildBatchCommandLine(path, s.Args[1:]); err != nil {
			return nil, err
		}
		cmd.Path, err = findCommandInterpreter()
	}
	return cmd, err
}

// findCommandInterpreter returns the system's cmd.exe, never one in the current directory.
func findCommandInterpreter() (string, error) {
	system, err := windows.GetSystemDirectory()
	return filepath.Join(system, "cmd.exe"), err
}

// findProgram returns an absolute path, from which Windows has removed any
// trailing dots and spaces that would hide a batch file's extension.
//
// A bare name is searched for in PATH and then in the working directory. cmd.exe
// uses the opposite order, in which a checkout's git.exe replaces the real one.
func findProgram(name, dir string) (string, error) {
	workingDir := cmp.Or(dir, ".")
	var candidates []string
	switch {
	case filepath.VolumeName(name) != "" || strings.IndexAny(name, `\/`) == 0:
		candidates = []string{name}
	case strings.ContainsAny(name, `\/`):
		candidates = []string{workingDir + `\` + name}
	default:
		directories := filepath.SplitList(os.Getenv("PATH"))
		if _, set := os.LookupEnv("NoDefaultCurrentDirectoryInExePath"); !set {
			directories = append(directories, workingDir)
		}
		for _, directory := range directories {
			if directory != "" {
				candidates = append(candidates, strings.TrimRight(directory, `\/`)+`\`+name)
			}
		}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil { // it tries the extensions in PATHEXT
			return filepath.Abs(path)
		}
	}
	return "", exec.ErrNotFound
}

// buildBatchCommandLine returns the command line on which cmd.exe runs a batch
// file. cmd.exe ignores the quoting rules of other programs. Between double quotes
// it interprets only percent signs, line breaks and the double quote itself.
func buildBatchCommandLine(path string, args []string) (string, error) {
	words := append([]string{path}, args...)
	for index, word := range words {
		if strings.ContainsAny(word, "\"%\r\n") {
			return "", fmt.Errorf("argument %d has a double quote, a percent sign or a line break, which cmd.exe would interpret in running a batch file", index)
		}
		if index == 0 || word == "" || strings.ContainsFunc(word, needsBatchQuotes) {
			// A program to which the batch file passes this on would read \" as a literal quote.
			trailingBackslashes := word[len(strings.TrimRight(word, `\`)):]
			words[index] = `"` + word + trailingBackslashes + `"`
		}
	}
	// /d skips AutoRun commands, /v:off keeps ! literal, and /s removes only the outer quotes.
	return `cmd.exe /d /v:off /s /c "` + strings.Join(words, " ") + `"`, nil
}

func needsBatchQuotes(r rune) bool {
	isAlphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	return !isAlphanumeric && !strings.ContainsRune(`#$*+-./:?@\_`, r)
}
