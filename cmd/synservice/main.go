// Synservice runs the SynService, and answers its operator's questions.
package main

import (
	"os"

	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/cli/hubcmd"
)

func main() { os.Exit(cli.Run(hubcmd.Command())) }
