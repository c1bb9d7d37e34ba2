// Package buildinfo says which belay this is.
package buildinfo

import "runtime/debug"

// version may be set with the linker's -X, for a build outside the module's repository.
var version string

// Version is the one given to the linker, the module version that the Go toolchain stamped into the binary, or "devel".
func Version() string {
	if version != "" {
		return version
	}
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "" || info.Main.Version == "(devel)" {
		return "devel"
	}
	return info.Main.Version
}
