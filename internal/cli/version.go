package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// Version is that of the release which this source is, or follows.
const Version = "0.1.0"

// version adds the commit, where the toolchain has stamped it on the program.
func version() string {
	commit := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				commit = fmt.Sprintf("commit %.12s, ", setting.Value)
			}
		}
	}
	return fmt.Sprintf("%s (%s%s, %s/%s)", Version, commit, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
