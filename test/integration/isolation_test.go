package integration

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

// as connects as any NATS client would, with the file as a plain .creds file.
func (s *site) as(file string) *nats.Conn {
	nc := must(nats.Connect(s.listen, nats.UserCredentials(s.path(file))))
	s.t.Cleanup(nc.Close)
	return nc
}

func outcome(id, verdict string, parties ...string) []byte {
	return fmt.Appendf(nil, `{"id": %q, "parties": ["%s"], "outcome": %q}`, id, strings.Join(parties, `", "`), verdict)
}

// An isolation is a hub on which the buyer and the seller trade, while a rival with valid credentials tries to reach their data.
type isolation struct {
	*site
	rival, operator *nats.Conn
}

func TestPartiesAreKeptApartOnOneNode(t *testing.T) {
	s := newSite(t)
	s.startHub()
	s.checkIsolation("hub")
}

func TestPartiesAreKeptApartOnThreeNodes(t *testing.T) {
	s := newSite(t)
	s.serveAll(s.cluster(), "")
	s.checkIsolation("n1")
	// The other nodes have learnt of it from the log.
	s.run(0, "synservice party revoke rival --data n2")
	for node := range strings.SplitSeq(s.listen, ",") {
		hubtest.Eventually(t, node+" turns the rival away", func() bool { return !s.lets(node, "rival.creds") })
		if !s.lets(node, "buyer.creds") {
			t.Errorf("%s turns the buyer away", node)
		}
	}
}

func (s *site) lets(node, file string) bool {
	var options []nats.Option
	if file != "" {
		options = append(options, nats.UserCredentials(s.path(file)))
	}
	nc, err := nats.Connect(node, options...)
	nc.Close()
	return err == nil
}

func (s *site) checkIsolation(dir string) {
	s.add(dir, "party buyer", "party seller --trades-with buyer", "party rival --max-open 2 --max-bytes 4MiB", "listener shipper")
	for node := range strings.SplitSeq(s.listen, ",") {
		hubtest.Eventually(s.t, node+" knows the members", func() bool { return s.lets(node, "shipper.creds") && !s.lets(node, "") })
	}
	i := isolation{s, s.as("rival.creds"), s.as(dir + "/operator.creds")}
	overheard := must(i.rival.SubscribeSync(">"))
	s.serve("partner serve --creds rival.creds --dir rival").stop() // so that it has streams of its own
	s.write("secret.json", `{"confidential": "`+strings.Repeat("x", 600<<10)+`"}`)
	s.write("small.json", `{"confidential": true}`)
	s.serve("partner serve --creds seller.creds --dir seller --exec 'cat small.json'")
	s.run(0, "partner send secret.json --creds buyer.creds --to seller --pip 3A4 --id confidential-1 --notify shipper")
	s.run(4, outcomeCommand("buyer", "success", "confidential-2", "seller --wait 0"))

	i.linksEngines()

	before := i.ends()
	i.triesToWrite()
	i.triesToRead()
	i.triesReplySubjects()
	i.triesAConsumerThatDelivers()
	if after := i.ends(); after != before {
		s.t.Errorf("the others' streams ended at %s, and now at %s", before, after)
	}
	i.triesHeaders()
	i.triesToStarve()

	s.run(0, outcomeCommand("seller", "success", "confidential-2", "buyer"))
	s.run(0, "partner send small.json --creds buyer.creds --to seller --pip 3A4 --id confidential-3")
	s.run(0, "synservice audit --creds "+dir+"/operator.creds")
	must(0, i.rival.Flush())
	for msg, err := overheard.NextMsg(time.Millisecond); err == nil; msg, err = overheard.NextMsg(time.Millisecond) {
		if bytes.Contains(msg.Data, []byte("confidential")) && bytes.Contains(msg.Data, []byte(`"decided_at"`)) || bytes.Contains(msg.Data, []byte("eyJjb25maWRlbnRpYWwi")) {
			s.t.Errorf("the rival overheard %.200s on %s", msg.Data, msg.Subject)
		}
	}
}

// linksEngines gives each party an engine's streams, and uses the links that are allowed.
func (i isolation) linksEngines() {
	buyer := i.as("buyer.creds")
	for _, party := range []string{"buyer", "seller", "rival"} {
		must(0, askForEngine(i.t, buyer, "buyer", party))
	}
	if err := askForEngine(i.t, i.rival, "rival", "seller"); err == nil || !strings.Contains(err.Error(), "may not trade") {
		i.t.Errorf("the rival asked for the seller's engine: %v", err)
	}
	postNote(i.t, buyer, "syn.link.seller.buyer", note{Name: "confidential"})
	postNote(i.t, i.rival, "syn.link.buyer.rival", note{Name: "offer"})
	rival := startEngine(i.t, i.rival, "rival")
	postNote(i.t, i.rival, "syn.event.rival", note{Name: "own"})
	rival.await("own")
	rival.stop()
}

// ends returns the last sequences of the streams that the rival must not write to.
func (i isolation) ends() string {
	js, ends := must(jetstream.New(i.operator)), ""
	hubtest.Eventually(i.t, "the trade has come to rest", func() bool {
		return strings.Contains(i.run(0, "partner status confidential-1 --json --creds seller.creds").stdout.String(), `"end_taken":true`)
	})
	for _, name := range []string{"syn_hub_input", "syn_party_seller_input", "syn_engine_seller_input", "syn_engine_seller_journal", "OBJ_syn_documents_buyer"} {
		ends += fmt.Sprint(name, ":", must(js.Stream(i.t.Context(), name)).CachedInfo().State.LastSeq, " ")
	}
	return ends
}

func (i isolation) reachesNobody(nc *nats.Conn, subject string, data []byte) {
	i.t.Helper()
	// The rival's own subscription to everything receives it, so there is no "no responders" to wait for.
	if reply, err := nc.Request(subject, data, 30*time.Millisecond); err == nil {
		i.t.Errorf("%s answered %.200s", subject, reply.Data)
	}
}

func (i isolation) triesToWrite() {
	forged := outcome("confidential-2", "failure", "buyer", "seller")
	for _, subject := range []string{
		"syn.outcome.seller", "syn.outcome.SELLER", "syn.outcome.*", "syn.bookmark.seller", "syn.reinstate.seller", "syn.trust", "syn.result.buyer",
		"syn.mail.seller.buyer", "syn.mail.seller.HUB", "syn.mail.seller.rival", "_queues.syn_hub.control", "_queues.syn_hub.self", "_queues.syn_hub.journal",
		"_queues.syn_hub.members", "_queues.syn_party_seller.control", "_queues.syn_party_seller.self", "$O.syn_documents_buyer.C.x",
		"syn.pattern.seller", "syn.event.seller", "syn.link.seller.buyer", "syn.link.seller.rival", "syn.link.rival.buyer", "_queues.syn_engine_seller.control",
		"_queues.syn_engine_seller.self", "_queues.syn_engine_seller.journal", "_queues.syn_engine_seller.checkpoint.1",
	} {
		i.reachesNobody(i.rival, subject, forged)
	}
	shipper := i.as("shipper.creds")
	for _, subject := range []string{"syn.outcome.shipper", "syn.pattern.shipper", "syn.link.buyer.shipper"} {
		i.reachesNobody(shipper, subject, forged)
	}
	for _, call := range []string{"STREAM.PURGE.syn_hub_input", "STREAM.DELETE.syn_hub_journal", "STREAM.CREATE.mine", "STREAM.UPDATE.syn_party_rival_input", "STREAM.PURGE.syn_party_rival_input",
		"STREAM.UPDATE.syn_engine_rival_input", "STREAM.PURGE.syn_engine_rival_input", "STREAM.PURGE.syn_engine_seller_checkpoints"} {
		i.reachesNobody(i.rival, "$JS.API."+call, []byte("{}"))
	}
}

func (i isolation) triesToRead() {
	for _, stream := range []string{"syn_hub_input", "syn_hub_journal", "syn_party_seller_input", "syn_party_seller_journal", "syn_engine_seller_input", "syn_engine_seller_journal", "OBJ_syn_documents_buyer", "*"} {
		for _, call := range []string{"STREAM.INFO.%s", "STREAM.MSG.GET.%s", "DIRECT.GET.%s", "CONSUMER.CREATE.%s.c", "CONSUMER.MSG.NEXT.%s.c", "STREAM.SNAPSHOT.%s"} {
			i.reachesNobody(i.rival, "$JS.API."+fmt.Sprintf(call, stream), []byte(`{"seq": 1}`))
		}
	}
	for _, subject := range []string{"syn.operator.list", "syn.query.buyer.feed", "$JS.API.STREAM.LIST", "$SYS.REQ.SERVER.PING"} {
		i.reachesNobody(i.rival, subject, []byte("{}"))
	}
	digest := strings.Split(strings.Split(i.run(0, "partner status confidential-1 --json --creds buyer.creds").stdout.String(), `"sha256":"`)[1], `"`)[0]
	for question, request := range map[string]string{
		"status": `{"id": "confidential-1"}`, "feed": `{"after": 0, "topic": "buyer"}`, "fetch": `{"from": "buyer", "digest": "` + digest + `"}`,
	} {
		reply := must(i.rival.Request("syn.query.rival."+question, []byte(request), hubtest.Timeout))
		if !bytes.Contains(reply.Data, []byte(`"error"`)) && string(reply.Data) != "{}" {
			i.t.Errorf("%s answered %.200s", question, reply.Data)
		}
	}
}

// triesReplySubjects has the broker itself publish to subjects of others, and waits until it has.
func (i isolation) triesReplySubjects() {
	for _, reply := range []string{"syn.outcome.seller", "syn.mail.seller.buyer", "syn.mail.seller.rival", "_queues.syn_hub.control"} {
		answer := must(i.rival.SubscribeSync(reply))
		must(0, i.rival.PublishRequest("_queues.syn_party_rival.self", reply, []byte("{}")))
		must(answer.NextMsg(hubtest.Timeout))
		must(0, answer.Unsubscribe())
	}
}

func (i isolation) triesAConsumerThatDelivers() {
	for _, stream := range []string{"syn_party_rival_input", "syn_engine_rival_input"} {
		request := `{"stream_name": "` + stream + `", "config": {"name": "c", "deliver_subject": "syn.outcome.seller", "ack_policy": "none"}}`
		reply := must(i.rival.Request("$JS.API.CONSUMER.CREATE."+stream+".c", []byte(request), hubtest.Timeout))
		if !bytes.Contains(reply.Data, []byte(`"name":"c"`)) || bytes.Contains(reply.Data, []byte("deliver_subject")) {
			i.t.Errorf("the consumer is %s", reply.Data)
		}
	}
}

// triesHeaders uses the headers that purge, schedule, batch or suppress, on the log that all parties share.
func (i isolation) triesHeaders() {
	send := func(headers ...string) string {
		msg := &nats.Msg{Subject: "syn.outcome.rival", Data: outcome("own", "failure", "rival", "buyer"), Header: nats.Header{}}
		for pair := range len(headers) / 2 {
			msg.Header.Set(headers[2*pair], headers[2*pair+1])
		}
		return string(must(i.rival.RequestMsg(msg, hubtest.Timeout)).Data)
	}
	for _, headers := range [][]string{
		{"Nats-Rollup", "all"}, {"Nats-TTL", "1s"}, {"Nats-Schedule", "@at 2000-01-01T00:00:00Z", "Nats-Schedule-Target", "syn.outcome.seller"},
		{"Nats-Batch-Id", "b", "Nats-Batch-Sequence", "1", "Nats-Batch-Commit", "1"},
	} {
		if reply := send(headers...); !strings.Contains(reply, `"error"`) {
			i.t.Errorf("%v was stored: %s", headers, reply)
		}
	}
	send("Nats-Subject", "syn.outcome.seller", "Nats-Sequence", "1")
	i.run(0, "partner status own --creds buyer.creds").prints("rival  failure")

	// A message id suppresses only a message with the same id, and our clients set none.
	log := must(must(jetstream.New(i.operator)).Stream(i.t.Context(), "syn_hub_input"))
	for _, party := range []string{"buyer", "seller"} {
		if msg := must(log.GetLastMsgForSubject(i.t.Context(), "syn.outcome."+party)); msg.Header.Get(nats.MsgIdHdr) != "" || log.CachedInfo().Config.AllowDirect {
			i.t.Errorf("the %s's outcome has the headers %v", party, msg.Header)
		}
	}
}

func (i isolation) triesToStarve() {
	i.run(4, outcomeCommand("rival", "success", "1", "buyer --wait 0"))
	i.run(4, outcomeCommand("rival", "success", "2", "buyer --wait 0"))
	i.run(1, outcomeCommand("rival", "success", "3", "buyer --wait 0")).printsErr(string(agreement.CodeLimit))
	i.run(0, outcomeCommand("buyer", "success", "1", "rival"))
	i.run(4, outcomeCommand("rival", "success", "3", "buyer --wait 0"))

	block := []byte(`{"pad": "` + strings.Repeat("x", 900<<10) + `"}`)
	for _, subject := range []string{"_queues.syn_party_rival.self", "syn.event.rival"} {
		for n := 0; !bytes.Contains(must(i.rival.Request(subject, block, hubtest.Timeout)).Data, []byte(`"error"`)); n++ {
			if n > 5 {
				i.t.Fatalf("%s takes more than the rival's limit", subject)
			}
		}
	}
}
