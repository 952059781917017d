package memory_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/synservice/synservice/internal/base/memory"
)

func TestALeaseWaitsOnlyForItsOwnerAndForTheTotal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := memory.NewBudget(10)
		ask := func(ctx context.Context, owner string, size, total int64) (lease *memory.Lease, granted func() bool) {
			lease = budget.Lease(owner, total)
			done := make(chan struct{}, 1)
			go func() {
				if lease.Resize(ctx, size) == nil {
					done <- struct{}{}
				}
			}()
			synctest.Wait()
			return lease, func() bool {
				synctest.Wait()
				return len(done) == 1
			}
		}
		want := func(what string, granted func() bool, want bool) {
			t.Helper()
			if granted() != want {
				t.Errorf("%s: granted is %v", what, !want)
			}
		}
		first, granted := ask(t.Context(), "a", 10, 20)
		want("an owner's whole share", granted, true)
		_, second := ask(t.Context(), "a", 1, 20)
		want("one past its share", second, false)
		_, granted = ask(t.Context(), "b", 9, 20)
		want("another owner", granted, true)
		impatient, giveUp := context.WithCancel(t.Context())
		_, granted = ask(impatient, "c", 10, 20)
		want("past the total", granted, false)
		_, granted = ask(t.Context(), "d", 1, 20)
		want("a small one, which passes the large one", granted, true)
		giveUp()
		higher, granted := ask(t.Context(), "c", 10, 30)
		want("under a higher total, with the share that was given up", granted, true)
		first.Release()
		higher.Release()
		want("after a release", second, true)
	})
}

func TestASpoolReturnsItsBytesAndLeavesNoFile(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct {
		dir    string
		size   int
		onDisk bool
	}{
		{dir, memory.SmallBytes, false},
		{dir, memory.SmallBytes + 1, true},
		{filepath.Join(dir, "missing"), memory.SmallBytes + 1, false},
	} {
		t.Setenv("TMPDIR", c.dir)
		t.Setenv("TMP", c.dir)
		data := bytes.Repeat([]byte("0123456"), c.size)[:c.size]
		written := new(memory.Spool)
		for _, part := range [][]byte{data[:9], data[9:]} {
			if _, err := written.Write(part); err != nil {
				t.Fatal(err)
			}
		}
		for _, spool := range []*memory.Spool{written, memory.Offload(data)} {
			lease := memory.NewBudget(1<<20).Lease("a", 1<<20)
			got, err := spool.Load(memory.WithLease(t.Context(), lease))
			if err != nil || !bytes.Equal(got, data) || spool.OnDisk() != c.onDisk || lease.Held() != c.onDisk {
				t.Errorf("%+v: %d bytes, on disk %v, leased %v, error %v", c, len(got), spool.OnDisk(), lease.Held(), err)
			}
			spool.Close()
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}
