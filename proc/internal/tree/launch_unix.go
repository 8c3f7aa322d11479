//go:build unix

package tree

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Shell runs scripts without a #! line, and this package's helpers.
const Shell = "/bin/sh"

// Exec replaces this process with a program. It returns only an error.
func Exec(args []string) error {
	return launchProgram(args, "", func(path string, args []string) error {
		return syscall.Exec(path, args, os.Environ())
	})
}

// launchProgram finds the program as a shell would, and gives it to execute.
func launchProgram(args []string, dir string, execute func(path string, args []string) error) error {
	path, err := findProgram(args[0], dir)
	if err != nil {
		return err
	}
	err = execute(path, args)
	if errors.Is(err, syscall.ENOEXEC) && isTextFile(resolvePath(dir, path)) {
		return execute(Shell, append([]string{Shell, "--", path}, args[1:]...))
	}
	return err
}

// findProgram searches PATH. Unlike exec.LookPath it tells a program that may not be
// run from one that is absent, and accepts a relative entry.
func findProgram(name, dir string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	searchPath, set := os.LookupEnv("PATH")
	if !set {
		searchPath = "/bin:/usr/bin"
	}
	lookupErr := exec.ErrNotFound
	for directory := range strings.SplitSeq(searchPath, ":") {
		if directory == "" {
			directory = "."
		}
		path := directory + "/" + name
		_, err := exec.LookPath(resolvePath(dir, path))
		if err == nil {
			return path, nil
		}
		if name != "" && (errors.Is(err, os.ErrPermission) || errors.Is(err, syscall.EISDIR)) {
			if _, err := os.Stat(resolvePath(dir, path)); err == nil { // not merely an unsearchable directory
				lookupErr = syscall.EACCES
			}
		}
	}
	return "", lookupErr
}

func resolvePath(dir, path string) string {
	if dir == "" || filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

// isTextFile keeps a binary for another machine away from the shell.
func isTextFile(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	head := make([]byte, 128)
	n, _ := f.Read(head)
	line, _, _ := bytes.Cut(head[:n], []byte("\n"))
	return bytes.IndexByte(line, 0) < 0
}
