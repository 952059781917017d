package protocol_test

import (
	"fmt"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

func TestOnlyTheExactTermsOfASyncBelongToAConversation(t *testing.T) {
	for scope, want := range map[string]string{
		"pip/3A4/buyer/full/application":            "3A4 from buyer to seller",
		"pip/3A4/seller/full/communication":         "3A4 from seller to buyer",
		"pip/3A4/buyer/communication/communication": "3A4 from buyer to seller",

		"pip/3A4/buyer/communication/application": "", "pip/3A4/buyer/none/communication": "",
		"pip/3A4/bank/full/application":  "",
		"pip/3a4/buyer/full/application": "", "pop/3A4/buyer/full/application": "", "pip/3A4/buyer/full": "",
		"pip/3A4/buyer/full/application/": "",
	} {
		terms := termsOf(po1, protocol.Full, protocol.Application)
		terms.Scope = scope
		if ref, _, _, ok := protocol.ParseScope(terms); ok != (want != "") || ok && ref.Label() != want {
			t.Errorf("%s: got %s, %v; want %q", scope, ref.Label(), ok, want)
		}
	}
	anyOne, three := termsOf(po1, protocol.Full, protocol.Application), termsOf(po1, protocol.Full, protocol.Application)
	anyOne.Rule, three.Parties = agreement.Any, append(three.Parties, "shipper")
	for _, terms := range []agreement.Terms{anyOne, three} {
		if _, _, _, ok := protocol.ParseScope(terms); ok {
			t.Errorf("%+v belongs to a conversation", terms)
		}
	}
}

func TestASelectorMatchesByEachFieldThatItSets(t *testing.T) {
	sync := termsOf(po1, protocol.Full, protocol.Application)
	plain := agreement.Terms{Parties: []agreement.Party{"buyer", "seller"}}
	for selector, want := range map[protocol.Selector]string{
		{}: "[true true]", {With: " Seller"}: "[true true]", {With: "bank"}: "[false false]",
		{PIP: "3a4"}: "[true false]", {PIP: "3C3"}: "[false false]",
		{From: "buyer"}: "[true false]", {From: "seller"}: "[false false]",
	} {
		if got := fmt.Sprint([]bool{selector.SelectsTerms(sync), selector.SelectsTerms(plain)}); got != want {
			t.Errorf("%+v selects the sync and the plain agreement %s, want %s", selector, got, want)
		}
	}
}

// Journals hold these, and replicas of different releases compare the kinds.
func TestKeysAndKindsOfWorkNeverChange(t *testing.T) {
	same(t, po1.Key(), "{PO-1 buyer/seller/3A4}")
	same(t, []string{protocol.WorkBaseValidation.Kind("3A4"), protocol.WorkContentValidation.Kind(""), protocol.WorkEnd.Kind("")},
		"[check/3A4/ handle/ end/]")
	same(t, []protocol.Verb{protocol.Start, protocol.BaseVerdict, protocol.ContentVerdict, protocol.EndTaken},
		"[start checked handled handed]")
}
