//go:build unix

package spool

import "os"

// createNamed leaves an empty file behind if the process is killed between its
// two steps.
func createNamed(dir string) (*os.File, error) {
	f, err := os.CreateTemp(dir, "bide-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(f.Name()); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}
