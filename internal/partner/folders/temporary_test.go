package folders

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/synservice/synservice/internal/partner/policy"
)

func TestTemporaryNames(t *testing.T) {
	for _, name := range strings.Fields(`x.xml.inprogress X.XML.INPROGRESS x.inprogress x.in-progress x.json.uploading x.download x.xml.tmp
		x.tmp4711 x.xml.Ab3dE9 x.xml.!ut x.xml_tmp x.xml._COPYING_ x.xml.camelLock x.xml.new x.bak x.xml~ .x.xml ~$x.xml #x.xml#
		x20.tmp-123 x21.tmp_4711 x30.tmp.4711 x.TMP.a1b2 x15.part.001 x.upload-7 x5.tmp.json x.partial.xml X.XML.PART1 X.XML.NEW
		X.XML.Ab3dE9 x.edi.new x34.json:Zone.Identifier x34:Zone.Identifier x.json:com.dropbox.attrs`) {
		if !ignored(name) {
			t.Errorf("%s would be sent", name)
		}
	}
	for _, name := range strings.Fields(`INV-2026.001 INV-2026.001.xml x x.xml x.dat PO.2026.A ACME.EDI.4711 x.xml.p7m x.xml.json x.xml.txt
		inprogress.xml x.xmlish #1.xml 1~0123456789abcdef.xml x.tmpl x.tmpl.xml
		ACME.EDI.INV-8 ACME.EDI.INV-8A.dat PO.EDI-A1 INV.PART1 inv.part1.xml INV.PART.1 HR.TEMP.xml HR.TEMP-7.xml`) {
		if ignored(name) {
			t.Errorf("%s would be left alone", name)
		}
	}
}

func TestAnIgnoredFileIsLoggedOnce(t *testing.T) {
	var log bytes.Buffer
	s := &scanner{Folders: open(t), policy: must(policy.Load(""))}
	s.log = slog.New(slog.NewTextHandler(&log, nil))
	left := []string{"outbox/buyer/3A4/1.xml.inprogress", "respond/buyer/3A4/.2.xml", "reject/buyer/3A4/3.txt.part"}
	for _, path := range append(left, "outbox/buyer/3A4/Thumbs.db", "outbox/buyer/3A4/.batch/4.xml") {
		write(s.path(path), "{}")
	}
	synctest.Test(t, func(t *testing.T) {
		must(0, s.claimDropped(t.Context()))
		if log.Len() > 0 {
			t.Errorf("a file that may still be growing was reported: %s", &log)
		}
		for range 3 {
			time.Sleep(longSettleTime)
			must(0, s.claimDropped(t.Context()))
		}
	})
	for _, path := range append(left, "outbox/buyer/3A4/.batch") {
		if strings.Count(log.String(), path) != 1 {
			t.Errorf("%s is not named once in:\n%s", path, &log)
		}
	}
	if strings.Contains(log.String(), "Thumbs") {
		t.Errorf("housekeeping was reported:\n%s", &log)
	}
	s.want(t, claimed)
}

func TestAFileThatAnOlderVersionClaimedIsNotLost(t *testing.T) {
	s := newScanner(t)
	write(s.path(string(claimed), "1/outbox/buyer/9Z9/1.xml.upload"), "text")
	must(0, s.takeClaimed(t.Context()))
	s.want(t, failed, "buyer/9Z9/1.xml~not-taken.reason.txt", "buyer/9Z9/1.xml~not-taken.upload")
}
