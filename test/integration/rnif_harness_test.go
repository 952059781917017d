package integration

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/partner/rnif"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

// A gateway is a party on a hub of its own, with credentials, whose bridge speaks RNIF with another such party.
type gateway struct {
	*site
	name, duns, bridge, as string
	running                *process
	// inbound is what the other gateway posts to.
	inbound *network
}

// A posted is a message on its way.
type posted struct {
	*rnif.Message
	header http.Header
	body   []byte
}

// kind is request, response, ack, exception or 0A1.
func (p posted) kind() string {
	signal, _ := p.Signal()
	switch {
	case p.IsSignal() && signal.Fault != nil:
		return "exception"
	case p.IsSignal():
		return "ack"
	case p.PIP() == "0A1":
		return "0A1"
	case p.FromInitiator():
		return "request"
	}
	return "response"
}

// A network is the network in front of a gateway.
type network struct {
	*httptest.Server
	to *gateway

	mu     sync.Mutex
	seen   []posted
	decide func(posted) (pass bool)
}

// filter sets what gets through. The sender of any other message hears 202 all the same.
func (l *network) filter(decide func(posted) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.decide = decide
}

func (l *network) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil || len(body) == 0 { // the sender was killed, or only tests the connection
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	p := posted{must(rnif.Read(smime.FromHTTP(r.Header, body))), r.Header, body}
	must(0, p.Open([]smime.Key{must(smime.ReadKey(l.to.path("ours.key"), l.to.path("ours.crt")))}))
	l.mu.Lock()
	l.seen = append(l.seen, p)
	decide := l.decide
	l.mu.Unlock()
	if decide != nil && !decide(p) {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	w.WriteHeader(l.deliver(p))
}

func (l *network) deliver(p posted) (status int) {
	request := must(http.NewRequest(http.MethodPost, "http://"+l.to.bridge+"/rnif", bytes.NewReader(p.body)))
	request.Header, request.Close = p.header.Clone(), true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return http.StatusBadGateway
	}
	defer response.Body.Close()
	return response.StatusCode
}

func (l *network) all(kind string) (found []posted) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.seen {
		if p.kind() == kind {
			found = append(found, p)
		}
	}
	return found
}

// gets waits for the nth message of a kind, counted from 1.
func (g *gateway) gets(n int, kind string) posted {
	g.t.Helper()
	hubtest.Eventually(g.t, fmt.Sprintf("%s has got %s %d", g.name, kind, n),
		func() bool { return len(g.inbound.all(kind)) >= n })
	return g.inbound.all(kind)[n-1]
}

func newGateway(s *site, name, duns, other string) *gateway {
	t := s.t
	g := &gateway{site: s, name: name, duns: duns, bridge: hubtest.FreeAddress(t), as: " --creds " + name + ".creds"}
	g.run(0, "partner bridge key "+name+" --out ours")
	g.add("hub", "party "+name)
	g.run(0, "synservice party add "+other+" --stand-in-for "+name+" --data hub")
	g.startHub()
	g.inbound = &network{to: g}
	g.inbound.Server = httptest.NewServer(g.inbound)
	t.Cleanup(g.inbound.Close)
	return g
}

func newGateways(t *testing.T) (buyer, seller *gateway) {
	return newGateway(newSite(t), "buyer", "000000001", "seller"), newGateway(anotherSite(t), "seller", "000000002", "buyer")
}

// connect writes the configuration. Each argument is more settings: of the transport, of the counterpart, and of the file.
func (g *gateway) connect(to *gateway, transport, counterpart, more string) {
	g.write("theirs.crt", to.read("ours.crt"))
	g.write("partner.yaml", fmt.Sprintf(`bridge: {duns: %s, keys: [{key: ours.key, certificate: ours.crt}]}
counterparts:
  %s:
    bridge: {certificates: [theirs.crt], rnif: {duns: %s, url: %q, %s}}
    %s
%s
`, g.duns, to.name, to.duns, to.inbound.URL, transport, counterpart, more))
}

func (g *gateway) open(flags string) {
	g.t.Helper()
	g.running = g.serve("partner serve --config partner.yaml --dir erp --bridge " + g.bridge + g.as + " " + flags)
}

// restore replaces the hub by the file "backup", while the partner keeps running.
func (g *gateway) restore() {
	g.hub.kill()
	must(0, os.RemoveAll(g.path("hub")))
	g.run(0, "synservice restore --data hub backup")
	g.startHub()
	hubtest.Eventually(g.t, "it has handed back",
		func() bool { return strings.Count(g.running.stderr.String(), "msg=ready") > 1 })
}

func (g *gateway) attention(text string) {
	g.t.Helper()
	g.eventually("partner attention --json"+g.as, text)
}

// proves checks evidence with the other firm's certificate alone, and returns the command.
func (g *gateway) proves(id string, documents string) *process {
	g.t.Helper()
	g.run(0, "partner evidence "+id+" --out "+id+".proof"+g.as)
	return g.run(0, "partner verify "+id+".proof "+documents+" --certificate theirs.crt")
}

func orderFor(number string) string { return ubl("Order", number, "2026-03-02", "") }

func confirmationFor(number string) string {
	return ubl("OrderResponse", "C-"+number, "2026-03-02", "<cac:OrderReference><cbc:ID>"+number+"</cbc:ID></cac:OrderReference>")
}
