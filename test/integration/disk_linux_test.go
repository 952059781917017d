package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

// A limit on the size of files fails writes as a full disk does, and needs no privileges.
func TestAFullDiskStopsAcknowledgementsUntilThereIsRoom(t *testing.T) {
	s := startSite(t)
	limit := func(bytes uint64) {
		must(0, unix.Prlimit(s.hub.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
	}
	say := func(n int) string {
		return fmt.Sprintf("%s%d --wait 0 --reason %s", buyerSuccess, n, strings.Repeat("x", 900))
	}
	limit(3000)
	stored := 0
	for ; s.start(say(stored)).wait() == 4; stored++ {
		if stored > 10 {
			t.Fatal("more is acknowledged than the disk holds")
		}
	}
	s.run(1, say(stored)).printsErr("cannot store", "disk is full")
	s.hub.printsErr("the disk is full")
	nc := s.connect()
	for _, subject := range []string{"syn.event.seller", "syn.link.seller.buyer"} {
		if reply := must(nc.Request(subject, []byte("{}"), hubtest.Timeout)); !strings.Contains(string(reply.Data),
			"disk is full") {
			t.Errorf("%s answered %s", subject, reply.Data)
		}
	}
	if code, body := s.get("/readyz"); code != http.StatusServiceUnavailable || !strings.Contains(body, "disk") {
		t.Errorf("/readyz: %d %s", code, body)
	}

	limit(unix.RLIM_INFINITY)
	s.hub.printsErr("restarting the broker")
	s.awaitReady()
	for n := range stored {
		s.run(0, fmt.Sprint(sellerSuccess, n))
	}
	s.run(4, say(stored))
	s.run(0, "synservice audit").prints(fmt.Sprint("results recomputed: ", stored))
}
