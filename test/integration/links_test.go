package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/testkit/shaper"
)

// distant is slow enough for documents to go by reference, and fast enough for a test.
var distant = shaper.Shape{Rate: 1_000_000, RoundTrip: 60 * time.Millisecond}

func (s *site) writePadded(name string, size int) string {
	var document strings.Builder
	document.WriteString(`{"pad": "`)
	for document.Len() < size {
		fmt.Fprint(&document, document.Len(), " ")
	}
	document.WriteString(`"}`)
	s.write(name, document.String())
	return document.String()
}

func (s *site) movedAtMost(what string, d *shaper.Direction, limit int) {
	s.t.Helper()
	if moved := d.Bytes(); moved > limit {
		s.t.Errorf("%s moved %d bytes, and the limit is %d", what, moved, limit)
	}
}

// The recipient gets the document inside the action as ever, so it may run any release.
func TestADocumentCrossesItsSendersSlowLinkOnce(t *testing.T) {
	t.Parallel()
	for _, release := range []string{"today", "0.1.0"} {
		t.Run(release, func(t *testing.T) {
			s := securedSite(t)
			seller, link := s, hubtest.Shape(t, s.listen, distant)
			if release != "today" {
				seller = s.withFirstRelease()
			}
			seller.serve("partner serve --creds seller.creds --dir seller")
			total := 0
			for _, size := range []int{400 << 10, 1 << 20} {
				id := fmt.Sprint("INV-", size)
				document := s.writePadded("invoice.json", size)
				s.run(0, "partner send invoice.json --creds buyer.creds --to seller --pip 3C3 --id "+id+" --server "+link.URL())
				s.holds("seller/agreed/buyer/3C3/"+id+".json", document)
				total += size
			}
			s.movedAtMost("sending", &link.Up, total+200<<10)
			s.movedAtMost("the way back", &link.Down, 200<<10)
			s.run(0, "synservice audit"+asOperator)
		})
	}
}

func TestASlowSenderDeliversItsDocumentItselfOnAHubOfTheFirstRelease(t *testing.T) {
	s := newSite(t)
	s.withFirstRelease().startHub()
	link, document := hubtest.Shape(t, s.listen, distant), s.writePadded("invoice.json", 100<<10)
	s.serve("partner serve --party seller --dir seller")
	s.run(0, "partner send invoice.json --party buyer --to seller --pip 3C3 --id INV-1 --server "+link.URL())
	s.holds("seller/agreed/buyer/3C3/INV-1.json", document)
}

func TestABacklogCrossesItsRecipientsSlowLinkOnce(t *testing.T) {
	s := securedSite(t)
	link, sent, inline := hubtest.Shape(t, s.listen, distant), map[string]string{}, 0
	for i := range 6 {
		name := fmt.Sprint("3C3/INV-", i, ".json")
		sent[name] = s.writePadded("buyer/outbox/seller/"+name, 400<<10+i)
		inline += len(sent[name]) * 4 / 3
	}
	sent["3C3/large.json"] = s.writePadded("buyer/outbox/seller/3C3/large.json", 2<<20)
	s.withFirstRelease().serve("partner serve --creds buyer.creds --dir buyer")
	s.serve("partner serve --creds seller.creds --dir seller --server " + link.URL())
	for name, document := range sent {
		s.holds("seller/agreed/buyer/"+name, document)
	}
	s.movedAtMost("receiving", &link.Down, inline+2<<20+1<<20)
}

func TestACutTransferResumesInBothDirections(t *testing.T) {
	s := securedSite(t)
	const size = 4 << 20
	up, down := hubtest.Shape(t, s.listen, distant), hubtest.Shape(t, s.listen, distant)
	document := s.writePadded("invoice.json", size)
	s.serve("partner serve --creds seller.creds --dir seller --server " + down.URL())
	send := "partner send invoice.json --creds buyer.creds --to seller --pip 3C3 --id INV-1 --server " + up.URL()
	reaches := func(d *shaper.Direction, bytes int) {
		hubtest.Eventually(t, "the transfer gets on", func() bool { return d.Bytes() > bytes })
	}

	first := s.start(send)
	reaches(&up.Up, size/3)
	up.Cut()
	reaches(&up.Up, size*2/3)
	first.kill()
	second := s.start(send)
	reaches(&down.Down, size/2)
	down.Cut()
	second.exits(0)
	s.holds("seller/agreed/buyer/3C3/INV-1.json", document)
	s.movedAtMost("sending", &up.Up, size+1<<20)
	s.movedAtMost("receiving", &down.Down, size+1<<20)
}

func TestAnUploadOutlastsAKilledHub(t *testing.T) {
	s := securedSite(t)
	const size = 3 << 20
	link, document := hubtest.Shape(t, s.listen, distant), s.writePadded("invoice.json", size)
	s.serve("partner serve --creds seller.creds --dir seller")
	send := s.start("partner send invoice.json --creds buyer.creds --to seller --pip 3C3 --id INV-1 --server " + link.URL())
	hubtest.Eventually(t, "half is sent", func() bool { return link.Up.Bytes() > size/2 })
	s.hub.kill()
	s.startHub()
	send.exits(0)
	s.holds("seller/agreed/buyer/3C3/INV-1.json", document)
	s.movedAtMost("sending", &link.Up, size+1<<20)
}

func TestAFileStaysUntilAFullStoreHasRoomForIt(t *testing.T) {
	s := newSite(t)
	serveHub := "synservice serve --data hub --listen " + s.listen + " --http " + s.http + " --max-bytes "
	s.hub = s.serve(serveHub + "4MiB")
	document := s.writePadded("invoice.json", 5<<20)
	s.run(1, "partner send invoice.json --party buyer --to seller --pip 3C3 --id INV-1").printsErr("no room", "--max-bytes")
	s.write("buyer/outbox/seller/3C3/INV-1.json", document)
	s.serve("partner serve --party seller --dir seller")
	s.serve("partner serve --party buyer --dir buyer").printsErr("no room")
	s.hub.stop()
	s.hub = s.serve(serveHub + "32MiB")
	s.holds("seller/agreed/buyer/3C3/INV-1.json", document)
}
