package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/synservice/synservice/syntest"
)

func TestBothSidesAgreeOnEachRun(t *testing.T) {
	t.Setenv("NATS_URL", syntest.NewHub(t).URL())
	out, stdout := must(os.Create(filepath.Join(t.TempDir(), "stdout"))), os.Stdout
	defer out.Close()
	os.Stdout = out
	main()
	main()
	os.Stdout = stdout
	const want = `buyer:  success {"confirmed": true}
seller: success {"item": "bearing"}
`
	if got := string(must(os.ReadFile(out.Name()))); got != want+want {
		t.Errorf("two runs printed\n%s", got)
	}
}
