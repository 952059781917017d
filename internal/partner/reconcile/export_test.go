package reconcile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/base/charset"
	"github.com/synservice/synservice/internal/partner/reconcile"
)

func TestOnlyTheCellsThatAreUsedMustBeReadable(t *testing.T) {
	for _, c := range []struct{ encoding, file, want string }{
		{"", "id,status,note\nPO-1,done,a\x00b", ""},
		{"shift_jis", "id,status,note\nPO-1,done,\xff", ""},
		{"", "id,status\nPO-\x001,done", "line 2: the id or the status has an invisible NUL"},
		{"", "id,status\nPO-1,done\x00", "line 2: the id or the status has an invisible NUL"},
		{"", "id,status,party\nPO-1,done,m\xfcller", "line 2: the party or the PIP is not UTF-8"},
		{"", "number,booked,note\nPO-1,done,a\x00b", "none of the first 20 rows"},
		{"shift_jis", "id,status\nPO-\xff,done", "line 2: the id or the status has bytes"},
		{"utf-8", "id,status\nM\xfcller,done", "line 2: the id or the status has bytes"},
		{"us-ascii", "id,status\nMüller,done", "line 2: the id or the status has bytes"},
		{"", "\xff\xfe\x00\xd8A\x00,\x00o\x00k\x00", "line 1: the id or the status has bytes"},
	} {
		export, err := reconcile.Format{Encoding: charset.Lookup(c.encoding)}.Read([]byte(c.file))
		if c.want == "" && (err != nil || len(export.Bookings) != 1 || export.Bookings[0].ID != "PO-1") ||
			!strings.HasPrefix(fmt.Sprint(err), c.want) {
			t.Errorf("%q gave %+v, %v; want %s", c.file, export, err, c.want)
		}
	}
}
