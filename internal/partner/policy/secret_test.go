package policy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func parse(data []byte, dir string) (*Policy, error) { return (&parser{dir: dir}).parse(data) }

func writeFile(t *testing.T, name, content string) {
	t.Helper()
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

const secretsExample = `handlers:
  stock: {url: {env: ERP_URL}, headers: {Authorization: {file: header}, X-Tenant: 17}}
wfxml:
  type: line
  users: {portal: {env: PORTAL}}
  observers: [https://portal.example]
  actions: {suspend: {success: suspended}}
bridge: {as2: US, keys: [{pkcs12: ours.p12, password: {env: PORTAL}}]}
counterparts:
  acme: {bridge: {as2: {name: ACME, url: {env: ERP_URL}}, certificates: acme.crt}}
`

func TestEverySecretCanComeFromAFileOrTheEnvironment(t *testing.T) {
	dir := t.TempDir()
	config := filepath.Join(dir, "config.yaml")
	writeFile(t, config, secretsExample)
	if _, err := LoadWithoutSecrets(config); err != nil {
		t.Errorf("a command that needs no secret: %v", err)
	}
	const unset = `line 5: the environment variable "PORTAL" is empty`
	if _, err := Load(config); err == nil || !strings.Contains(err.Error(), unset) {
		t.Errorf("without the secrets: %v", err)
	}

	const address = "https://us:s3cret@erp.example/in"
	writeFile(t, filepath.Join(dir, "header"), "\ufeffBearer a b\r\n")
	t.Setenv("ERP_URL", address)
	t.Setenv("PORTAL", " open sesame")
	p, err := Load(config)
	if err != nil {
		t.Fatal(err)
	}
	stock := p.Engine.Handlers["stock"]
	for i, c := range [][2]string{
		{stock.URL, address}, {stock.Headers["Authorization"], "Bearer a b"}, {stock.Headers["X-Tenant"], "17"},
		{p.WfXML.Users["portal"], " open sesame"}, {p.Bridge.Keys[0].Password, " open sesame"},
		{p.Bridge.Counterparts["acme"].AS2.URL, address},
	} {
		if c[0] != c[1] {
			t.Errorf("secret %d is %q, want %q", i, c[0], c[1])
		}
	}
}

func TestAnErrorInASecretHasItsLineAndDoesNotQuoteIt(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "empty"), "\n")
	writeFile(t, filepath.Join(dir, "two"), "s3cret\nlines")
	for written, want := range map[string]string{
		"{file: empty}": "is empty", "{file: absent}": "the secret's file", "{file: two}": "on one line",
		"{s3cret}": "write text", "[s3cret]": "write text", "{file: two, env: B}": "write text", "{env: }": "write text",
		"$2a$10$s3cret": "hash is damaged",
	} {
		_, err := parse([]byte(strings.Replace(wfxmlExample, "secret", written, 1)), dir)
		if err == nil || !strings.Contains(err.Error(), "line 3: ") || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: %v, want %s", written, err, want)
		}
	}
}
