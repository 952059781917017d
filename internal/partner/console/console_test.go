package console

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/testkit/pagetest"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/web/pages"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/process"
)

func search(query string) pages.Search[process.State] {
	return pages.ReadSearch(httptest.NewRequest(http.MethodGet, "/?"+query, nil), process.Executing, process.Stuck)
}

func TestEveryBranchOfEveryPageRenders(t *testing.T) {
	mux := http.NewServeMux()
	site := party{Name: "seller"}.Register(mux, web.Access{})
	site.Templates, site.Functions = pagetest.Cover(t, templates, functions)
	count := 0
	shows := func(name string, data any, texts ...string) {
		t.Helper()
		count++
		path := fmt.Sprint("/", name, count)
		pages.Handle(site, path, name, func(party, *http.Request) (string, any, error) { return name, data, nil })
		pagetest.Get(t, mux, path, http.StatusOK, texts...)
	}
	now := time.Now()
	done := process.Progress{State: process.Done, Began: now, Ended: now}
	waiting := process.Progress{State: process.Executing, Began: now, Awaiting: "a person", Until: now, Reason: "asked twice"}
	idle := process.Progress{State: process.Initial}
	compound := func(inside process.Task) process.Progress {
		return process.Progress{State: process.Initial, Tasks: []process.Task{inside}}
	}
	inner := process.Task{Name: "inner", Progress: compound(process.Task{Name: "leaf", Progress: idle})}
	tasks := []process.Task{
		{Name: "ask", Kind: "human", Progress: done, Round: 2, Site: "bank", Question: "In stock?", Holder: "ann",
			After: []process.Edge{{From: "check", State: process.Failed, Back: true}}},
		{Name: "check", Progress: waiting, Draft: []byte("1"), Chosen: "express", Gate: "ask.done",
			After: []process.Edge{{From: "ask", Condition: "ask.output.ok"}}, Late: []process.Event{{Type: "paid", Source: "erp"}}},
		{Name: "outer", Progress: compound(inner), After: []process.Edge{{From: "check"}}},
	}
	ref := process.Ref{ID: "PO-1", Process: "sell", From: "buyer", Part: "ship"}
	running := &process.Instance{Ref: ref, Version: 3, Progress: waiting}
	running.Awaiting = strings.Repeat("an event, ", 30)
	stuck := &process.Instance{Ref: ref, Progress: process.Progress{State: process.Stuck, Awaiting: "a gate"}}
	failed := &process.Instance{Ref: ref, Progress: process.Progress{State: process.Failed, Reason: "no stock"}}
	instances := instanceTable{Rows: []*process.Instance{running, failed}}
	conversations := pages.Table[*conversation.Conversation]{Rows: []*conversation.Conversation{
		{Ref: conversation.Ref{ID: "PO-1", PIP: "3A4"}, With: "buyer", State: agreement.StateSuccess},
	}}

	rows := taskRows(tasks, nil)
	shows("instance", instancePage{
		running, drawTasks(tasks, wide), drawTasks(tasks, narrow), rows, conversations, instances,
		[]process.Record{{What: process.WhatSkip, Task: "check", Round: 2, Attempt: 3, By: "ann"}}, 7,
		repairs{Form: pages.Form{Token: "t"}, Tasks: []string{".", "check"}, Waits: []string{"paid"}, Newer: 4, ClosedGate: true},
	},
		"without the first 7", "round 2, attempt 3", "the whole instance", "Discard its event", "Migrate to version 4",
		"despite its gate",
		"<dt>Waits for", "version 3", "asked twice", "at bank, round 2", "Asked ann: In stock?", "Work on it is saved",
		"Pattern express", "Event paid from erp came too late", "in outer / inner", `class="edge back"`, "if ok",
		`class="task idle compound"`, "Agreed with buyer", "from=buyer&part=ship")
	shows("instance", instancePage{Instance: stuck}, "Nothing can happen any more. Waiting for a gate")
	shows("instance", instancePage{Instance: failed}, "no stock")
	shows("instance", instancePage{Instance: &process.Instance{Progress: idle}}, "Under way")
	shows("instance", instancePage{Instance: &process.Instance{Progress: done}}, "Ended just now")

	found := instanceSearch{search("id=po&state=stuck"), "sell", instances, instances, instances, instances, conversations}
	found.ByPart = true
	shows("instances", found, "These ids contain it", "<option selected>stuck<", "started by buyer", "no stock", "PIP 3A4")
	shows("instances", instanceSearch{Search: search("")}, "No instance matches")
	shows("instances", instanceSearch{Search: search("state=open")}, "unknown state")
}

func TestTheSharedPagesShowProcessesOnceThereAreSome(t *testing.T) {
	d, err := process.Load(fstest.MapFS{"p.yaml": {Data: []byte("{process: pay, tasks: {paid: {wait: paid}}}")}}, "p.yaml")
	if err != nil {
		t.Fatal(err)
	}
	config := process.Config{Party: "seller", Definitions: []*process.Definition{d}, Logger: hubtest.Logger(t)}
	engine, err := process.Open(hubtest.Context(t), hubtest.Start(t).Connect(), config)
	if err != nil {
		t.Fatal(err)
	}
	defer engine.Close()
	mux := http.NewServeMux()
	site := Register(mux, (*host.Host)(engine), &web.Clerk{Manager: (*host.Host)(engine).Manager()}, web.Access{})
	if links := site.Navigation("").Links; slices.ContainsFunc(links, func(l pages.Link) bool { return l.Path == "/processes" }) {
		t.Errorf("a party without instances has the links %v", links)
	}
	if _, err := engine.Start(hubtest.Context(t), process.Request{Process: "pay", ID: "PO-4711"}); err != nil {
		t.Fatal(err)
	}
	const link = "/process?id=PO-4711&process=pay"
	for _, path := range []string{"/?id=PO-4711", "/?id=47", "/processes", "/processes?process=pay&state=executing"} {
		pagetest.Get(t, mux, path, http.StatusOK, `href="/processes"`, link)
	}
	pagetest.Get(t, mux, "/processes?state=done", http.StatusOK, "No instance matches")
	pagetest.Get(t, mux, link, http.StatusOK, "<b>paid</b>")
	pagetest.Get(t, mux, link+"&from=buyer", http.StatusNotFound, "no such instance")
}
