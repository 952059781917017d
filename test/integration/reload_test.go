package integration

import (
	"bufio"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

// Over a slow link a login takes a second, so an operator who adds several parties would refuse it twice in a row.
func TestANewMemberDoesNotGetAnothersLoginRefused(t *testing.T) {
	s := securedSite(t)
	conn := must(net.Dial("tcp", s.listen))
	defer func() { _ = conn.Close() }()
	must(0, conn.SetDeadline(time.Now().Add(hubtest.Timeout)))
	in := bufio.NewReader(conn)
	must(in.ReadString('\n')) // the server's INFO
	s.add("hub", "party acme")
	if rest := string(must(io.ReadAll(in))); strings.Contains(rest, "Authorization Violation") {
		t.Errorf("the hub has answered %q", rest)
	}
}

func TestACommandLogsInAgainIfItsConnectionIsClosedMeanwhile(t *testing.T) {
	s := securedSite(t)
	front := must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = front.Close() }()
	go func() {
		for accepted := 1; ; accepted++ {
			client, err := front.Accept()
			if err != nil {
				return
			} else if accepted <= 2 {
				_ = client.Close()
				continue
			}
			hub := must(net.Dial("tcp", s.listen))
			for _, ends := range [][2]net.Conn{{client, hub}, {hub, client}} {
				go func() {
					_, _ = io.Copy(ends[0], ends[1])
					_ = ends[0].Close()
				}()
			}
		}
	}()
	s.run(0, "partner list --creds buyer.creds --server "+front.Addr().String())
}
