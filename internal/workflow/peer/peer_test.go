package peer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/store"
)

func TestOnlyValidMessagesFromTheRightPartyPass(t *testing.T) {
	for data, want := range map[string]agreement.Code{
		`{"kind":"begin","from":"b"}`:                                        "",
		`{"kind":"begin","from":"c"}`:                                        agreement.CodeNotAParty,
		`{"kind":"end","from":"c"}`:                                          agreement.CodeNotAParty,
		`{"kind":"offer","from":"b","part":"x"}`:                             "",
		`{"kind":"offer","from":"b"}`:                                        agreement.CodeNotAParty,
		`{"kind":"halt","from":"a","part":"x"}`:                              agreement.CodeNotAParty,
		`{"kind":"state","from":"c","state":"done","task":1,"past":[{},{}]}`: "",
		`{"kind":"state","from":"c","state":"done","task":2,"past":[{},{}]}`: agreement.CodeMalformed,
		`{"kind":"state","from":"c","state":"other","past":[{}]}`:            agreement.CodeMalformed,
		`{"kind":"other","from":"b"}`:                                        agreement.CodeMalformed,
		`{"version":2,"kind":7}`:                                             agreement.CodeVersion,
		`{`:                                                                  agreement.CodeMalformed,
	} {
		m, err := Decode("b", []byte(data))
		if err == nil {
			err = m.Check("b", "a")
		}
		if (err == nil) != (want == "") || err != nil && store.AsRefused(err).Code != want {
			t.Errorf("%s: %v, want %q", data, err, want)
		}
	}
}

func TestAReferenceIsAlwaysToItsSendersStore(t *testing.T) {
	digest := strings.Repeat("f", 64)
	m, err := Decode("b", fmt.Appendf(nil, `{"input": %s}`, jsondata.Refer(digest, "a")))
	if err != nil || string(m.Input) != string(jsondata.Refer(digest, "b")) {
		t.Errorf("%s, %v", m.Input, err)
	}
}
