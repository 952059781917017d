package integration

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/hub/certs"
	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/testkit/testenv"
	"github.com/synservice/synservice/internal/wire/keys"
)

// tlsSite is a secured site whose hub serves TLS from its own CA.
func tlsSite(t *testing.T) *site {
	s := newSite(t)
	s.write("order.json", order)
	s.add("hub", "party buyer", "party seller")
	s.startTLSHub()
	return s
}

func (s *site) startTLSHub() {
	s.t.Helper()
	s.hub = s.serve("synservice serve --tls --data hub --listen " + s.listen + " --http " + s.http)
}

// fail decides an agreement at once, keeps its evidence in a file of that name, and returns the key that has signed it.
func (s *site) fail(id string) keys.Public {
	s.t.Helper()
	var printed string
	hubtest.Eventually(s.t, id+" is decided", func() bool { // a cluster may be electing its leaders
		outcome := s.start(outcomeCommand("buyer", "failure", id, "seller --json"))
		code := outcome.wait()
		printed = outcome.stdout.String()
		return code == 3 && s.start("partner evidence "+id+" --creds buyer.creds --out "+id).wait() == 0
	})
	unsigned, signature := keys.Detach(bytes.TrimSpace([]byte(printed)))
	return must(keys.Verify(signature, unsigned))
}

func (s *site) keyring(dir string) trust.Keyring {
	return must(datadir.Folder(s.path(dir)).Load()).Keyring
}

// contains reports whether any file below a folder has a text.
func (s *site) contains(dir, text string) bool {
	return slices.ContainsFunc(s.files(dir), func(name string) bool {
		data, _ := os.ReadFile(s.path(dir + "/" + name)) // a running hub removes files
		return bytes.Contains(data, []byte(text))
	})
}

// admits reports whether the hub lets in a generation of its own keys.
func (s *site) admits(secret trust.Secret) bool {
	key := must(secret.Key())
	options := []nats.Option{nats.Nkey(string(key.Public()), key.SignNonce), nats.NoReconnect()}
	nc, err := nats.Connect(s.listen, append(options, nats.Secure(&tls.Config{InsecureSkipVerify: true}))...)
	nc.Close()
	return err == nil
}

func TestPartiesFollowRotationsAndOldEvidenceStillVerifies(t *testing.T) {
	s := tlsSite(t)
	curl := testenv.Tool(t, "curl") + " -fsS https://" + s.http + "/readyz --cacert "
	s.serve("partner serve --creds seller.creds --dir seller")
	s.write("absent.creds", s.read("buyer.creds"))
	signers := []keys.Public{s.fail("first")}
	for _, id := range []string{"second", "third"} {
		s.run(0, "synservice keys rotate --data hub").prints("Back it up")
		signers = append(signers, s.fail(id))
		s.run(0, "partner send order.json --creds buyer.creds --to seller --pip 3C3 --id "+id+"-invoice")
	}
	keyring := s.keyring("hub")
	for i, link := range keyring.Chain {
		if signers[i] != link.Signing || s.admits(keyring.Secrets[i]) != (i == 2) {
			t.Errorf("result %d is signed by %s, want %s; or the wrong key of the hub connects", i, signers[i], link.Signing)
		}
		if s.contains("hub/jetstream", keyring.Secrets[i].Seed) {
			t.Errorf("secret %d is in a stream", i)
		}
	}
	s.write("buyer.keys", s.run(0, "partner keys --creds buyer.creds").stdout.String())
	for _, id := range []string{"first", "second", "third"} {
		s.run(0, "partner verify --creds buyer.creds "+id)
		s.run(0, "partner verify --keys buyer.keys "+id)
	}
	s.add("hub", "party newcomer")
	s.run(0, curl+"absent.creds")
	s.run(0, curl+"newcomer.creds")
	s.run(0, "partner list --creds newcomer.creds")

	s.run(0, "synservice keys rotate --data hub --overlap 0")
	s.run(1, "partner list --creds absent.creds").printsErr("certificate", "partner keys --trust")
	exported := s.run(0, "synservice keys export --data hub")
	s.write("hub.keys", exported.stdout.String())
	s.run(0, "partner keys --trust hub.keys --creds absent.creds").printsErr(exported.stderr.String())
	s.run(0, "partner verify --creds absent.creds first")
	s.run(0, "partner list --creds absent.creds")
	s.run(0, curl+"hub.keys")

	s.hub.stop()
	s.run(0, "synservice repair --data hub --rebuild")
	s.startTLSHub()
	for _, id := range []string{"first", "third"} {
		s.run(0, "partner evidence --creds absent.creds "+id).prints(s.read(id))
	}
	s.run(0, "synservice audit"+asOperator).prints("mismatches: 0", "signatures were verified")
}

func TestAClusterRotatesUnderLoadAndShutsOutTheOldPassword(t *testing.T) {
	s := newSite(t)
	lines := s.cluster()
	s.add("n0", "party buyer", "party seller")
	before := s.read("n0/trust.json")
	s.write("n1/trust.json", before)
	s.write("n2/trust.json", before)
	nodes := s.serveAll(lines, " --tls")
	s.write("order.json", order)
	s.serve("partner serve --creds seller.creds --dir seller")
	load := s.shell(`i=0; until [ -e stop ]; do i=$((i+1))
		partner send order.json --creds buyer.creds --to seller --pip 3C3 --id I-$i || exit 1; done`)
	load.prints("I-1")
	s.run(0, "synservice keys rotate --data n1")
	for _, node := range []string{"n0", "n2"} {
		hubtest.Eventually(t, node+" has the new keys in force", func() bool { return s.keyring(node).InForce == 1 })
	}
	signer := s.fail("after")
	s.write("stop", "")
	load.exits(0)

	// The node at which the keys were made is not needed, and a rotation waits for it.
	nodes[1].kill()
	if got := s.fail("without"); got != signer || signer != s.keyring("n0").Current().Signing {
		t.Errorf("the results are signed by %s and %s", signer, got)
	}
	second := s.start("synservice keys rotate --data n0")
	nodes[0].printsErr("3 are needed, and [n0 n2] have them")
	s.run(0, "synservice keys list --data n0").prints("waits for all nodes")
	if s.fail("waiting") != signer {
		t.Error("keys are in force that one node lacks")
	}
	nodes[1] = s.serve(lines[1] + " --tls")
	second.wait()
	hubtest.Eventually(t, "n1 has the third keys in force", func() bool { return s.keyring("n1").InForce == 2 })

	nodes[2].kill()
	s.write("n2/trust.json", before)
	stale := s.start(lines[2] + " --tls")
	stale.printsErr("Authorization Violation")
	stale.kill()
	s.serve(lines[2] + " --tls --trust-from n0")
	nodes[0].kill()
	s.fail("last")
	s.run(0, "synservice audit --creds n0/operator.creds").prints("mismatches: 0")
	s.run(1, "synservice keys rotate --stolen --data n1").printsErr("stop all nodes")
}

func TestAClustersFirstKeysOutlastTheNodeThatMadeThem(t *testing.T) {
	s := newSite(t)
	nodes := s.serveAll(s.cluster(), "")
	s.add("n0", "party buyer", "party seller")
	nodes[0].kill()
	if s.fail("PO-1") != s.keyring("n0").Current().Signing {
		t.Error("the result has another signer")
	}
}

func TestAStolenKeyCannotConnectReinstateOrNameASuccessor(t *testing.T) {
	s := tlsSite(t)
	s.run(0, "synservice backup hub.backup"+asOperator)
	s.fail("lost")
	s.run(4, outcomeCommand("buyer", "success", "PO-1", "seller --wait 0"))
	s.run(0, outcomeCommand("seller", "success", "PO-1", "buyer"))
	s.run(0, "partner evidence PO-1 --creds buyer.creds --out agreed")
	s.run(3, outcomeCommand("buyer", "success", "PO-2", "seller --timeout 1s"))
	s.run(0, "partner evidence PO-2 --creds buyer.creds --out unanswered")
	s.write("seller.keys", s.run(0, "partner keys --creds seller.creds").stdout.String())
	s.hub.stop()
	must(0, os.Rename(s.path("hub"), s.path("stolen")))
	s.run(0, "synservice restore hub.backup --data hub")
	s.run(0, "synservice keys rotate --stolen --data hub").prints("marked as stolen")
	s.startTLSHub()

	if s.admits(s.keyring("stolen").Secrets[0]) {
		t.Error("the stolen key connects")
	}
	s.run(1, "partner list --creds buyer.creds").printsErr("partner keys --trust")
	s.write("hub.keys", s.run(0, "synservice keys export --data hub").stdout.String())
	s.write("buyer.keys", s.run(0, "partner keys --trust hub.keys --creds buyer.creds").prints("# stolen").stdout.String())
	s.run(1, "partner reinstate lost --creds buyer.creds").printsErr("stolen or retired")
	s.run(0, "partner verify lost --creds buyer.creds").prints("valid", "was stolen")
	s.run(0, "partner verify lost --keys buyer.keys --json").prints(`"result_verified":false,"hub_key_stolen":true`)
	s.shell("grep @hub buyer.keys | partner verify lost --keys /dev/stdin").exits(3).printsErr("no other party's signature")
	s.run(3, "partner verify agreed --creds buyer.creds").printsErr("no other party's signature", "--keys")
	if refusal := s.run(3, "partner verify unanswered --creds buyer.creds").stderr.String(); strings.Contains(refusal, "--keys") {
		t.Errorf("no key can prove an outcome that never came: %s", refusal)
	}
	s.run(0, "partner verify agreed --creds buyer.creds --keys seller.keys").prints("an unverified result: success", "was stolen")
	s.shell("cat buyer.keys | partner verify lost --keys /dev/stdin").exits(0).prints("was stolen")
	s.run(0, "partner keys --trust hub.keys --creds stolen/operator.creds")
	s.run(0, "synservice refused --creds stolen/operator.creds").prints("a key of the hub that was stolen")

	// The thief serves the stolen folder at the hub's address, and rotates there.
	s.hub.stop()
	s.write("older.keys", s.run(0, "synservice keys export --data stolen").stdout.String())
	s.run(1, "partner keys --trust older.keys --creds buyer.creds").printsErr("from before the theft")
	s.run(0, "synservice keys rotate --data stolen")
	thief := s.serve("synservice serve --data stolen --http '' --listen " + s.listen)
	trusted := s.read("buyer.creds")
	s.run(0, "partner keys seller --creds buyer.creds").printsErr("do not vouch for")
	s.holds("buyer.creds", trusted)
	thief.stop()
}

func TestAHubWhoseKeysAreLostGoesOnWithNewOnes(t *testing.T) {
	s := securedSite(t)
	s.fail("before")
	s.run(4, outcomeCommand("buyer", "success", "overdue", "seller --timeout 2s --wait 0"))
	s.hub.kill()
	must(0, os.Remove(s.path("hub/trust.json")))
	s.hub = s.start("synservice serve --data hub --http '' --listen " + s.listen).printsErr("lacks the hub's private keys")
	s.run(1, "synservice keys rotate --data hub").printsErr("--stolen")
	s.run(0, "synservice keys rotate --stolen --data hub")
	s.run(3, outcomeCommand("buyer", "success", "overdue", "seller --timeout 2s")).printsErr("do not vouch for")
	s.run(0, "synservice audit"+asOperator).prints("results recomputed: 2; mismatches: 0")
}

func TestResultsOfARetiredKeyComeBackOnlyAfterARestoreThatMayHaveLostThem(t *testing.T) {
	s := securedSite(t)
	s.run(0, "synservice backup hub.backup"+asOperator)
	s.fail("old")
	s.run(0, "synservice keys rotate --data hub")
	s.fail("new")
	s.hub.stop()

	// Whoever has only the retired key makes a result on a copy of the hub.
	s.run(0, "synservice restore hub.backup --data copy")
	forger := s.serve("synservice serve --data copy --http '' --listen " + s.listen)
	s.run(0, "synservice resume"+asOperator)
	s.fail("forged")
	forger.stop()
	s.startHub()
	s.run(1, "partner reinstate forged --creds buyer.creds").printsErr("stolen or retired")
	s.run(0, "partner reinstate old --creds buyer.creds")
	s.hub.stop()

	s.run(0, "synservice restore hub.backup --data restored")
	s.serve("synservice serve --data restored --trust-from hub --http '' --listen " + s.listen)
	s.run(0, "partner reinstate old new --creds buyer.creds")
	s.run(0, "synservice audit"+asOperator).prints("results recomputed: 2; mismatches: 0")
}

func TestTheUpgradeAsksForARotationAndOldPartnersTradeThroughIt(t *testing.T) {
	s := newSite(t)
	old := s.withFirstRelease()
	old.write("order.json", order)
	old.add("hub", "party buyer", "party seller")
	old.startTLSHub()
	old.fail("first")
	old.hub.stop()
	logged := s.keyring("hub").Secrets[0]

	s.startTLSHub()
	s.hub.printsErr("synservice keys rotate")
	s.run(0, "synservice backup --for-audit audit.backup"+asOperator)
	if !s.contains("hub/jetstream", logged.Seed) || strings.Contains(s.unpacked("audit.backup"), logged.Seed) {
		t.Error("the key is not in the log of 0.1.0, or it is in the auditor's copy")
	}
	s.run(0, "synservice audit audit.backup").prints("results recomputed: 1; mismatches: 0")
	s.run(0, "synservice keys rotate --data hub")
	old.serve("partner serve --creds seller.creds --dir seller")
	old.run(0, "partner send order.json --creds buyer.creds --to seller --pip 3C3 --id I-1")
	old.fail("second")
	old.run(3, "partner verify second --creds buyer.creds")

	// A file that today's program has brought up to date works in 0.1.0, also once the overlap is over.
	s.run(0, "synservice keys rotate --data hub --overlap 0")
	s.write("hub.keys", s.run(0, "synservice keys export --data hub").stdout.String())
	s.write("buyer.keys", s.run(0, "partner keys --trust hub.keys --creds buyer.creds").stdout.String())
	old.fail("third")
	for _, id := range []string{"first", "second", "third"} {
		old.run(0, "partner verify --keys buyer.keys "+id)
	}
	s.run(0, "synservice audit"+asOperator).prints("mismatches: 0")
}

func TestARunningHubTakesARenewedCertificateFromItsFiles(t *testing.T) {
	s := newSite(t)
	issue := func() *x509.CertPool {
		ca, key, err := certs.NewCA()
		config := must(certs.Issue(must(ca, err), key, []string{"127.0.0.1"}))
		pair := config.Certificates[0]
		private := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))})
		public := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})
		s.write("hub.pem", string(public)+string(private))
		return config.RootCAs
	}
	serves := func(roots *x509.CertPool) bool {
		nc, natsErr := nats.Connect(s.listen, nats.Secure(&tls.Config{RootCAs: roots}))
		nc.Close()
		web, webErr := tls.Dial("tcp", s.http, &tls.Config{RootCAs: roots})
		return natsErr == nil && webErr == nil && web.Close() == nil
	}
	first := issue()
	s.serve("synservice serve --data hub --tls-cert hub.pem --tls-key hub.pem --listen " + s.listen + " --http " + s.http)
	if !serves(first) {
		t.Fatal("the first certificate is not served")
	}
	second := issue()
	hubtest.Eventually(t, "the second certificate is served", func() bool { return serves(second) })
}

func TestAStoppedHubWithTLSGetsNewKeysAfterItsFileIsLost(t *testing.T) {
	s := tlsSite(t)
	s.fail("before")
	s.hub.stop()
	must(0, os.Remove(s.path("hub/trust.json")))
	s.run(1, "synservice serve --tls --data hub --listen "+s.listen).printsErr("trust.json is missing", "--stolen")
	s.run(1, "synservice party add other --data hub --out other.creds").printsErr("trust.json is missing")
	s.run(0, "synservice keys rotate --stolen --data hub")
	s.startTLSHub()
	s.run(0, "synservice audit"+asOperator).prints("results recomputed: 1; mismatches: 0")
}

func TestEvidenceOfKeysThatARestoreHasLostStillVerifies(t *testing.T) {
	s := securedSite(t)
	s.run(0, "synservice backup hub.backup"+asOperator)
	s.run(0, "synservice keys rotate --data hub")
	s.fail("PO-1")
	s.run(0, "synservice restore hub.backup --data restored")
	exported := s.run(0, "synservice keys export --data restored")
	s.write("hub.keys", exported.stdout.String())
	s.run(0, "partner keys --trust hub.keys --creds buyer.creds").printsErr(exported.stderr.String())
	s.run(0, "partner verify PO-1 --creds buyer.creds")
}

func TestOwnKeysArePrintedWithTheHubsKeysAfterARotation(t *testing.T) {
	s := securedSite(t)
	s.write("old.keys", s.output("partner keys"+asBuyer)+"\n")
	s.run(0, "synservice keys rotate --data hub")
	hubtest.Eventually(t, "the new keys are in force", func() bool { return s.keyring("hub").InForce == 1 })
	s.write("new.keys", s.output("partner keys"+asBuyer)+"\n")
	s.run(3, outcomeCommand("seller", "failure", "PO-1", "buyer"))
	must(0, os.Mkdir(s.path("month"), 0o777))
	s.run(0, "partner evidence PO-1 --out month/PO-1.EVIDENCE --creds seller.creds")
	s.run(0, "partner verify month --keys new.keys").printsErr("valid: 1;")
	s.run(3, "partner verify month --keys old.keys").printsErr("if keys have been rotated")
	must(0, os.Symlink("..", s.path("month/more")))
	s.run(1, "partner verify month --keys new.keys").printsErr("more is a link to a folder")
}
