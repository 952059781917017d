package cli_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/cli/hubcmd"
	"github.com/synservice/synservice/internal/cli/partnercmd"
)

// takeEmpty has the flags for which an empty value means none, or the default. No filter or selector belongs here.
var takeEmpty = map[string]string{
	"partner outcome":         "scope rule deadline digest reason notify",
	"partner withdraw":        "reason",
	"partner send":            "sync notify rules retry-of out",
	"partner serve":           "bridge rules http",
	"partner validate":        "rules request",
	"partner evidence":        "out",
	"partner rehearse":        "reject response",
	"partner reconcile":       "encoding success failure open",
	"partner object tie":      "scope rule deadline digest",
	"partner process run":     "input exec",
	"partner process signal":  "data id source error",
	"partner process cancel":  "reason",
	"partner process retry":   "reason input",
	"partner process skip":    "reason output",
	"partner process discard": "reason",
	"synservice party invite": "url trades-with",
	"partner task save":       "draft",
	"partner task leave":      "draft",
	"partner task complete":   "output",
	"partner task fail":       "reason",
	"synservice serve":        "http node cluster peers trust-from tls-cert tls-key tls-name",
	"synservice bench":        "in",
	"synservice party add":    "url trades-with",
	"synservice party set":    "trades-with",
	"synservice listener add": "url trades-with",
	"synservice listener set": "trades-with",
	"synservice topic add":    "url trades-with readers out",
	"synservice topic set":    "trades-with readers",
	"synservice operator add": "url",
}

// textFlags returns the flags of a command, and of those below it, that take text. Each is a path that ends with its name.
func textFlags(cmd *cobra.Command) (paths [][]string) {
	for _, flags := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
		flags.VisitAll(func(f *pflag.Flag) {
			if slices.Contains([]string{"string", "stringSlice", "stringArray"}, f.Value.Type()) {
				paths = append(paths, append(strings.Fields(cmd.CommandPath())[1:], f.Name))
			}
		})
	}
	for _, sub := range cmd.Commands() {
		paths = append(paths, textFlags(sub)...)
	}
	return paths
}

// checkFlag does what a program does before it runs a command.
func checkFlag(t *testing.T, root *cobra.Command, path []string, flag, value string) (*cobra.Command, error) {
	t.Helper()
	cmd, _, err := root.Find(path)
	if err == nil {
		err = cmd.ParseFlags([]string{"--" + flag, value})
	}
	if err != nil {
		t.Fatal(err)
	}
	return cmd, root.PersistentPreRunE(cmd, nil)
}

func TestAnEmptyFlagIsRefusedByNameUnlessEmptyHasAMeaning(t *testing.T) {
	for _, program := range []func() *cobra.Command{partnercmd.Command, hubcmd.Command} {
		for _, path := range textFlags(program()) {
			flag := path[len(path)-1]
			cmd, err := checkFlag(t, program(), path[:len(path)-1], flag, "")
			allowed := slices.Contains(strings.Fields(takeEmpty[cmd.CommandPath()]+" server creds namespace party config"), flag)
			if allowed != (err == nil) || err != nil && !strings.Contains(err.Error(), "--"+flag+" is empty") {
				t.Errorf("%s --%s '': got %v", cmd.CommandPath(), flag, err)
			}
		}
	}
}

func TestSpacesAndCommasAloneAreEmpty(t *testing.T) {
	for value, refused := range map[string]bool{" ": true, ",": true, " , ": true, "buyer,seller,": false} {
		if _, err := checkFlag(t, partnercmd.Command(), []string{"watch"}, "parties", value); refused != (err != nil) {
			t.Errorf("--parties %q: got %v", value, err)
		}
	}
}

// commandPaths returns the arguments that name a command, and each one below it.
func commandPaths(cmd *cobra.Command) [][]string {
	paths := [][]string{strings.Fields(cmd.CommandPath())[1:]}
	for _, sub := range cmd.Commands() {
		paths = append(paths, commandPaths(sub)...)
	}
	return paths
}

func TestNoHelpShowsAnEmptyDefault(t *testing.T) {
	empty := regexp.MustCompile(`.*\(default (\[\]|""|0s?|)\)`)
	for _, program := range []func() *cobra.Command{partnercmd.Command, hubcmd.Command} {
		for _, path := range commandPaths(program()) {
			var help strings.Builder
			root := program()
			root.SetOut(&help)
			root.SetArgs(append(path, "--help"))
			if code := cli.Run(root); code != 0 || help.Len() == 0 || empty.MatchString(help.String()) {
				t.Errorf("%s %v --help: code %d: %s", root.Name(), path, code, empty.FindString(help.String()))
			}
		}
	}
}
