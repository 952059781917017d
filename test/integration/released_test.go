package integration

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/synservice/synservice/internal/testkit/testenv"
)

var firstRelease struct {
	once        sync.Once
	source, bin string
	err         error
}

// released builds release 0.1.0 from the git history, once. It returns the folders of its source and of its programs.
func released(t *testing.T) (source, programs string) {
	t.Helper()
	files, r := testenv.Source(t, testenv.FirstRelease), &firstRelease
	r.once.Do(func() {
		r.source, r.bin = filepath.Join(bin, "0.1.0", "source"), filepath.Join(bin, "0.1.0", "bin")
		must(0, os.CopyFS(r.source, files))
		build := goIn(r.source, "build", "-o", r.bin+string(filepath.Separator), "./cmd/...")
		if out, err := build.CombinedOutput(); err != nil {
			r.err = fmt.Errorf("building 0.1.0: %w\n%s", err, out)
		}
	})
	if r.err != nil {
		t.Fatal(r.err)
	}
	return r.source, r.bin
}

// withFirstRelease returns a view of the site in which the programs are those of 0.1.0.
func (s *site) withFirstRelease() *site {
	_, programs := released(s.t)
	old := *s
	old.env = append(slices.Clone(s.env), "PATH="+programs+string(filepath.ListSeparator)+os.Getenv("PATH"))
	return &old
}

func TestTheFixtureOfTheFirstReleaseIsUnchanged(t *testing.T) {
	const name = "testdata/format-1.zip"
	want := must(fs.ReadFile(testenv.Source(t, testenv.FirstRelease), "test/integration/"+name))
	if string(must(os.ReadFile(name))) != string(want) {
		t.Errorf("%s is not the file that was released", name)
	}
}

// The fixture is a restored folder. This is the other case: a hub and a partner that were killed in the middle of their work.
func TestTodaysProgramsFinishTheWorkOfAKilledFirstRelease(t *testing.T) {
	s := newSite(t)
	old := s.withFirstRelease()
	old.write("order.json", order)
	old.write("confirmation.json", confirmation)
	old.add("hub", "party buyer", "party seller", "party maker", "listener shipper")
	old.startHub()
	old.leaveWorkOpen()
	const serveMaker = "partner serve --creds maker.creds --dir maker"
	waiting := old.serve(serveMaker)
	old.run(4, "partner send order.json --creds seller.creds --to maker --pip 3A4 --id waiting --wait 0")
	s.holds("maker/pending/seller/3A4/waiting.json", order)
	old.run(0, "synservice backup hub.backup"+asOperator)
	s.write("operator.creds", s.read("hub/operator.creds"))
	waiting.kill()
	old.hub.kill()

	s.run(0, "synservice restore hub.backup --data again")
	s.run(0, "partner verify proof order.json confirmation.json --creds buyer.creds")
	s.write("maker/respond/seller/3A4/waiting.json", confirmation)
	s.startHub()
	s.serve(serveMaker)
	s.finishFixture()
	s.holds("seller/agreed/maker/3A4/waiting.json", confirmation)
	s.holds("maker/agreed/seller/3A4/waiting.json", order)
	s.run(0, "synservice audit"+asOperator)
}

// mixed runs a story on today's hub for each way in which one or both of two parties still run 0.1.0.
func mixed(t *testing.T, story func(buyer, seller *site)) {
	t.Parallel()
	released(t)
	for _, behind := range []string{"buyer", "seller", "buyer and seller"} {
		t.Run(behind+" on 0.1.0", func(t *testing.T) {
			s := newSite(t)
			s.write("order.json", order)
			s.write("confirmation.json", confirmation)
			s.add("hub", "party buyer", "party seller", "party shipper", "party rival")
			s.startHub()
			buyer, seller := s, s
			if strings.Contains(behind, "buyer") {
				buyer = s.withFirstRelease()
			}
			if strings.Contains(behind, "seller") {
				seller = s.withFirstRelease()
			}
			story(buyer, seller)
			s.run(0, "synservice audit"+asOperator)
		})
	}
}

func TestPartnersOfTheFirstReleaseExchangeDocuments(t *testing.T) {
	mixed(t, func(buyer, seller *site) {
		large := `{"pad": "` + strings.Repeat("x", 600<<10) + `"}`
		buyer.write("large.json", large)
		buyer.write("wrong.json", `{"item": "unobtainium"}`)
		seller.write("handler", `if grep -q unobtainium; then echo no such item >&2; exit 3; fi; cat confirmation.json`)
		seller.serve("partner serve --creds seller.creds --dir seller --exec 'sh handler'")
		const send = "partner send --creds buyer.creds --to seller "

		for _, mode := range []string{"full", "communication", "none"} {
			buyer.run(0, send+"order.json --pip 3A4 --notify shipper --id "+mode+" --out "+mode+" --sync "+mode)
			buyer.holds(mode, confirmation)
			seller.holds("seller/agreed/buyer/3A4/"+mode+".json", order)
		}
		buyer.run(0, "partner watch --creds shipper.creds --count 1").prints("success: full")
		buyer.run(0, send+"large.json --pip 3C3 --id INV-1")
		seller.holds("seller/agreed/buyer/3C3/INV-1.json", large)
		buyer.run(0, "partner send order.json --creds rival.creds --to seller --pip 3C3 --id INV-1")
		seller.holds("seller/agreed/rival/3C3/INV-1.json", order)
		for _, pip := range []string{"3A4", "3C3"} {
			buyer.run(3, send+"wrong.json --id wrong --pip "+pip).prints("no such item")
			seller.explains("seller/failed/buyer/"+pip+"/wrong.reason.txt", "no such item")
		}

		buyer.run(0, "partner evidence full --creds buyer.creds --out buyers-proof")
		seller.run(0, "partner evidence full --creds seller.creds --out sellers-proof")
		buyer.run(0, "partner verify sellers-proof order.json confirmation.json --creds buyer.creds")
		seller.run(0, "partner verify buyers-proof order.json confirmation.json --creds seller.creds")
	})
}

func TestPartnersOfTheFirstReleaseAgreeAndGetRefusals(t *testing.T) {
	mixed(t, func(buyer, seller *site) {
		first := buyer.start(outcomeCommand("buyer", "success", "A", "seller --json"))
		result := seller.run(0, outcomeCommand("seller", "success", "A", "buyer --json")).stdout.String()
		if got := first.exits(0).stdout.String(); got != result {
			buyer.t.Errorf("the buyer has %s, and the seller %s", got, result)
		}
		buyer.run(1, outcomeCommand("buyer", "failure", "A", "seller")).printsErr("conflict")
		buyer.run(1, outcomeCommand("buyer", "success", "B", "sellr")).printsErr("does not know sellr")
		seller.run(3, outcomeCommand("seller", "success", "C", "buyer --timeout 1ms")).prints("timeout")
		buyer.run(0, "partner watch --creds buyer.creds --count 2").prints("success: A", "failure: C")
		buyer.run(0, "partner status A --creds buyer.creds").prints("success")
	})
}

func TestPartnersOfTheFirstReleaseRunProcessesAndGateways(t *testing.T) {
	mixed(t, func(buyer, seller *site) {
		source, _ := released(buyer.t)
		must(0, os.CopyFS(buyer.path("purchase"), os.DirFS(filepath.Join(source, "examples", "purchase"))))
		seller.write("shipper.yaml", "{processes: [purchase/ship.yaml], handlers: {plan-tour: {command: cat}}}")
		seller.write("seller.yaml", "{processes: [purchase/sell.yaml], gateways: {buyer: {accept: [twice]}}}")
		seller.write("pattern.yaml", "{pattern: twice, implementations: [{set: =input * 2}]}")
		seller.run(0, "partner pattern add pattern.yaml --creds seller.creds")
		seller.serve("partner serve --creds seller.creds --dir seller --config seller.yaml")
		seller.serve("partner serve --creds shipper.creds --dir shipper --config shipper.yaml")

		const input = `{"item": "pump", "quantity": 3, "price": 19.90, "period": "1ms"}`
		buyer.run(0, "partner process run purchase/buy.yaml --creds buyer.creds --exec true --id PO-1 --input '"+input+"'").prints(`"paid 59.70"`)
		seller.eventually("partner process status PO-1 --creds seller.creds", `output: "invoiced"`)
		buyer.write("remote.yaml", "{process: remote, tasks: {a: {pattern: twice, gateway: seller}}}")
		buyer.run(0, "partner process run remote.yaml --creds buyer.creds --input 21 --id R-1").prints("42")
	})
}

// The examples of 0.1.0 stand for users' programs. They become a module of their own, which sees only the public packages.
func TestUsersOfTheFirstReleasesLibrariesKeepWorking(t *testing.T) {
	t.Parallel()
	source, _ := released(t)
	for name, library := range map[string]string{"as they were compiled": source, "with today's libraries": testenv.Root(t)} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.writeUserModule(source, library)
			// One example expects a wrong result that is corrected: the buyer was told the seller's private condition.
			if library != source {
				const example, refused = "examples/purchase/main_test.go", "refused the conversation: "
				const wrong, right = "it is accepted only if document.quantity <= 1000", "its process does not accept the request"
				s.write(example, strings.Replace(s.read(example), refused+wrong, refused+right, 1))
				// Three print the list of PIPs or of a PIP's document types, to which later releases add.
				const lists = "pip/example_test.go"
				s.write(lists, strings.NewReplacer(
					"3A9, 3B2", "3A9, 3A19, 3A20, 3A21, 3A22, 3B2", "3C6 or 4B2", "3C6, 4B2 or APPRESPONSE",
					`Request" "a JSON`, `Request" "an X12 850" "an EDIFACT ORDERS" "a JSON`,
					"Request or a JSON", "Request, an X12 850, an EDIFACT ORDERS or a JSON").Replace(s.read(lists)))
			}
			test := goIn(s.dir, "test", "-mod=mod", "-vet=off", "-count=1", "./...")
			test.Env = append(test.Env, "PATH="+bin+string(filepath.ListSeparator)+os.Getenv("PATH"))
			out, err := test.CombinedOutput()
			if err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			if passed := strings.Count(string(out), "ok  \t"); passed != 11 {
				t.Errorf("the tests of %d packages have passed, want 11:\n%s", passed, out)
			}
		})
	}
}

func (s *site) writeUserModule(source, library string) {
	const module = "github.com/synservice/synservice"
	imports := strings.NewReplacer(module+"/internal/hub", "example.com/user/hub", module+"/examples", "example.com/user/examples")
	// The subscription example is left out, since it uses internal packages.
	for _, pattern := range []string{"*/example_test.go", "examples/[cot]*/*", "examples/p*/*", "examples/internal/stage/*"} {
		for _, name := range must(fs.Glob(os.DirFS(source), pattern)) {
			s.write(name, imports.Replace(string(must(os.ReadFile(filepath.Join(source, name))))))
		}
	}
	for _, name := range []string{"agreement", "conversation", "object", "process"} {
		s.write(name+"/helpers_test.go", "package "+name+"_test\n"+exampleHelpers)
	}
	must(0, os.CopyFS(s.path("hub"), os.DirFS("testdata/userhub")))
	requirements := strings.Replace(string(must(os.ReadFile(filepath.Join(library, "go.mod")))), module, "example.com/user", 1)
	s.write("go.mod", fmt.Sprintf("%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", requirements, module, library))
	s.write("go.sum", string(must(os.ReadFile(filepath.Join(library, "go.sum")))))
}

// exampleHelpers are what the examples borrow from their packages' other tests.
const exampleHelpers = `
func must[T any](v T, err error) T { check(err); return v }
func check(err error) { if err != nil { panic(err) } }
`

// goIn runs the go command in another module. Its flags are fixed, so that one compilation serves every run, whatever the
// temporary folder is, and also the run with the race detector.
func goIn(dir, verb string, args ...string) *exec.Cmd {
	fixed := []string{verb, "-C", dir, "-trimpath", "-gcflags=all=-dwarf=false", "-ldflags=-w"}
	cmd := exec.Command("go", append(fixed, args...)...)
	cmd.Env = append(os.Environ(), "GOWORK=off", "CGO_ENABLED=0")
	return cmd
}
