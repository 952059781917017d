package keys

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/synservice/synservice/internal/base/text"
)

// ErrForeign means that a credentials file is not from a SynService. It may still be a valid NATS credentials file.
var ErrForeign = errors.New("this credentials file was not written by synservice")

// A File is one organisation's credentials. NATS clients can read it as a .creds file, and curl as a CA bundle.
type File struct {
	Name, Kind        string
	Server, Namespace string
	Connect, Signing  *Secret
	// Earlier are the organisation's former signing keys, so that its old evidence still verifies.
	Earlier []Public
	// Invitation is the key of the invitation with which the organisation has made this file, if it has.
	Invitation Public
	Pins
}

const fileVersion = "1"

// Encode returns the file's text. The NATS markers have four dashes: NATS needs three, and five would start a PEM block.
func (f File) Encode() ([]byte, error) {
	// NATS clients expect a JWT. The hub checks only the key in it, so the issuer can be a key that nobody knows.
	issuer, err := nkeys.FromRawSeed(nkeys.PrefixByteAccount, f.Connect.Derive("issuer"))
	if err != nil {
		return nil, err
	}
	claims := jwt.NewUserClaims(string(f.Connect.Public()))
	claims.Name = f.Name
	token, err := claims.Encode(issuer)
	if err != nil {
		return nil, err
	}
	var b bytes.Buffer
	fmt.Fprintf(&b, "----BEGIN NATS USER JWT----\n%s\n----END NATS USER JWT----\n\n", token)
	fmt.Fprintf(&b, "----BEGIN USER NKEY SEED----\n%s\n----END USER NKEY SEED----\n\n", f.Connect.Seed())
	fmt.Fprintf(&b, "# Keep this file secret: whoever has it can act as %s.\n", f.Name)
	return append(appendFields(b.Bytes(), [][2]string{
		{"synservice", fileVersion}, {"name", f.Name}, {"kind", f.Kind}, {"server", f.Server}, {"namespace", f.Namespace},
		{"token", f.Connect.Token()}, {"signing-seed", f.Signing.Seed()},
		{"earlier-keys", text.Join(f.Earlier, " ")}, {"invitation", string(f.Invitation)},
	}), f.Pins.Encode()...), nil
}

func appendFields(b []byte, fields [][2]string) []byte {
	for _, field := range fields {
		if field[1] != "" {
			b = fmt.Appendf(b, "%s: %s\n", field[0], field[1])
		}
	}
	return b
}

// seedField is where parseFields puts the connection key, which stands between NATS's markers.
const seedField = "BEGIN USER NKEY SEED"

func parseFields(source string) map[string]string {
	fields, previous := map[string]string{}, ""
	for line := range strings.Lines(source) {
		line = strings.TrimSpace(line)
		if name, value, ok := strings.Cut(line, ": "); ok {
			fields[name] = strings.TrimSpace(value)
		} else if strings.Contains(previous, seedField) {
			fields[seedField] = line
		}
		previous = line
	}
	return fields
}

func splitKeys(list string) (all []Public) {
	for key := range strings.FieldsSeq(list) {
		all = append(all, Public(key))
	}
	return all
}

// ParseFile reads what Encode wrote, also after a mail program has changed its line ends. No error shows a secret.
func ParseFile(data []byte) (f File, err error) {
	source, err := text.Decode(data)
	if err != nil {
		return f, err
	}
	fields := parseFields(source)
	switch fields["synservice"] {
	case fileVersion:
	case "":
		return f, ErrForeign
	default:
		return f, errors.New("it was written by a newer release: upgrade this program")
	}
	f = File{Name: fields["name"], Kind: fields["kind"], Server: fields["server"], Namespace: fields["namespace"]}
	f.Earlier, f.Invitation = splitKeys(fields["earlier-keys"]), Public(fields["invitation"])
	var errs [3]error
	f.Connect, errs[0] = Parse(fields[seedField])
	f.Signing, errs[1] = Parse(fields["signing-seed"])
	f.Pins, errs[2] = ParsePins(data)
	if errors.Join(errs[:]...) != nil {
		return f, errDamaged
	}
	return f, nil
}
