package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

// An erp takes each file away as soon as it appears, and remembers all that it took.
type erp struct {
	*site
	dir  string
	took map[string][]string
}

func (e *erp) collect(react func(file, party, code, id string)) {
	for _, folder := range []string{"pending", "agreed", "sent", "failed"} {
		for _, name := range e.files(e.dir + "/" + folder) {
			file := folder + "/" + name
			e.took[file] = append(e.took[file], e.read(e.dir+"/"+file))
			must(0, os.Remove(e.path(e.dir+"/"+file)))
			parts := strings.Split(strings.TrimSuffix(name, path.Ext(name)), "/")
			react(folder, parts[0], parts[1], parts[2])
		}
	}
}

func TestASupplierWithFoldersAloneServesTwoBuyersWhileItIsKilled(t *testing.T) {
	s := startSite(t)
	const orders = 6
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	samples := map[string]string{
		"order":    s.sample("order", "ubl/oasis/UBL-Order-2.1-Example.xml"),
		"response": s.sample("response", "ubl/oasis/UBL-OrderResponse-2.1-Example.xml"),
		"despatch": s.sample("despatch", "ubl/oasis/UBL-DespatchAdvice-2.0-Example.xml"),
		"invoice":  s.sample("invoice", "ubl/en16931/ubl-tc434-example4.xml"),
	}
	document := func(kind, buyer, id string) string { // each invoice has a number of its own, or it would be a duplicate
		return fmt.Sprintf("%s<!-- %s %s -->", strings.Replace(samples[kind], "TOSL110", id, 1), buyer, id)
	}
	s.write("supplier.yaml", `
counterparts:
  acme: &buyer
    receive: {3A4: {sync: [full]}}
    send: {3B2: , 3C3: }
  globex: *buyer
`)
	erps, want := map[string]*erp{}, map[string]map[string][]string{}
	for _, party := range []string{"supplier", "acme", "globex"} {
		erps[party], want[party] = &erp{s, party, map[string][]string{}}, map[string][]string{}
	}
	var drops []func()
	for _, buyer := range []string{"acme", "globex"} {
		s.serve("partner serve --rules en16931,answers --party " + buyer + " --dir " + buyer)
		for i := range orders {
			id := fmt.Sprint("PO%2F", i) // both buyers use the same ids
			drops = append(drops, func() { s.write(buyer+"/outbox/supplier/3A4/"+id+".xml", document("order", buyer, id)) })
			for _, f := range [][3]string{{"pending", "3A4", "order"}, {"agreed", "3A4", "order"}, {"sent", "3A4", "response"}, {"sent", "3B2", "despatch"}, {"sent", "3C3", "invoice"}} {
				body := []string{document(f[2], buyer, id)}
				want["supplier"][f[0]+"/"+buyer+"/"+f[1]+"/"+id+".xml"] = body
				if mirror := map[string]string{"agreed": "sent", "sent": "agreed"}[f[0]]; mirror != "" {
					want[buyer][mirror+"/supplier/"+f[1]+"/"+id+".xml"] = body
				}
			}
		}
	}

	const serve = "partner serve --party supplier --dir supplier --config supplier.yaml"
	supplier, kills := s.start(serve), 0
	var killAt time.Time
	work := func() (done bool) {
		if len(drops) > 0 && random.IntN(20) == 0 {
			drops[0]()
			drops = drops[1:]
		}
		moved := false
		erps["supplier"].collect(func(folder, buyer, code, id string) {
			moved = true
			if next, ok := map[string][2]string{
				"pending 3A4": {"respond/%s/3A4/%s.xml", "response"}, "agreed 3A4": {"outbox/%s/3B2/%s.xml", "despatch"}, "sent 3B2": {"outbox/%s/3C3/%s.xml", "invoice"},
			}[folder+" "+code]; ok {
				s.write("supplier/"+fmt.Sprintf(next[0], buyer, id), document(next[1], buyer, id))
			}
		})
		// The worst moments are those just after a file has appeared, or has been claimed.
		if busy := moved || len(s.files("supplier/.state/claimed")) > 0; busy && killAt.IsZero() && kills < 6 {
			killAt = time.Now().Add(time.Duration(random.IntN(8)) * time.Millisecond)
		}
		if !killAt.IsZero() && !time.Now().Before(killAt) {
			supplier.kill()
			supplier, kills, killAt = s.start(serve), kills+1, time.Time{}
		}
		done = true
		for party, e := range erps {
			if party != "supplier" {
				e.collect(func(_, _, _, _ string) {})
			}
			done = done && len(e.took) >= len(want[party])
		}
		return done
	}
	hubtest.Eventually(t, "every purchase is through", work)
	// Once the supplier's manager has recorded every end as delivered, no further duplicate can appear.
	hubtest.Eventually(t, "the supplier has nothing left to do", func() bool {
		work()
		return strings.Count(s.run(0, "partner list --party supplier --json").stdout.String(), `"end_taken":true`) == 2*3*orders
	})
	work()
	for party, e := range erps {
		if diff := cmp.Diff(want[party], e.took); diff != "" {
			t.Errorf("%s: %.3000s", party, diff)
		}
	}
	if kills < 3 {
		t.Errorf("the supplier was killed only %d times", kills)
	}
}
