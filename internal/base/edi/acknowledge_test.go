package edi

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

const isa = "ISA*00*secret    *00*          *01*BUYER          *ZZ*SELLER         *260302*0900*^*00501*000000017*1*T*>~"

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func readOne(t *testing.T, text string) *Interchange {
	t.Helper()
	file, err := Read(text, false)
	if err != nil || len(file) != 1 {
		t.Fatalf("%q has %d interchanges: %v", text, len(file), err)
	}
	return file[0]
}

func TestAnAcknowledgementSwapsThePartiesAndNamesEachDocument(t *testing.T) {
	const head = "ISA*00*          *00*          *ZZ*SELLER         *01*BUYER          *260302*1200*^*00501*000000005*0*T*>~"
	x12 := readOne(t, isa+"GS*PO*B*S*20260302*0900*9*X*005010X9~ST*850*1~SE*2*1~ST*850*2~SE*3*2~ST*850*3~SE*2*3~GE*3*9~IEA*1*17~")
	edifact := readOne(t, "UNA|^.! #UNB^UNOC|4^B+1|ZZ^S^20260302|0900^R'7^pw^^^^^1#UNG^ORDERS^B^S^1^G#"+
		"UNH^1^ORDERS|D|96A|UN#UNT^2^1#UNH^2^ORDERS|D|96A|UN#UNT^3^2#UNH^3^ORDERS|D|96A|UN#UNT^2^3#UNE^3^G#UNZ^1^R'7#")
	for want, c := range map[string]struct {
		Subject
		of *Interchange
	}{
		head + "TA1*000000017*260302*0900*A*000~IEA*0*000000005~": {x12.Subject(), nil},
		head + "GS*FA*S*B*20260302*1200*5*X*005010~ST*997*0001~AK1*PO*9~AK2*850*1~AK5*A~AK2*850*2~AK5*R*4~AK2*850*3~AK5*R*5~" +
			"AK9*P*3*3*1~SE*10*0001~GE*1*5~IEA*1*000000005~": {x12.Groups[0].Subject(Form997), x12},
		head +
			"GS*FA*S*B*20260302*1200*5*X*005010X231~ST*999*0001*005010X231~AK1*PO*9*005010X9~AK2*850*1~IK5*A~AK2*850*2~IK5*R*4~" +
			"AK2*850*3~IK5*R*5~AK9*P*3*3*1~SE*10*0001~GE*1*5~IEA*1*000000005~": {x12.Groups[0].Subject(Form999), x12},
		"UNA:+.? 'UNB+UNOC:4+S+B?+1:ZZ+20260302:1200+5++++++1'UNH+1+CONTRL:4:1:UN'UCI+R?'7+B?+1:ZZ+S+7'UCF+G+B+S+7'" +
			"UCM+1+ORDERS:D:96A:UN+7'UCM+2+ORDERS:D:96A:UN+4+29'UCM+3+ORDERS:D:96A:UN+4+18'" +
			"UNT+7+1'UNZ+1+5'": {edifact.Subject(), edifact},
	} {
		if c.of != nil {
			for i := range c.of.Groups[0].Documents {
				c.Add(&c.of.Groups[0].Documents[i])
			}
			c.Reject(1)
			c.Reject(2)
		}
		got := c.Acknowledgement(5, noon)
		if got != want {
			t.Errorf("got\n%s, want\n%s", got, want)
		}
		answers := slices.Collect(Answers([]*Interchange{readOne(t, got)}))
		says := func(i int) Status { return answers[0].For(c.of.Groups[0].Documents[i].Numbers()).Status }
		if len(answers) != 1 || c.of != nil && (says(0) != Accepted || says(2) != Rejected) {
			t.Errorf("%s reads as %+v", got, answers)
		}
	}
}

func TestADocumentThatIsNotNamedSharesTheFateOfItsEnvelopeIfTheAnswerFitsIt(t *testing.T) {
	for segments, want := range map[string]Status{
		"AK1*IN*9~AK9*A*1*1*1": Accepted, "AK1*IN*9~AK9*E*1*1*1": Accepted, "AK1*IN*9~AK9*R*1*1*0": Rejected,
		"AK1*IN*9~AK2*810*0002~AK5*R~AK9*P*2*2*1": Unclear, "AK1*IN*9~AK2*810*1~AK5*R~AK9*P*2*2*1": Rejected,
		"AK1*IN*9~AK9*P*1*1*0": Rejected, "AK1*IN*9~AK2*810*0001~AK5*E~AK9*E*1*1*1": Accepted,
		"AK1*IN*9~AK2*810*0001~AK5*A~AK9*R*2*1*1*5": Rejected, "AK1*IN*9~AK2*810*0001~IK5*X~AK9*A*1*1*1": Rejected,
		"AK1*IN*9~AK2*810*0001~AK9*A*1*1*1": "", "AK1*IN*9~AK2*810*0001~AK5*A": "", "AK9*A*1*1*1": "",
		"UCI+9+A+B+7": Accepted, "UCI+9+A+B+8": Received, "UCI+9+A+B+4+29": Rejected, "UCI+9+A+B+7'UCM+2+X+4": Unclear,
		"UCI+9+A+B+7'UCM+1+X+4'UCS+2+13": Rejected, "UCI+9+A+B+8'UCM+1+X+7": Accepted, "UCI+9+A+B+7'UCF+1+A+B+4": Rejected,
		"UCI+9": "", "UCI+9+A+B+7'UCM+1+Y+7": Unclear, "AK1*IN*9~AK9*A*1*0*0": Unclear, "AK1*IN*9~AK9*E*1*1*0": Unclear,
		"AK1*IN*9~AK9*P*2*2*1": Unclear, "AK1*PO*9~AK9*A*1*1*1": Unclear, "AK1*IN*9~AK2*850*0001~AK5*A~AK9*A*1*1*1": Unclear,
		"AK1*IN*9~AK9*A*3*3*3": Unclear, "AK1*IN*9~AK9*A*01*001*1": Accepted,
	} {
		text := fmt.Sprintf("%sGS*FA*B*S*1*1*1~ST*997*1~%s~SE*%d*1~GE*1*1~IEA*1*17~", isa, segments,
			strings.Count(segments, "~")+3)
		sent, other := Numbers{Syntax: X12, Document: "0001", Kind: "IN", Type: "810"}, EDIFACT
		if segments[0] == 'U' {
			sent, other = Numbers{Syntax: EDIFACT, Document: "1", Type: "X"}, X12
			text = fmt.Sprintf("UNB+UNOA:3+A+B+1+1'UNH+1+CONTRL'%s'UNT+%d+1'UNZ+1+1'", segments, strings.Count(segments, "'")+3)
		}
		a, err := Only([]*Interchange{readOne(t, text)}).Answer()
		if got := a.For(sent).Status; (err != nil) != (want == "") || err == nil && (got != want || a.Control != "9") {
			t.Errorf("%s says %q (%v), want %q", segments, got, err, want)
		}
		if got := a.For(Numbers{Syntax: other, Document: "1"}).Status; got != Unclear {
			t.Errorf("%s says %q of a document in the other syntax", segments, got)
		}
	}
}

func TestRenumberingChangesOnlyTheControlNumbersOfTheEnvelopes(t *testing.T) {
	for text, want := range map[string]string{
		isa + "\r\nGS*PO*B*S*1*1*9*X~\r\nST*850*9~SE*2*9~GE*1*0\r\n09~IEA*1*17": strings.Replace(isa, "000000017", "000000123",
			1) +
			"\r\nGS*PO*B*S*1*1*123*X~\r\nST*850*9~SE*2*9~GE*1*123~IEA*1*000000123",
		"UNB+UNOA:3+A?++B+1+R?+1+pw'UNH+1+X'UNT+2+1'UNZ+1+R?+1'\n": "UNB+UNOA:3+A?++B+1+123+pw'UNH+1+X'UNT+2+1'UNZ+1+123'\n",
	} {
		if got := string(Only([]*Interchange{readOne(t, text)}).Renumber(123)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzAcknowledgements(f *testing.F) {
	f.Add(isa + "TA1*1*2*3*R~GS*FA*B*S*1*1*1~ST*997*1~AK1*IN*9~AK2*810*1~AK5*R~AK9*P*2*2*1~SE*6*1~GE*1*1~IEA*1*17~")
	f.Add("UNB+UNOA:3+A+B+1+1'UNG+X+A+B+1+G'UNH+1+CONTRL'UCI+9+A+B+7'UNT+3+1'UNE+1+G'UNZ+1+1'")
	f.Fuzz(func(t *testing.T, text string) {
		file, _ := Read(text, false)
		for range Answers(file) { //nolint:revive // it must only not panic
		}
		for _, in := range file {
			if in.Header.Tag != "" {
				s := in.Subject()
				s.Acknowledgement(1, noon)
			}
		}
		if d := Only(file); d != nil && len(d.Faults)+len(d.Group.Faults)+len(file[0].Faults) == 0 {
			again, _ := Read(string(d.Renumber(7)), false)
			if other := Only(again); other == nil || !SameContent(d, other) || !SameNumber(other.Numbers().Interchange, "7") {
				t.Errorf("renumbered, it is %q", d.Renumber(7))
			}
		}
	})
}
