// Synservice runs the SynService, and answers its operator's questions.
package main

import (
	"os"

	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/cli/operator"
)

func main() { os.Exit(cli.Run(operator.Command())) }
