package measure

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Go runs the go command in the directory module, without cgo.
func Go(module string, args ...string) {
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env = module, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %v\n%s", cmd, err, out))
	}
}

// Build builds a static binary, as a release does, and returns the path of a copy
// in dir. The linker's own output is fragmented in the page cache,
// which makes a large program slower to start than it is once installed.
func Build(dir, name, module string, args ...string) string {
	path := filepath.Join(dir, name)
	Go(module, append([]string{"build", "-o", path + ".built"}, args...)...)
	Check(os.WriteFile(path, Must(os.ReadFile(path+".built")), 0o700))
	return path
}
