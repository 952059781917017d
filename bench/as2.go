package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/cli/bench"
	"github.com/synservice/synservice/internal/cli/load"
	"github.com/synservice/synservice/internal/partner/as2"
	"github.com/synservice/synservice/internal/testkit/firm"
	"github.com/synservice/synservice/pip"
)

// A bridgeRun is "partner serve" with a bridge, and its customer in this process.
type bridgeRun struct {
	*firm.Firm
	dir   string
	serve *exec.Cmd
}

func (h *hub) withBridge(name string, work func(bridgeRun) error) error {
	r := bridgeRun{dir: filepath.Join(h.dir, name)}
	address, addressErr := bench.FreeAddress()
	key, err := smime.NewKey("SUPPLIER", 2048, time.Hour)
	if err := errors.Join(addressErr, err, os.Mkdir(r.dir, 0o777)); err != nil {
		return err
	}
	if r.Firm, err = firm.Start("ACME", r.dir, "SUPPLIER", key.Certificate, address); err != nil {
		return err
	}
	defer r.Close()
	config := filepath.Join(r.dir, "config.yaml")
	text := fmt.Sprintf(`{bridge: {as2: SUPPLIER, keys: [{key: k, certificate: c}]},
		counterparts: {%s-customer: {receive: {"*": {}},
  bridge: {as2: {name: ACME, url: %q}, certificates: acme.crt, counts: receipt, acknowledge: none}}}}`, name, r.Station.URL)
	err = errors.Join(key.Write(filepath.Join(r.dir, "k"), filepath.Join(r.dir, "c")), os.WriteFile(config, []byte(text), 0o666))
	if err != nil {
		return err
	}
	if r.serve, err = h.partnerAt(h.NATS, name, "serve", "--dir", r.dir, "--config", config, "--bridge", address); err != nil {
		return err
	}
	defer kill(r.serve)
	return work(r)
}

func ediOf(set string, number, size int) string {
	const line = "~MSG*"
	var b strings.Builder
	for b.Len() < size-300 {
		b.WriteString(line + rand.Text() + rand.Text())
	}
	return firm.X12("ACME", "SUPPLIER", number+1, fmt.Sprintf(set, number)+b.String())
}

const orderSet, invoiceSet = "850*BEG*00*SA*PO-%d**20260302", "810*BIG*20260302*INV-%d"

// as2 measures messages that are signed and encrypted with RSA-2048, and have signed MDNs.
func (h *hub) as2(ctx context.Context) error {
	for round := range h.rounds {
		if err := h.withBridge(fmt.Sprint("rate-", round),
			func(r bridgeRun) error { return r.rate(ctx, h.scaled(3000)) }); err != nil {
			return err
		}
	}
	size := h.scaled(pip.MaxDocumentBytes>>10)<<10 - 1000
	for _, way := range []string{"in", "out"} {
		if err := h.withBridge(way, func(r bridgeRun) error { return r.large(ctx, way, size) }); err != nil {
			return err
		}
	}
	return nil
}

// rate packs all messages before the clock starts, and checks the MDNs after it stops. So the RSA operations meanwhile are
// the bridge's own: to decrypt, to verify and to sign.
func (r bridgeRun) rate(ctx context.Context, n int) (err error) {
	packed, replies := make([]as2.Packed, n), make([]smime.Entity, n)
	each := func(clients int, do func(i int) error) float64 {
		report, runErr := load.Run(ctx, counted(clients, n),
			load.Each(func(_ context.Context, i uint64) error { return do(int(i) % n) }))
		err = cmp.Or(err, runErr)
		return float64(n) / report.Seconds
	}
	each(runtime.NumCPU(), func(i int) (err error) {
		packed[i], err = r.Prepare(ediOf(orderSet, i, 10_000))
		return err
	})
	alone := each(runtime.NumCPU(), rsaOperations(r.Station.Keys[0].Private))
	start := time.Now()
	answered := each(64, func(i int) (err error) {
		_, replies[i], err = r.Post(ctx, packed[i].Message)
		return err
	})
	for i := 0; i < n && err == nil; i++ {
		_, err = awaitSize(ctx, filepath.Join(r.dir, "agreed", filepath.Base(r.dir)+"-customer", "3A19",
			fmt.Sprint("PO-", i, ".edi")))
	}
	agreed := float64(n) / time.Since(start).Seconds()
	each(runtime.NumCPU(), func(i int) error {
		if m, err := r.Read(ctx, replies[i]); err != nil || !m.Positive() || !bytes.Equal(m.MIC, packed[i].MIC) {
			return errors.Join(err, fmt.Errorf("the MDN of message %d says %q", i, m.Disposition))
		}
		return nil
	})
	fmt.Printf("RSA alone %.0f/s; with their MDNs %.0f/s (%.0f%%); in agreed/ %.0f/s\n", alone, answered, 100*answered/alone,
		agreed)
	return err
}

func rsaOperations(key *rsa.PrivateKey) func(int) error {
	digest := sha256.Sum256(nil)
	secret, _ := rsa.EncryptOAEP(sha256.New(), rand.Reader, &key.PublicKey, digest[:], nil) // an error shows below
	return func(int) error {
		_, decryptErr := rsa.DecryptOAEP(sha256.New(), nil, key, secret, nil)
		signature, signErr := rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:])
		return errors.Join(decryptErr, signErr, rsa.VerifyPKCS1v15(&key.PublicKey, crypto.SHA256, digest[:], signature))
	}
}

func awaitSize(ctx context.Context, name string) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for {
		if info, err := os.Stat(name); err == nil {
			return int(info.Size()), nil
		} else if !retry.Sleep(ctx, 10*time.Millisecond) {
			return 0, fmt.Errorf("%s has not arrived: %w", name, ctx.Err())
		}
	}
}

// large takes one document all the way, and prints the most memory that "partner serve" has had.
func (r bridgeRun) large(ctx context.Context, way string, size int) (err error) {
	folder := func(name, code string) string { return filepath.Join(r.dir, name, way+"-customer", code) }
	document, end := ediOf(orderSet, 0, size), filepath.Join(folder("agreed", "3A19"), "PO-0.edi")
	start := time.Now()
	if way == "in" {
		err = r.Send(ctx, document)
	} else {
		document, end = ediOf(invoiceSet, 0, size), filepath.Join(folder("sent", "3C3"), "INV-0.edi")
		outbox := folder("outbox", "3C3")
		err = errors.Join(os.MkdirAll(outbox, 0o777), files.Replace(filepath.Join(outbox, "INV-0.edi"), []byte(document)))
	}
	if err == nil {
		err = awaitFile(ctx, end, []byte(document))
	}
	u, usageErr := usageOf(r.serve.Process.Pid)
	fmt.Printf("%d MiB %s: %.1f s, at most %.0f MiB of memory\n", (size+1000)>>20, way, time.Since(start).Seconds(),
		u.peak*1e6/(1<<20))
	return cmp.Or(err, usageErr)
}
