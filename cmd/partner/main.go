// Partner takes part in agreements and conversations for one party.
//
// Partners' certificates are pinned, and some old ones have a negative serial number.
//
//go:debug x509negativeserial=1
package main

import (
	"os"

	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/cli/partnercmd"
)

func main() { os.Exit(cli.Run(partnercmd.Command())) }
