// Partner takes part in agreements and conversations for one party.
package main

import (
	"os"

	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/cli/partnercmd"
)

func main() { os.Exit(cli.Run(partnercmd.Command())) }
