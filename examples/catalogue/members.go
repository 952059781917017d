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
	"github.com/synservice/synservice/examples/internal/stage"
	"github.com/synservice/synservice/process"
)

// roleVariable makes this program one member of a run, so that it can really be killed.
const roleVariable = "CATALOGUE_ROLE"

// start runs this program again as a "worker" or a "gateway" of a party. It passes on how many invoices that checks.
func start(s *stage.Stage, role string, party agreement.Party, checked chan<- int) *os.Process {
	cmd := exec.Command(stage.Must(os.Executable()))
	cmd.Env, cmd.Stderr = append(os.Environ(), fmt.Sprint(roleVariable, "=", role, " ", party, " ", s.URL)), os.Stderr
	stdin, lines := stage.Must(cmd.StdinPipe()), bufio.NewScanner(stage.Must(cmd.StdoutPipe()))
	stage.Check(cmd.Start())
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

// playRole returns at once in the first program. A member lives until that closes its stdin.
func playRole() {
	role := strings.Fields(os.Getenv(roleVariable))
	if len(role) != 3 {
		return
	}
	ctx, party, nc := context.Background(), agreement.Party(role[1]), stage.Must(nats.Connect(role[2]))
	if role[0] == "gateway" {
		stage.Must(process.Open(ctx, nc, process.Config{Party: party, Logger: stage.Quiet, Gateways: map[agreement.Party]process.Gateway{
			"alpha": {Accept: []string{"audit"}, Patterns: true},
		}}))
	} else {
		handlers := map[string]process.Handler{
			"price": process.Func(price), "check": check(func(count int) { fmt.Println(count) }), "add-totals": process.Func(addTotals),
		}
		go func() {
			stage.Check(process.Work(ctx, nc, process.WorkerConfig{Party: party, Handlers: handlers, Logger: stage.Quiet}))
		}()
	}
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}
