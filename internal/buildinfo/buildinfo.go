// Package buildinfo says which belay this is.
package buildinfo

import "runtime/debug"

// Version is the module version that the Go toolchain stamped into the binary, or "devel".
func Version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "" || info.Main.Version == "(devel)" {
		return "devel"
	}
	return info.Main.Version
}
