package pip

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/synservice/synservice/internal/base/edi"
)

// interchange wraps sets, each of a type and its segments, into one X12 group.
func interchange(control int, sets ...string) string {
	text := fmt.Sprintf("ISA*00*          *00*          *ZZ*BUYER          *ZZ*SELLER         *260302*0900*U*00401*%09d*0*P*>~"+
		"GS*PO*BUYER*SELLER*20260302*0900*%[1]d*X*004010~", control)
	for i, set := range sets {
		kind, segments, _ := strings.Cut(set, " ")
		text += fmt.Sprintf("ST*%s*%04d~%sSE*%d*%04[2]d~", kind, i+1, segments, strings.Count(segments, "~")+2)
	}
	return text + fmt.Sprintf("GE*%d*%d~IEA*1*%09[2]d~", len(sets), control)
}

// messages is interchange for EDIFACT.
func messages(all ...string) string {
	text := "UNA:+.? 'UNB+UNOC:3+BUYER:ZZZ+SELLER:ZZZ+260302:0900+17'"
	for i, message := range all {
		kind, segments, _ := strings.Cut(message, " ")
		count := strings.Count(strings.NewReplacer("??", "", "?'", "").Replace(segments), "'") + 2
		text += fmt.Sprintf("UNH+%d+%s:D:96A:UN'%sUNT+%d+%[1]d'", i+1, kind, segments, count)
	}
	return text + fmt.Sprintf("UNZ+%d+17'", len(all))
}

const (
	x12Order   = "850 BEG*00*SA*PO-1**20260302~PO1*1*120*EA*12.5**VP*B7~CTT*1~AMT*TT*1500~"
	x12Invoice = "810 BIG*20260305*INV-1**PO-1~CUR*SE*USD~N1*RE*Example Tools~IT1*1*3*EA*3.335**VP*B7~PID*F****Washer~" +
		"IT1*2*500*EA*20*TP~TDS*2301~TXI*ST*2~SAC*C*D240***150~SAC*A*C310***50~SAC*A*C310***900*******15~CTT*2~"
	edifactInvoice = "INVOIC BGM+380+INV?+1??+9'DTM+137:20260305:102'RFF+ON:PO-1'NAD+SU+++O?'Neil Tools'CUX+2:EUR:4'" +
		"LIN+1++4000862141404:EN'QTY+47:3:PCE'MOA+203:7,50'PRI+AAA:2,5'" +
		"LIN+2'QTY+47:200'MOA+203:18'PRI+AAB:10:::100'ALC+A'MOA+204:2'UNS+S'CNT+2:2'MOA+77:30.35'MOA+79:25.50'"
)

func TestEDIHeaders(t *testing.T) {
	for _, c := range []struct {
		code Code
		text string
		want string
	}{
		{"3A19", interchange(1, x12Order), "order 850 PO-1 2026-03-02 / / 1500"},
		{"3A4", interchange(1, "850 BEG*00*RL*PO-1*7*260302~"), "order 850 PO-1 2026-03-02 /7 / "},
		{"3A21", interchange(1, "860 BCH*04*SA*PO-1**2*20260302~"), "order-change 860 PO-1 2026-03-02 /2 /PO-1 "},
		{"3A22", interchange(1, "865 BCA*06*AT*PO-1**2*20260302~"), "order-response 865 PO-1 2026-03-02 /2 /PO-1 "},
		{"3B2", interchange(1, "856 BSN*00*S-1*20260304*0900~HL*1**O~PRF*PO-1~"), "despatch-advice 856 S-1 2026-03-04 / /PO-1 "},
		{"3C3", interchange(1, x12Invoice), "invoice 810 INV-1 2026-03-05 / /PO-1 23.01"},
		{"3C3", interchange(1, "810 BIG*20260305*7*****CR~TDS*-5~"), "credit-note 810 7 2026-03-05 / / -0.05"},
		{"3C6", interchange(1, "820 BPR*I*23.01*C*ACH~TRN*1*PAY-1~"), "remittance-advice 820 PAY-1  / / 23.01"},
		{"3C3", messages(edifactInvoice), "invoice INVOIC INV+1? 2026-03-05 / /PO-1 30.35"},
		{"3C3", messages("INVOIC BGM+381+7'DTM+137:2603050900:201'"), "credit-note INVOIC 7 2026-03-05 / / "},
		{"3A20", messages("ORDRSP BGM+231+R-1+29'RFF+ON:PO-1'"), "order-response ORDRSP R-1  / /PO-1 "},
	} {
		h := mustCheck(t, c.code, Request, c.text).Header()
		got := fmt.Sprintf("%s %s %s %s /%s /%s %s", h.Kind, h.Type, h.Number, h.Date, h.Sequence, h.RefersTo, h.Total)
		if got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestAnswersToOneOrderDifferByWhatTheySayAndNotByTheirEnvelopes(t *testing.T) {
	sequence := func(control int, status string) string {
		return mustCheck(t, "3A20", Request, interchange(control, "855 BAK*00*"+status+"*PO-1*20260302~")).Header().Sequence
	}
	if a, again, b := sequence(1, "AC"), sequence(2, "AC"), sequence(1, "RD"); a == "" || a != again || a == b {
		t.Errorf("the sequences are %q, %q and %q", a, again, b)
	}
}

func TestEDIFindingsNameTheSegmentAndElement(t *testing.T) {
	x, e := interchange(17, x12Invoice), messages(edifactInvoice)
	change := func(text, from, to string) string {
		if !strings.Contains(text, from) {
			t.Fatalf("no %q in %s", from, text)
		}
		return strings.Replace(text, from, to, 1)
	}
	for _, c := range [][2]string{
		{x, ""},
		{e, ""},
		{x[:90], "well-formed at segment 1: expected a whole ISA"},
		{x[:200], "expected SE, to end the ST in segment 3, found the end of the interchange"},
		{change(x, "SE*14", "SE*13"), "count at segment 16, SE01: expected 14 (the number of segments"},
		{change(x, "SE*14*0001", "SE*14*0002"), `control-number at segment 16, SE02: expected "0001", as in ST02`},
		{change(x, "GE*1*17", "GE*2*17"), "count at segment 17, GE01"},
		{change(x, "GE*1*17", "GE*1*18"), "control-number at segment 17, GE02"},
		{change(x, "IEA*1*000000017", "IEA*1*17"), ""},
		{change(x, "IEA*1*000000017", "IEA*1*000000018"), "control-number at segment 18, IEA02"},
		{change(x, "GE*1*17~", ""), "expected GE, to end the GS in segment 2, found IEA"},
		{change(x, "INV-1", " "), "required at segment 4, BIG02"},
		{change(x, "20260305", "20261305"), "data-type at segment 4, BIG01"},
		{change(x, "CUR*", "cur*"), "well-formed at segment 5: expected a segment that starts with a tag"},
		{x + "\r\nThank you", "expected ISA, UNA or UNB, or the end of the file"},
		{x + x, "once: expected one document, found 2"},
		{interchange(1), "expected a document in each envelope"},
		{interchange(1, x12Order), `document-type at segment 3, ST: expected a UBL CreditNote`},
		{interchange(1, "810 BIG*20260305*7~BIN*4*a~b*~"), "count at segment 6, SE01: expected 4"},
		{change(x, "TDS*2301", "TDS*2300"), "line-total at segment 10, TDS01: expected 23.01"},
		{change(x, "CTT*2", "CTT*3"), "line-count at segment 15, CTT01: expected 2"},
		{change(x, "3.335", "3.3.3"), "data-type at segment 7, IT104"},
		{change(e, "UNT+21", "UNT+20"), "count at segment 22, UNT element 1: expected 21"},
		{change(e, "UNZ+1+17", "UNZ+1+18"), "control-number at segment 23, UNZ element 2"},
		{change(e, "INV?+1??", ""), "required at segment 3, BGM element 2"},
		{change(e, "137:20260305", "137:5.3.2026"), "data-type at segment 4, DTM element 1"},
		{change(change(e, "UNOC", "UNOA"), "Tools", "W\xe4lz"), "encoding at segment 6, NAD"},
		{change(change(e, "UNOC", "UNOW"), "Tools", "W\xe4lz"), "encoding at segment 6, NAD"},
		{change(e, "203:7,50", "203:7,60"), "line-amount at segment 10, MOA element 1: expected 7.50"},
		{change(e, "MOA+204:2", "MOA+204:3"), "line-amount at segment 14, MOA element 1: expected 17.00"},
		{change(e, "MOA+204:2", "PCD+1:10"), ""},
		{change(e, "79:25.50", "79:25.05"), "line-total at segment 21, MOA element 1: expected 25.50"},
		{e[max(strings.Index(e, "UNH"), 0):], "an EDIFACT message without its UNB"},
		{"PK\x03\x04\x14", `a zip archive, or a workbook in one, which is sent unread if the PIP has "opaque: true"`},
	} {
		err := lookup(t, "3C3").Review(t.Context(), Request, []byte(c[0]), nil, Amounts)
		if (err == nil) != (c[1] == "") || err != nil && !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%q\ngives %v\nwant  %s", c[0], err, c[1])
		}
	}
}

func TestATotalThatCannotBeWorkedOutIsSkippedAndNeitherPassedNorRefused(t *testing.T) {
	const x12, edifact = "810 BIG*20260302*1~IT1*1*10*EA*12.5", "INVOIC BGM+380+1'DTM+137:020326:2'LIN+1'QTY+47:10:PCE'"
	const skipped, line = "strict", "MOA+203:125'PRI+AAA:12.5'"
	for set, want := range map[string]string{
		x12 + "~TDS*12500~": "", x12 + "~CTT*1~": skipped, x12 + "~IT1*2*1*EA~TDS*99999~CTT*2~": skipped,
		x12 + "~TDS*11250~SAC*A*C310****3*10~": skipped, x12 + "~TDS*13750~TXI*ST**10~": skipped, x12 + "*PP~TDS*600~": skipped,
		x12 + "~TDS*14375~TXI*ST*10~TXI*CT*8.75~TXI*TX*18.75~": "", x12 + "*PN~TDS*1250~": "", x12 +
			"~TDS*999~TDS*12500~": "once",
		"810 BIG*20260302*1~IT1*1*1,000*EA*12.5~TDS*1250~":              "data-type",
		edifact + line + "UNS+S'MOA+77:148.75'MOA+124:20'MOA+124:3.75'": "", edifact + line +
			"UNS+S'MOA+77:9148.75'MOA+176:23.75'": "total",
		edifact + line + "UNS+S'MOA+86:99999'": skipped, edifact + line + "LIN+2'UNS+S'MOA+79:99999'": skipped,
		edifact + line + "UNS+S'CNT+2:1'": skipped, edifact + line + "LIN+2+++1:1'" + line + "UNS+S'MOA+79:125'": skipped,
		edifact + "MOA+203:120'PRI+AAA:0.6::::KGM'UNS+S'MOA+79:120'": "", edifact +
			"MOA+203:112.5'MOA+131:-12.5'PRI+AAB:12.5'UNS+S'MOA+79:112.5'": "",
		edifact + line + "UNS+S'ALC+C'MOA+8:5'MOA+125:130'MOA+176:13'MOA+77:143'": "", "INVOIC BGM+380+1'BGM+380+2'": "once",
	} {
		text := messages(set)
		if set[0] == '8' {
			text = interchange(1, set)
		}
		var got string
		err := lookup(t, "3C3").Review(t.Context(), Request, []byte(text), nil, Amounts, Strict)
		if invalid, ok := errors.AsType[*InvalidError](err); ok {
			got = invalid.Findings[0].Rule
		}
		if got != want {
			t.Errorf("%s gives %v, want %q", set, err, want)
		}
	}
}

func TestAReleaseOrACancellationIsAnotherDocumentThanItsOrder(t *testing.T) {
	for code, pair := range map[Code][2]string{
		"3A19": {interchange(1, x12Order), interchange(1, strings.Replace(x12Order, "BEG*00", "BEG*01", 1))},
		"3A21": {interchange(1, "860 BCH*04*RL*PO-1*1*1*20260302~"), interchange(1, "860 BCH*04*RL*PO-1*2*1*20260302~")},
		"3B2":  {messages("DESADV BGM+351+D-1+9'"), messages("DESADV BGM+351+D-1+5'")},
	} {
		if a, b := mustCheck(t, code, Request, pair[0]).Header(),
			mustCheck(t, code, Request, pair[1]).Header(); a.Sequence == b.Sequence {
			t.Errorf("%s: both have %+v", code, a)
		}
	}
}

func TestEDIResponsesMustAnswerTheirOrder(t *testing.T) {
	for request, response := range map[string]string{
		interchange(1, x12Order):           interchange(1, "855 BAK*00*AD*PO-1*20260302~"),
		messages("ORDERS BGM+220+PO-1+9'"): messages("ORDRSP BGM+231+R-1+29'RFF+ON:PO-1'"),
	} {
		order := mustCheck(t, "3A4", Request, request)
		wantRules(t, mustCheck(t, "3A4", Response, response).Answers(order))
		wantRules(t, mustCheck(t, "3A4", Response, strings.Replace(response, "PO-1", "PO-2", 1)).Answers(order), ruleAnswers)
	}
}

func TestTheDeclaredCharacterSetIsRead(t *testing.T) {
	for declared, c := range map[string][2]string{
		"UNOC": {"\xc4-1", "Ä-1"}, "UNOD": {"\xa3-1", "Ł-1"}, "UNOE": {"\xb6-1", "Ж-1"}, "UNOW": {"Ł-1", "Ł-1"},
	} {
		text := strings.Replace(messages("INVOIC BGM+380+"+c[0]+"'"), "UNOC", declared, 1)
		if got := mustCheck(t, "3C3", Request, text).ID(); got != c[1] {
			t.Errorf("%s gives %q, want %q", declared, got, c[1])
		}
	}
	mislabelled := messages("INVOIC BGM+380+Ä-1'")
	if len(Warnings([]byte(mislabelled))) != 1 || mustCheck(t, "3C3", Request, "\ufeff"+mislabelled).ID() != "Ä-1" {
		t.Error("UTF-8 that declares UNOC needs a warning, or a byte order mark")
	}
}

// rewrite gives a file other delimiters, line ends and padding.
func rewrite(t *testing.T, text string, random *rand.Rand) string {
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	ending := pick("", "\n", "\r\n", "\r", " \n")
	if strings.HasPrefix(text, "ISA") {
		terminator := pick("~", "'", "\x1c", "\x85", "…", "\n")
		if terminator == "\n" {
			terminator, ending = pick("\n", "\r\n"), ""
		}
		element, component := pick("*", "|", "\x1d", "^", "\t", "¦"), pick(">", ":", "\\")
		text = strings.NewReplacer("*", element, ">", component, "~", terminator+ending).Replace(text)
		if strings.Contains(terminator, "\n") {
			return pick("", "\ufeff") + text + pick("", "\x1a", "\n\n")
		}
	} else {
		d := strings.Split(pick(":+?'", ">*\\~", "\x1f\x1d!\x1c"), "")
		escape := func(c string) string {
			if slices.Contains(d, c) {
				return d[2] + c
			}
			return c
		}
		text = strings.NewReplacer("UNA:+.? '", "UNA"+d[0]+d[1]+"."+d[2]+" "+d[3]+ending, "?+", escape("+"), "??", escape("?"),
			"?'", escape("'"), ":", d[0], "+", d[1], "'", d[3]+ending).Replace(text)
	}
	if width := []int{0, 80, 7 + random.IntN(100)}[random.IntN(3)]; width > 0 && ending == "" && utf8.ValidString(text) {
		var lines []string
		for line := range slices.Chunk([]rune(text), width) {
			lines = append(lines, string(line))
		}
		text = strings.Join(lines, pick("\n", "\r\n"))
	}
	text = pick("", "\ufeff", "\r\n") + text + pick("", "\x1a", "\x00\x00\x00", "        \r\n")
	if random.IntN(8) == 0 && utf8.ValidString(text) {
		return encoded(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), strings.TrimPrefix(text, "\ufeff"))
	}
	return text
}

func TestDelimitersAndLineEndsChangeNothing(t *testing.T) {
	p := lookup(t, "3C3")
	describe := func(text string) (all []Overview) {
		for part := range p.Split(Request, []byte(text)) {
			doc, err := p.Check(t.Context(), Request, part)
			if err == nil {
				err = doc.Validate(Amounts, Strict)
			}
			if err != nil {
				t.Fatalf("%q\nhas the part %q: %v", text, part, err)
			}
			all = append(all, doc.Overview())
		}
		return all
	}
	second := func(invoice string) string { return strings.Replace(invoice, "INV", "TWO", 2) }
	for _, clean := range []string{
		interchange(1, x12Invoice), interchange(1, x12Invoice, second(x12Invoice)) + interchange(2, x12Invoice),
		messages(edifactInvoice), messages(edifactInvoice, edifactInvoice) + messages(edifactInvoice),
	} {
		want := describe(clean)
		for seed := range uint64(500) {
			text := rewrite(t, clean, rand.New(rand.NewPCG(seed, 0)))
			if got := describe(text); !reflect.DeepEqual(got, want) {
				t.Fatalf("seed %d: %q\ngives %+v\nwant  %+v", seed, text, got, want)
			}
		}
	}
}

func TestEachDocumentOfAFileIsJudgedByItself(t *testing.T) {
	p := lookup(t, "3C3")
	invoice := func(number string) string { return "810 BIG*20260305*" + number + "~" }
	file := strings.Replace(interchange(1, invoice("A"), invoice("B"), x12Order, invoice("C")), "SE*3*0002", "SE*9*0002", 1) +
		strings.Replace(interchange(2, invoice("D"), invoice("E")), "GE*2", "GE*3", 1) +
		strings.Replace(strings.Replace(messages("INVOIC BGM+380+F'"), "UNH", "UNG+INVOIC+B+S+260302:0900+5+UN+D:96A'UNH", 1),
			"UNZ", "UNE+1+5'UNZ", 1)
	found, err := p.Inspect(t.Context(), Request, []byte(file), nil)
	if err != nil {
		t.Fatal(err)
	}
	var reported, split []string
	for _, d := range found.Documents {
		reported = append(reported, fmt.Sprint(d.Type, " ", d.Number, " ", d.Valid))
	}
	for part, number := range p.Split(Request, []byte(file)) {
		_, err := p.Check(t.Context(), Request, part)
		split = append(split, fmt.Sprint(number, " ", err == nil))
	}
	const want = "810 A true,810 B false,850  false,810 C true,810 D false,810 E false,INVOIC F true"
	if got := strings.Join(reported, ","); got != want || !strings.HasPrefix(found.Findings[0].Place, "document 2, segment 8") {
		t.Errorf("got %s, with %v", got, found.Findings)
	}
	if got := strings.Join(split, ","); got != "A true,B false, false,C true, false,F true" {
		t.Errorf("the parts are %s", got)
	}
}

func TestUsersAddEDITypesAndOpaqueStillTakesOthers(t *testing.T) {
	c, err := Builtin().Extend([]byte(`pips:
  - {code: 3B12, request: {x12: {940: {number: W0502}}, edifact: [iftmin]}}
  - {code: 3A4, request: {opaque: true}}`), "")
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		code       Code
		text, want string
	}{
		{"3B12", interchange(1, "940 W05*N*S-1~"), "S-1"},
		{"3B12", messages("IFTMIN BGM+610+S-2'"), "S-2"},
		{"3A4", interchange(1, "852 XQ*H~", "852 XQ*H~"), ""},
		{"3A4", interchange(1, x12Order)[:90], "invalid"},
	} {
		p, _ := c.Lookup(step.code)
		got := "invalid"
		if doc, err := p.Check(t.Context(), Request, []byte(step.text)); err == nil {
			got = doc.ID()
		}
		if got != step.want {
			t.Errorf("%s gives %q, want %q", step.text, got, step.want)
		}
	}
	for _, wrong := range []string{"x12: [85]", "x12: {940: {number: W5}}", "x12: {940: {numbr: W0502}}", "edifact: [ORDER]"} {
		if _, err := Builtin().Extend([]byte("pips: [{code: 3A4, request: {"+wrong+"}}]"), ""); err == nil {
			t.Errorf("%s is accepted", wrong)
		}
	}
}

func TestAFileHasAtMostSoManyDocuments(t *testing.T) {
	for count, want := range map[int]string{edi.MaxParts: ruleOnce, edi.MaxParts + 1: ruleLimit} {
		text := fmt.Sprintf("UNB+UNOC:3+B+S+260302:0900+1'%sUNZ+%d+1'", strings.Repeat("UNH+1+INVOIC'UNT+2+1'", count), count)
		wantRules(t, checkErr(t, "3C3", Request, text), want)
	}
}

// Whatever a file holds, the documents that are valid in it are exactly the valid parts that it is split into.
func fuzzEDI(f *testing.F, seeds ...string) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	p := lookup(f, "3C3")
	f.Fuzz(func(t *testing.T, body []byte) {
		found, err := p.Inspect(t.Context(), Request, body, nil)
		if _, amountsErr := p.Inspect(t.Context(), Request, body, nil, Amounts); err != nil || amountsErr != nil {
			t.Fatal(err, amountsErr)
		}
		var valid, parts []string
		for _, d := range found.Documents {
			if d.Valid {
				valid = append(valid, d.Number)
			}
		}
		for part := range p.Split(Request, body) {
			if doc, err := p.Check(t.Context(), Request, part); err == nil {
				parts = append(parts, doc.Overview().Number)
			}
		}
		if len(valid) != len(parts) {
			t.Errorf("%q are valid, and the valid parts are %q", valid, parts)
		}
	})
}

func FuzzX12(f *testing.F) {
	fuzzEDI(f, interchange(1, x12Invoice), interchange(1, x12Invoice, "810 BIG*20260305*7~")+interchange(2, x12Order))
}

func FuzzEDIFACT(f *testing.F) {
	fuzzEDI(f, messages(edifactInvoice), messages(edifactInvoice, "INVOIC BGM+380+7'")+messages("INVOIC BGM+380+8'")[9:])
}

func BenchmarkEDI(b *testing.B) {
	fill := func(part string) string { return strings.Repeat(part, MaxDocumentBytes/len(part)-10) }
	for name, text := range map[string]string{
		"X12/one":      interchange(1, "810 BIG*20260305*7~"+fill("IT1*1*120*EA*12.5**VP*B7~PID*F****Washer~")),
		"X12/many":     fill(interchange(1, slices.Repeat([]string{x12Invoice}, 100)...)),
		"EDIFACT/one":  messages("INVOIC BGM+380+7'" + fill("LIN+1++4000862141404:EN'QTY+47:3'MOA+203:7.50'PRI+AAA:2.5'")),
		"EDIFACT/many": fill(messages(slices.Repeat([]string{edifactInvoice}, 100)...)),
	} {
		b.Run(name, func(b *testing.B) {
			p, body := lookup(b, "3C3"), []byte(text)
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				if found, err := p.Inspect(b.Context(), Request, body, nil); err != nil || found.Findings != nil {
					b.Fatal(found.Findings, err)
				}
			}
		})
	}
}
