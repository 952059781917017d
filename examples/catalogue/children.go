package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/examples/internal/sandbox"
	"github.com/synservice/synservice/process"
)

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
