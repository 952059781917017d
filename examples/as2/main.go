// As2 is a supplier whose customer has installed nothing, and speaks AS2 and X12. The supplier's ERP sees only folders.
package main

import (
	"bytes"
	_ "embed"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/examples/internal/sandbox"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/partner"
	"github.com/synservice/synservice/internal/partner/policy"
	"github.com/synservice/synservice/internal/testkit/firm"
)

//go:embed supplier.yaml
var configuration string

func main() { sandbox.Main(supply) }

type story struct {
	*sandbox.Sandbox
	dir     string
	acme    *firm.Firm
	control int // acme's last control number
}

func supply(s *sandbox.Sandbox) {
	t := start(s)
	t.send("850*BEG*00*SA*PO-1**20260302~PO1*1*120*EA*12.5**VP*B7~CTT*1")
	s.Printf("acme sends an 850, and has its signed MDN\n")
	t.await("agreed/acme/3A19/PO-1.edi")
	s.Printf("acme gets a 997: %s\n\n", regexp.MustCompile(`AK9[^~]*`).FindString(t.next().Document))

	t.drop("outbox/acme/3A20/PO-1.edi", 1, "855*BAK*00*AD*PO-1*20260302")
	t.answer(t.next(), true)
	t.await("sent/acme/3A20/PO-1.edi")

	t.acme.Behave(func(http.ResponseWriter, *firm.Message) {
		t.acme.Behave(firm.Confirm)
		panic(http.ErrAbortHandler)
	})
	t.drop("outbox/acme/3B2/DN-1.edi", 2, "856*BSN*00*DN-1*20260303*0900~HL*1**O~PRF*PO-1")
	first, second := t.next(), t.next()
	s.Printf("its MDN is lost, so it comes again: same Message-ID %t, same bytes %t\n",
		first.ID == second.ID, bytes.Equal(first.Wire, second.Wire))
	t.answer(second, true)
	t.await("sent/acme/3B2/DN-1.edi")

	const invoice = "810*BIG*20260304*INV-1**PO-1~IT1*1*120*EA*12.5"
	t.drop("outbox/acme/3C3/INV-1.edi", 3, invoice)
	t.answer(t.next(), false)
	s.Printf("  %s", t.await("failed/acme/3C3/INV-1.reason.txt"))
	t.drop("retry/acme/3C3/INV-1.edi", 4, invoice+"~TDS*150000")
	t.answer(t.next(), true)
	t.await("sent/acme/3C3/INV-1.edi")
}

// start does what "partner bridge key" and "partner serve --config supplier.yaml --bridge ..." do, and starts the customer.
func start(s *sandbox.Sandbox) *story {
	t := &story{Sandbox: s, dir: sandbox.Must(os.MkdirTemp("", "as2-"))}
	s.Cleanup(func() { _ = os.RemoveAll(t.dir) })
	key := sandbox.Must(smime.NewKey("SUPPLIER", 2048, 365*24*time.Hour))
	sandbox.Check(key.Write(filepath.Join(t.dir, "supplier.key"), filepath.Join(t.dir, "supplier.crt")))
	socket := sandbox.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.acme = sandbox.Must(firm.Start("ACME", t.dir, "SUPPLIER", key.Certificate, socket.Addr().String()))
	s.Cleanup(t.acme.Close)
	file := filepath.Join(t.dir, "supplier.yaml")
	sandbox.Check(os.WriteFile(file, []byte(strings.ReplaceAll(configuration, "$ACME", t.acme.Station.URL)), 0o600))
	s.Serve(partner.Config{
		Manager: conversation.Config{Party: "supplier", Logger: sandbox.Quiet}, Policy: sandbox.Must(policy.Load(file)),
		Dir: t.dir, Bridge: socket,
	})
	return t
}

func (t *story) send(set string) {
	t.control++
	sandbox.Check(t.acme.Send(t.Context, firm.X12("ACME", "SUPPLIER", t.control, set)))
}

func (t *story) next() *firm.Message {
	select {
	case m := <-t.acme.Messages:
		return m
	case <-t.Context.Done():
		sandbox.Check(t.Context.Err())
		return nil
	}
}

func (t *story) answer(m *firm.Message, accept bool) {
	t.Printf("acme answers with a 997 that %s it\n", map[bool]string{true: "accepts", false: "rejects"}[accept])
	t.send(firm.Answer(m.Document, accept))
}

// drop is the ERP, which writes a whole interchange.
func (t *story) drop(name string, control int, set string) {
	t.Printf("the ERP drops an %s as %s\n", set[:3], name)
	path := filepath.Join(t.dir, name)
	sandbox.Check(os.MkdirAll(filepath.Dir(path), 0o700))
	sandbox.Check(files.Replace(path, []byte(firm.X12("SUPPLIER", "ACME", control, set))))
}

func (t *story) await(name string) []byte {
	for {
		if data, err := os.ReadFile(filepath.Join(t.dir, name)); err == nil {
			t.Printf("  -> %s\n", name)
			return data
		}
		retry.Sleep(t.Context, 10*time.Millisecond)
		sandbox.Check(t.Context.Err())
	}
}
