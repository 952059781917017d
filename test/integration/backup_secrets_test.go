package integration

import (
	"encoding/base64"
	"io"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"github.com/synservice/synservice/internal/testkit/testenv"
	"github.com/synservice/synservice/internal/wire/credsfile"
)

// unpacked returns all that a backup holds.
func (s *site) unpacked(backup string) string {
	z := must(zstd.NewReader(strings.NewReader(s.read(backup))))
	defer z.Close()
	return string(must(io.ReadAll(z)))
}

func TestAnAuditorsBackupGivesEveryResultAndNothingThatSigns(t *testing.T) {
	s := securedSite(t)
	s.serve("partner serve --creds seller.creds --dir seller")
	s.write("priced.json", `{"price": "a-secret-price"}`)
	s.run(0, "partner send priced.json --creds buyer.creds --to seller --pip 3C3 --id I-1")
	s.run(0, "synservice webhook set shipper http://"+s.http+"/a-secret-path --out hook"+asOperator)
	s.run(0, "synservice keys rotate --data hub")
	s.fail("PO-1")
	s.run(0, "synservice backup whole.backup"+asOperator)
	s.run(0, "synservice backup --for-audit audit.backup"+asOperator)
	download := testenv.Tool(t, "curl") + " -fsS -o fetched.backup http://" + s.http + "/v1/audit-backup --oauth2-bearer "
	s.run(22, download+must(credsfile.Read(s.path("buyer.creds"))).Connect.Token()).printsErr("403")
	s.run(0, download+s.output("synservice token add audit --role auditor --data hub"))
	s.run(0, "synservice changes"+asOperator).prints("key " + s.keyring("hub").Chain.Pins().Fingerprint() + " added")
	s.hub.stop()

	hidden := []string{strings.TrimSpace(s.read("hook")), "a-secret-path"}
	for _, secret := range s.keyring("hub").Secrets {
		hidden = append(hidden, secret.Seed, base64.StdEncoding.EncodeToString(secret.CAKey))
	}
	whole, copied := s.unpacked("whole.backup"), s.unpacked("audit.backup")+s.unpacked("fetched.backup")
	for _, secret := range append(hidden, base64.StdEncoding.EncodeToString([]byte(s.read("priced.json")))) {
		if !strings.Contains(whole, secret) || strings.Contains(copied, secret) {
			t.Errorf("%.12s… is missing from the whole backup, or is in the auditor's", secret)
		}
	}
	fingerprint := s.keyring("hub").Chain.Pins().Fingerprint()
	s.run(0, "synservice audit audit.backup").prints("results recomputed: 3; mismatches: 0", fingerprint)
	s.run(0, "synservice audit fetched.backup").prints("results recomputed: 3; mismatches: 0")
	s.run(0, "synservice audit whole.backup").prints("results recomputed: 3; mismatches: 0")
	s.run(1, "synservice restore audit.backup --data again").printsErr("synservice audit")
}

func TestAnEncryptedBackupOpensOnlyWithItsKey(t *testing.T) {
	s := securedSite(t)
	signer := s.fail("PO-1")
	identity := must(age.GenerateX25519Identity())
	s.write("backup.key", "\ufeff# saved on Windows\r\n"+identity.String()+"\r\n")
	s.write("other.key", must(age.GenerateX25519Identity()).String())
	refused := s.run(2, "synservice backup hub.backup --encrypt-to "+identity.String()+asOperator).printsErr("public key")
	if strings.Contains(refused.stderr.String(), identity.String()) {
		t.Error("the error repeats a private key")
	}
	s.run(0, "synservice backup hub.backup --encrypt-to "+identity.Recipient().String()+asOperator)
	s.hub.stop()

	must(age.Decrypt(strings.NewReader(s.read("hub.backup")), identity))
	s.run(2, "synservice restore hub.backup --data again").printsErr("is encrypted", "--identity")
	s.run(1, "synservice restore hub.backup --data again --identity other.key").printsErr("cannot be opened")
	s.run(1, "synservice restore hub.backup --data again --identity order.json").printsErr("holds no age key")
	s.write("cut.backup", s.read("hub.backup")[:len(s.read("hub.backup"))-9])
	s.run(1, "synservice restore cut.backup --data again --identity backup.key").printsErr("cut.backup")
	s.run(0, "synservice audit hub.backup --identity backup.key").prints("mismatches: 0")
	s.run(0, "synservice restore hub.backup --data again --identity backup.key")
	s.serve("synservice serve --data again --http '' --listen " + s.listen)
	s.run(0, "synservice resume"+asOperator)
	if s.fail("PO-2") != signer {
		t.Error("the restored hub signs with another key")
	}
}
