// Subscription is a portal that drives a shop's objects through Wf-XML. It needs nothing but HTTP for that.
package main

import (
	"embed"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/examples/internal/sandbox"
	"github.com/synservice/synservice/internal/partner"
	"github.com/synservice/synservice/internal/partner/policy"
)

//go:embed *.yaml
var files embed.FS

func main() { sandbox.Main(subscription) }

func subscription(s *sandbox.Sandbox) {
	p := newPortal(s)
	p.shop = startShop(s, p.address)
	const customer = "uid=a1,o=shop"
	report := func(step, reply string) { s.Printf("%-18s %s\n", step, reply) }
	show := func(objectType string) { report("  "+objectType, p.read(objectType, customer)) }

	key, reply := p.create("T-1", "activate", customer)
	report("T-1 create", reply)
	report("T-1 edit", p.edit("T-1", customer, `{"plan": "fibre", "price": 39.90}`))
	show("subscription")
	report("T-1 run", p.change(key, "open.running"))
	report("T-1 notification", p.notification())
	show("subscription")
	show("line")

	key, reply = p.create("T-2", "suspend", customer)
	report("T-2 create", reply)
	report("T-2 edit", p.edit("T-2", customer, `{"plan": "none"}`))
	_, reply = p.create("T-3", "activate", customer)
	report("T-3 create", reply)
	report("T-2 terminate", p.change(key, "closed.abnormalCompleted.terminated"))
	report("T-2 notification", p.notification())
	show("subscription")
}

// startShop does what "partner serve --party shop --config shop.yaml --http ..." does. It returns the address.
func startShop(s *sandbox.Sandbox, portal string) string {
	dir := sandbox.Must(os.MkdirTemp("", "subscription-"))
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	for _, name := range []string{"shop.yaml", "provision.yaml"} {
		text := strings.ReplaceAll(string(sandbox.Must(files.ReadFile(name))), "$PORTAL", portal)
		sandbox.Check(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	config := partner.Config{
		Manager: conversation.Config{Party: "shop", Logger: sandbox.Quiet},
		Policy:  sandbox.Must(policy.Load(filepath.Join(dir, "shop.yaml"))),
		Dir:     filepath.Join(dir, "folders"), HTTP: sandbox.Must(net.Listen("tcp", "127.0.0.1:0")),
	}
	s.Serve(config)
	return "http://" + config.HTTP.Addr().String()
}
