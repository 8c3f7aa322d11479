package cli

import "runtime/debug"

// release is set by the release build, through the linker.
var release string

// GetVersion is that of a release, or else what Go recorded: a module version
// after "go install", one made from the commit in a checkout, or "(devel)".
func GetVersion() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
