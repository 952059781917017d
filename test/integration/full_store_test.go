package integration

import "testing"

func TestAFullStoreOfTheRecipientIsBlamedOnTheHubAndRetried(t *testing.T) {
	s := newSite(t)
	serveHub := "synservice serve --data hub --listen " + s.listen + " --http " + s.http + " --max-bytes "
	s.hub = s.serve(serveHub + "4MiB")
	s.serve("partner serve --party seller --dir seller")
	document := s.writePadded("invoice.json", 5<<19)
	const send = "partner send invoice.json --to seller --pip 3C3 "
	s.run(0, send+"--party other --id INV-1")

	s.run(3, send+"--party buyer --id INV-2 --time-to-ack 3s").
		prints("the request was not acknowledged", "seller reports that the hub's storage has no room")
	s.hub.printsErr("no room for the copy", "--max-bytes")

	waiting := s.start(send + "--party buyer --id INV-3")
	s.eventually("partner status INV-3 --party buyer", "delay of attempt 1 (the hub's storage has no room")
	s.hub.stop()
	s.hub = s.serve(serveHub + "32MiB")
	waiting.exits(0)
	s.holds("seller/agreed/buyer/3C3/INV-3.json", document)
}
