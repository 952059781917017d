package as2

import (
	"bytes"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/testkit/testenv"
)

// cms runs "openssl cms" on some input, in a folder with both keys.
func cms(t *testing.T) func(input []byte, arguments string) []byte {
	program, dir := testenv.Tool(t, "openssl"), t.TempDir()
	for i, name := range []string{"ours", "theirs"} {
		must(0, keys()[i].Write(filepath.Join(dir, name+".key"), filepath.Join(dir, name+".crt")))
	}
	return func(input []byte, arguments string) []byte {
		var stderr bytes.Buffer
		cmd := exec.CommandContext(t.Context(), program, strings.Fields("cms -binary "+arguments)...)
		cmd.Dir, cmd.Stdin, cmd.Stderr = dir, bytes.NewReader(input), &stderr
		output, err := cmd.Output()
		if err != nil {
			t.Fatalf("openssl cms %s: %v: %s", arguments, err, &stderr)
		}
		return output
	}
}

const signs, encrypts = "-sign -signer theirs.crt -inkey theirs.key ", "-encrypt -recip ours.crt "

func TestWhatOpenSSLSignsAndEncryptsIsRead(t *testing.T) {
	run := cms(t)
	for _, signing := range []string{"-md sha1", "-md sha256 -crlfeol", "-md sha384 -nocerts", "-md sha512 -noattr", "-stream"} {
		signed := run(entity.Bytes(), signs+signing)
		for _, encryption := range []string{"", "-aes256", "-aes128 -stream", "-des3", "-aes256 -keyopt rsa_padding_mode:oaep"} {
			message := signed
			if encryption != "" {
				message = run(signed, encrypts+encryption)
			}
			if m := answer(t, envelope(), must(smime.Parse(message)), document); !bytes.Equal(m.MIC,
				m.Digest.Sum(entity.Bytes())) {
				t.Errorf("%s, %s: %+v", signing, encryption, m)
			}
		}
	}
}

func TestWhatCannotBeReadIsRefusedByName(t *testing.T) {
	run := cms(t)
	ours, _ := links()
	for arguments, want := range map[string]string{
		encrypts + "-aes192": "AES-192", encrypts + "-aes-256-gcm": "AES-GCM", "-keyid " + encrypts +
			"-aes256": "a key identifier",
		signs + "-keyopt rsa_padding_mode:pss": "RSA-PSS", signs + "-md md5": "MD5", signs + "-keyid": "a key identifier",
		signs + "-nodetach": "encloses its content",
	} {
		_, err := ours.Unpack(t.Context(), must(smime.Parse(run(entity.Bytes(), arguments))))
		if f, ok := errors.AsType[*Failure](err); !ok || !strings.Contains(f.Text, want) {
			t.Errorf("%s: %v, want %s", arguments, err, want)
		}
	}
}

func TestOpenSSLReadsWhatWeSignAndEncrypt(t *testing.T) {
	run := cms(t)
	ours, _ := links()
	for _, ours.Partner.Sign = range []smime.Digest{"", "sha1", "sha-256", "sha-384", "sha-512"} {
		for _, ours.Partner.Encrypt = range []smime.Cipher{"", smime.AES128, smime.AES256} {
			edi := smime.Document{Name: "a.edi", MediaType: "application/edi-x12", Body: []byte(document)}
			packed := must(ours.Pack(edi, "tag"))
			got := packed.Message.Body
			if ours.Partner.Encrypt != "" {
				got = run(got, "-decrypt -inform DER -recip theirs.crt -inkey theirs.key")
			} else if ours.Partner.Sign != "" {
				got = packed.Message.Bytes()
			}
			if ours.Partner.Sign != "" {
				got = run(got, "-verify -crlfeol -CAfile ours.crt -purpose any")
			}
			if !bytes.Equal(got, packed.Covered.Bytes()) || !bytes.HasSuffix(got, []byte(document)) {
				t.Errorf("%s, %s: OpenSSL reads %q", ours.Partner.Sign, ours.Partner.Encrypt, got)
			}
		}
	}
}
