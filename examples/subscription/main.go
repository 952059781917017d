// Subscription is a portal that drives a shop's objects through Wf-XML. It needs nothing but HTTP for that.
package main

import (
	"context"
	"embed"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/examples/internal/stage"
	"github.com/synservice/synservice/internal/partner"
	"github.com/synservice/synservice/internal/partner/policy"
)

//go:embed *.yaml
var files embed.FS

func main() { stage.Main(subscription) }

func subscription(s *stage.Stage) {
	p := newPortal(s)
	p.shop = startShop(s, p.address)
	const customer = "uid=a1,o=shop"
	say := func(step, outcome string) { _, _ = fmt.Fprintf(s.Out, "%-18s %s\n", step, outcome) }
	show := func(objectType string) { say("  "+objectType, p.read(objectType, customer)) }

	key, outcome := p.create("T-1", "activate", customer)
	say("T-1 create", outcome)
	say("T-1 edit", p.edit("T-1", customer, `{"plan": "fibre", "price": 39.90}`))
	show("subscription")
	say("T-1 run", p.change(key, "open.running"))
	say("T-1 notification", p.notification())
	show("subscription")
	show("line")

	key, outcome = p.create("T-2", "suspend", customer)
	say("T-2 create", outcome)
	say("T-2 edit", p.edit("T-2", customer, `{"plan": "none"}`))
	_, outcome = p.create("T-3", "activate", customer)
	say("T-3 create", outcome)
	say("T-2 terminate", p.change(key, "closed.abnormalCompleted.terminated"))
	say("T-2 notification", p.notification())
	show("subscription")
}

// startShop stands for "partner serve --party shop --config shop.yaml --http ...". It returns the address.
func startShop(s *stage.Stage, portal string) string {
	dir := stage.Must(os.MkdirTemp("", "subscription-"))
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	for _, name := range []string{"shop.yaml", "provision.yaml"} {
		text := strings.ReplaceAll(string(stage.Must(files.ReadFile(name))), "$PORTAL", portal)
		stage.Check(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	config := partner.Config{
		Manager: conversation.Config{Party: "shop", Logger: stage.Quiet}, Policy: stage.Must(policy.Load(filepath.Join(dir, "shop.yaml"))),
		Dir: filepath.Join(dir, "folders"), HTTP: stage.Must(net.Listen("tcp", "127.0.0.1:0")),
	}
	ctx, stop := context.WithCancel(s.Context)
	nc, stopped := s.Connect(), make(chan struct{})
	go func() {
		defer close(stopped)
		if err := partner.Serve(ctx, nc, config); err != nil {
			stage.Quiet.Error("the shop has stopped", "error", err)
		}
		_ = config.HTTP.Close() // so that no request waits for a shop that never started
	}()
	s.Cleanup(func() {
		http.DefaultClient.CloseIdleConnections()
		stop()
		<-stopped
	})
	return "http://" + config.HTTP.Addr().String()
}
