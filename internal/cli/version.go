package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// Version is the number of the latest release.
const Version = "0.1.0"

// version adds the commit, if the build has recorded it.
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
