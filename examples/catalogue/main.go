// Catalogue checks and totals 4,000 invoices: by an abstract map-reduce over a pipeline, on two gateways with two workers each.
// It does so three times: undisturbed, with a worker killed half-way, and with a gateway killed half-way.
package main

import (
	"bufio"
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/examples/internal/sandbox"
	"github.com/synservice/synservice/process"
)

//go:embed *.yaml
var files embed.FS

func main() {
	runIfChild()
	sandbox.Main(catalogue)
}

func catalogue(s *sandbox.Sandbox) {
	const count = 4000
	checked := make(chan int, 100*count)
	alpha := s.Engine(process.Config{Party: "alpha", Gateways: map[agreement.Party]process.Gateway{
		"beta": {Hand: []string{"audit"}, Timeout: 5 * time.Second},
	}}, files, "catalogue.yaml")
	sandbox.Check(alpha.AddPatterns(s.Context, sandbox.Must(files.ReadFile("patterns.yaml"))))
	beta, worker := start(s, "gateway", "beta", checked), start(s, "worker", "alpha", checked)
	for _, party := range []agreement.Party{"alpha", "beta", "beta"} {
		start(s, "worker", party, checked)
	}

	invoices, want := generate(count)
	input := sandbox.Must(json.Marshal(invoices))
	s.Printf("%-17s %s\n", "expected:", sandbox.Must(json.Marshal(want)))
	for _, run := range []struct {
		id     string
		victim *os.Process
	}{{"undisturbed", nil}, {"worker killed", worker}, {"gateway killed", beta}} {
		for len(checked) > 0 {
			<-checked
		}
		ref := sandbox.Must(alpha.Start(s.Context, process.Request{Process: "catalogue", ID: run.id, Input: input}))
		for done := 0; run.victim != nil && done < count/2 && s.Context.Err() == nil; {
			select {
			case n := <-checked:
				done += n
			case <-s.Context.Done():
			}
		}
		if run.victim != nil {
			sandbox.Check(run.victim.Kill())
		}
		i := sandbox.Must(alpha.Wait(s.Context, ref))
		s.Printf("%-17s %s%s\n", run.id+":", i.Output, i.Reason)
		if run.victim == nil {
			printChoices(s, i.Tasks, "  ", map[string]bool{})
		}
	}
}

// printChoices shows how the patterns were expanded, each way once.
func printChoices(s *sandbox.Sandbox, tasks []process.Task, indent string, seen map[string]bool) {
	for _, t := range tasks {
		if t.Chosen == "" {
			printChoices(s, t.Tasks, indent, seen)
		} else if !seen[indent+t.Chosen] {
			seen[indent+t.Chosen] = true
			s.Printf("%s\n", indent+t.Chosen)
			printChoices(s, t.Tasks, indent+"  ", seen)
		}
	}
}

// roleVariable makes this program a child process of the example, which can then really be killed.
const roleVariable = "CATALOGUE_ROLE"

// start runs this program again as a "worker" or a "gateway" of a party. checked gets the size of each batch that it checks.
func start(s *sandbox.Sandbox, role string, party agreement.Party, checked chan<- int) *os.Process {
	cmd := exec.Command(sandbox.Must(os.Executable()))
	cmd.Env, cmd.Stderr = append(os.Environ(), fmt.Sprint(roleVariable, "=", role, " ", party, " ", s.URL)), os.Stderr
	stdin, lines := sandbox.Must(cmd.StdinPipe()), bufio.NewScanner(sandbox.Must(cmd.StdoutPipe()))
	sandbox.Check(cmd.Start())
	lines.Scan() // it is ready
	go func() {
		for lines.Scan() {
			count, _ := strconv.Atoi(lines.Text())
			checked <- count
		}
	}()
	s.Cleanup(func() {
		_, _ = stdin.Close(), cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return cmd.Process
}

// runIfChild returns at once in the parent. A child never returns: it exits when the parent closes its stdin.
func runIfChild() {
	role := strings.Fields(os.Getenv(roleVariable))
	if len(role) != 3 {
		return
	}
	ctx, party, nc := context.Background(), agreement.Party(role[1]), sandbox.Must(nats.Connect(role[2]))
	if role[0] == "gateway" {
		gateways := map[agreement.Party]process.Gateway{"alpha": {Accept: []string{"audit"}, Patterns: true}}
		sandbox.Must(process.Open(ctx, nc, process.Config{Party: party, Logger: sandbox.Quiet, Gateways: gateways}))
	} else {
		config := process.WorkerConfig{Party: party, Logger: sandbox.Quiet, Handlers: map[string]process.Handler{
			"price": process.Func(price), "check": check(func(n int) { fmt.Println(n) }), "add-totals": process.Func(addTotals),
		}}
		go func() { sandbox.Check(process.Work(ctx, nc, config)) }()
	}
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}
