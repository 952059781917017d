// Package release compares the exported names, commands and flags with the records in testdata.
// The flag -update adds lines to a record. A line that has been released must stay.
package release

import (
	"bytes"
	"flag"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/synservice/synservice/internal/cli/hubcmd"
	"github.com/synservice/synservice/internal/cli/partnercmd"
)

var update = flag.Bool("update", false, "write the records anew")

const module = "github.com/synservice/synservice/"

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("skipped: the checks of a release run the go command, which is too slow for -short")
	}
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	skipIfShort(t)
	// These are the flags with which release 0.1.0 is built, so one compilation serves both, with the race detector too.
	fixed := []string{"list", "-C", "../..", "-trimpath", "-gcflags=all=-dwarf=false"}
	cmd := exec.Command("go", append(fixed, args...)...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Fields(string(out))
}

func compare(t *testing.T, name string, lines []string) {
	t.Helper()
	slices.Sort(lines)
	path := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.Split(string(bytes.TrimSpace(bytes.ReplaceAll(data, []byte("\r"), nil))), "\n")
	for _, line := range recorded {
		if !slices.Contains(lines, line) {
			t.Errorf("this is gone, which breaks programs: %s", line)
		}
	}
	for _, line := range lines {
		if !slices.Contains(recorded, line) {
			t.Errorf("this is new; if it is to stay for ever, run go test ./test/release -update: %s", line)
		}
	}
}

func TestTheCommandsAndFlagsAreThoseOnRecord(t *testing.T) {
	skipIfShort(t)
	var lines []string
	var walk func(*cobra.Command)
	walk = func(cmd *cobra.Command) {
		lines = append(lines, cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s --%s %s %s", cmd.CommandPath(), f.Name, f.Value.Type(), f.DefValue)))
		})
		for _, sub := range cmd.Commands() {
			walk(sub)
		}
	}
	walk(hubcmd.Command())
	walk(partnercmd.Command())
	compare(t, "commands.txt", lines)
}

// libraries are the packages that another module can import.
func libraries(t *testing.T) (names []string) {
	for _, path := range goList(t, "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./...") {
		if !strings.Contains(path, "/internal/") {
			names = append(names, strings.TrimPrefix(path, module))
		}
	}
	return names
}

func TestTheLibrariesExportWhatIsOnRecord(t *testing.T) {
	var lines []string
	for _, name := range libraries(t) {
		for _, line := range constants(t, name) {
			lines = append(lines, name+": "+line)
		}
		paths, _ := filepath.Glob(filepath.Join("../..", name, "*.go"))
		documented, exemplified := false, false
		for _, path := range paths {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
			if err != nil {
				t.Fatal(err)
			}
			if strings.HasSuffix(path, "_test.go") {
				exemplified = exemplified || slices.ContainsFunc(file.Comments, func(c *ast.CommentGroup) bool { return strings.HasPrefix(c.Text(), "Output:") })
				continue
			}
			documented = documented || file.Doc != nil
			for _, line := range exports(file) {
				lines = append(lines, name+": "+line)
			}
		}
		// Only a test can use syntest and the packages below it, so their examples are in their comments.
		if !documented || !exemplified && !strings.HasPrefix(name, "syntest") {
			t.Errorf("package %s needs a doc comment, and an example with output", name)
		}
	}
	compare(t, "api.txt", lines)
}

// constants returns the types and values as compiled, since an expression in the source would not show a change.
func constants(t *testing.T, name string) (lines []string) {
	compiled := goList(t, "-export", "-f", "{{.Export}}", "./"+name)
	pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", func(string) (io.ReadCloser, error) { return os.Open(compiled[0]) }).Import(module + name)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range pkg.Scope().Names() {
		if c, ok := pkg.Scope().Lookup(name).(*types.Const); ok && c.Exported() {
			lines = append(lines, types.ObjectString(c, types.RelativeTo(pkg))+" = "+c.Val().ExactString())
		}
	}
	return lines
}

func exports(file *ast.File) (lines []string) {
	ast.FileExports(file)
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			receiver := ""
			if decl.Recv != nil {
				receiver = types.ExprString(decl.Recv.List[0].Type) + "."
			}
			if receiver == "" || ast.IsExported(strings.TrimPrefix(receiver, "*")) {
				lines = append(lines, "func "+receiver+decl.Name.Name+strings.TrimPrefix(types.ExprString(decl.Type), "func"))
			}
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				lines = append(lines, specLines(decl.Tok, spec)...)
			}
		}
	}
	return lines
}

func specLines(kind token.Token, spec ast.Spec) (lines []string) {
	switch spec := spec.(type) {
	case *ast.ValueSpec:
		for _, name := range spec.Names {
			if kind == token.VAR {
				lines = append(lines, "var "+name.Name)
			}
		}
	case *ast.TypeSpec:
		structure, ok := spec.Type.(*ast.StructType)
		if !ok {
			return []string{"type " + spec.Name.Name + " " + types.ExprString(spec.Type)}
		}
		lines = append(lines, "type "+spec.Name.Name+" struct")
		for _, field := range structure.Fields.List {
			rest := types.ExprString(field.Type)
			if field.Tag != nil {
				rest += " " + field.Tag.Value
			}
			if len(field.Names) == 0 {
				lines = append(lines, "field "+spec.Name.Name+" embeds "+rest)
			}
			for _, name := range field.Names {
				lines = append(lines, "field "+spec.Name.Name+"."+name.Name+" "+rest)
			}
		}
	}
	return lines
}
