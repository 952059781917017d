package integration

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/testkit/firm"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/testkit/testenv"
)

func TestBouncyCastleAndJavaMailExchangeEveryCombinationOfLayersWithTheBridge(t *testing.T) {
	classes := testenv.BouncyCastle(t)
	s, address := newSupplier(t, false), hubtest.FreeAddress(t)
	s.run(0, "partner bridge key JAVA --out java")
	var counterparts, posts, want []string
	documents := map[string]string{}
	for _, digest := range []string{"none", "SHA1", "SHA-256", "SHA-512"} {
		for _, cipher := range []string{"none", "aes-128-cbc", "aes-256-cbc"} {
			for _, compression := range []string{"none", "before-signing", "after-signing"} {
				n := len(counterparts)
				name, encoding := fmt.Sprint("java", n), []string{"binary", "base64"}[n%2]
				counterparts = append(counterparts,
					fmt.Sprintf("  %s: {receive: {3A19: {}}, bridge: {certificates: java.crt, require: [], "+
						"counts: receipt, acknowledge: none, as2: {name: %[1]s, url: 'http://%s/', sign: %s, encrypt: %s, "+
						"compress: %s, base64: %t}}}\n",
						name, address, digest, cipher, compression, encoding == "base64"))
				// The line ends are mixed, and must stay as they are.
				order := strings.Replace(strings.ReplaceAll(firm.X12("A", "B", 1, orderSet("PO-1")), "~", "~\n"), "\n", "\r\n", 2)
				invoice := strings.ReplaceAll(ourX12(1, invoiceSet("INV-1")+"~MSG*"+strings.Repeat(name, 999)), "~", "~\n")
				s.write(name, order)
				s.write("erp/outbox/"+name+"/3C3/INV-1.edi", invoice)
				documents["erp/agreed/"+name+"/3A19/PO-1.edi"], documents["erp/sent/"+name+"/3C3/INV-1.edi"] = order, invoice
				posts = append(posts, fmt.Sprintln(name, name, digest,
					strings.Replace(cipher, "aes-128-cbc", []string{cipher, "3des"}[n%2], 1), compression, encoding))
				sum := sha256.Sum256([]byte(invoice))
				want = append(want, "sent "+name+": processed, MIC true",
					fmt.Sprintf("got from %s%s: %s", name, layersOf(digest, cipher, compression),
						base64.StdEncoding.EncodeToString(sum[:])))
			}
		}
	}
	s.write("posts", strings.Join(posts, ""))
	s.configure(counterparts...)
	s.open()
	_, port, _ := strings.Cut(address, ":")
	source := must(filepath.Abs("peers/Peer.java"))
	s.start(fmt.Sprintf("java -XX:TieredStopAtLevel=1 -cp %s %s %s http://%s/as2 < posts", classes, source, port,
		s.bridge)).prints(want...)
	for name, document := range documents {
		s.holds(name, document)
	}
}

// layersOf names the layers of a message from the outside.
func layersOf(digest, cipher, compression string) (layers string) {
	if cipher != "none" {
		layers += " enveloped"
	}
	if compression == "after-signing" {
		layers += " compressed"
	}
	if digest != "none" {
		layers += " multipart/signed"
	}
	if compression == "before-signing" {
		layers += " compressed"
	}
	return layers
}
