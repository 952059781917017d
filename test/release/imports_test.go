package release

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// areas are the folders of internal/. Each may import those before it, except what barredAreas lists.
var areas = []string{"base", "queue", "wire", "exchange", "workflow", "web", "hub", "partner", "cli", "testkit"}

var barredAreas = map[string][]string{"web": {"workflow"}, "hub": {"workflow"}, "partner": {"hub"}}

// An importGraph has the direct imports of each package. Ours are named without the module's path.
type importGraph map[string][]string

func loadImports(t *testing.T) importGraph {
	t.Helper()
	graph := importGraph{}
	for _, entry := range goList(t, "-deps", "-f", `{{.ImportPath}},{{join .Imports ","}}`, "./...") {
		paths := strings.FieldsFunc(strings.ReplaceAll(entry, module, ""), func(r rune) bool { return r == ',' })
		graph[paths[0]] = paths[1:]
	}
	return graph
}

// reach maps each package that start links to the one that imports it. It looks only into those that follow accepts.
func (g importGraph) reach(t *testing.T, start string, follow func(path string) bool) map[string]string {
	t.Helper()
	if _, ok := g[start]; !ok {
		t.Fatalf("there is no package %s", start)
	}
	importer := map[string]string{}
	for queue := []string{start}; len(queue) > 0; queue = queue[1:] {
		for _, path := range g[queue[0]] {
			if _, seen := importer[path]; !seen {
				importer[path] = queue[0]
				if follow(path) {
					queue = append(queue, path)
				}
			}
		}
	}
	return importer
}

func everything(string) bool { return true }

func areaOf(path string) string {
	if parts := strings.Split(path, "/"); parts[0] == "internal" && len(parts) > 1 && slices.Contains(areas, parts[1]) {
		return parts[1]
	}
	return ""
}

func TestEveryInternalFolderIsAnAreaThatDescribesItself(t *testing.T) {
	folders, err := os.ReadDir("../../internal")
	if err != nil {
		t.Fatal(err)
	}
	for _, folder := range folders {
		if _, err := os.Stat("../../internal/" + folder.Name() + "/doc.go"); err != nil || !slices.Contains(areas, folder.Name()) {
			t.Errorf("internal/%s is not an area with a doc.go: move it into one", folder.Name())
		}
	}
}

// An import through a public package counts too.
func TestAnAreaImportsOnlyTheAreasBeforeIt(t *testing.T) {
	graph := loadImports(t)
	for path := range graph {
		from := areaOf(path)
		if from == "" {
			continue
		}
		for linked, importer := range graph.reach(t, path, everything) {
			if to := areaOf(linked); slices.Index(areas, to) > slices.Index(areas, from) || slices.Contains(barredAreas[from], to) {
				t.Errorf("%s links %s, which %s imports", path, linked, importer)
			}
		}
	}
}

// Packages agreement and pip are allowed for their value types. Other modules count by name, since their I/O is not called.
func TestTheStateMachinesImportNothingThatDoesIO(t *testing.T) {
	graph := loadImports(t)
	impure := []string{"os", "os/exec", "net", "net/http", "crypto/tls", "syscall", "log/slog", "math/rand/v2"}
	for _, machine := range []string{
		"internal/hub/decide", "internal/exchange/protocol", "internal/exchange/bridging", "internal/workflow/engine",
	} {
		for linked, importer := range graph.reach(t, machine, func(path string) bool { return areaOf(path) != "" }) {
			if slices.Contains(impure, linked) || containsAny(linked, "nats.go", "nats-server", "flock", "x/sys", "bbolt") {
				t.Errorf("%s links %s, which %s imports", machine, linked, importer)
			}
		}
	}
}

func TestLibrariesAndProgramsLinkOnlyWhatTheyNeed(t *testing.T) {
	graph := loadImports(t)
	servers := []string{"nats-server", "huma", "cobra", "prometheus", "html/template", "internal/testkit"}
	heavy := slices.Concat(servers, []string{"cel-go", "internal/workflow", "bbolt"})
	for path, barred := range map[string][]string{
		"queues":              slices.Concat(heavy, []string{"agreement", "internal/wire", "xmlscan"}),
		"pip":                 slices.Concat(heavy, []string{"nats.go", "agreement"}),
		"agreement":           slices.Concat(heavy, []string{"conversation", "xmlscan"}),
		"conversation":        heavy,
		"object":              slices.Concat(servers, []string{"internal/workflow/dispatch"}),
		"process":             servers,
		"syntest":             {"cel-go", "cobra", "internal/testkit"},
		"syntest/processtest": {"cobra", "internal/testkit"},
		"cmd/synservice":      {"cel-go", "internal/workflow", "internal/partner", "internal/testkit"},
		"cmd/partner":         {"nats-server", "internal/hub", "internal/testkit"},
	} {
		for linked, importer := range graph.reach(t, path, everything) {
			if containsAny(linked, barred...) {
				t.Errorf("%s links %s, which %s imports", path, linked, importer)
			}
		}
	}
}

func containsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}
