package main

import (
	"strings"

	"github.com/go-json-experiment/json"
)

// A design is a table of agreements. Its upsert stores the outcomes at %s for party $2, and sends a NOTIFY for each result.
type design struct {
	name, schema, upsert string
	read                 func(notification string) (id, result string, err error)
}

// recorded keeps what a result must state: the terms, and each outcome with its time. It can find what is overdue,
// and it sends the parties the whole result. It has no feeds and no log of the outcomes, which our side also keeps.
var recorded = design{
	name: "recorded",
	schema: `
		create table agreements (
			id text, parties text[], outcomes jsonb not null, deadline timestamptz not null, result text, decided_at timestamptz,
			primary key (id, parties));
		create index on agreements (deadline) where result is null`,
	upsert: `
		with upserted as (
			insert into agreements as a
			select id, '{buyer,seller}',
				jsonb_build_object($2::text, jsonb_build_object('outcome', case when refuses then 'failure' else 'success' end, 'at', now())),
				now() + interval '1 hour', case when refuses then 'failure' end, case when refuses then now() end
			from %s
			on conflict (id, parties) do update
				set outcomes = a.outcomes || excluded.outcomes, deadline = least(a.deadline, excluded.deadline), decided_at = now(),
					result = case
						when excluded.result is not null or a.deadline <= now() then 'failure'
						when a.outcomes || excluded.outcomes ?& a.parties then 'success' end
				where a.result is null and not a.outcomes ? $2
			returning *
		) select count(pg_notify('results', row_to_json(upserted)::text)) from upserted where result is not null`,
	read: func(notification string) (string, string, error) {
		var r struct {
			ID     string `json:"id"`
			Result string `json:"result"`
		}
		err := json.Unmarshal([]byte(notification), &r)
		return r.ID, r.Result, err
	},
}

// bare is the least that decides, and so the fastest: a bit for each of two fixed parties, and updates in place.
// It keeps no terms and no outcomes, cannot find what is overdue without reading the table, and sends only success or failure.
var bare = design{
	name:   "bare",
	schema: `create table agreements (id text primary key, spoke int not null, result text, deadline timestamptz not null) with (fillfactor = 70)`,
	upsert: `
		with upserted as (
			insert into agreements as a
			select id, case $2::text when 'buyer' then 1 else 2 end, case when refuses then 'failure' end, now() + interval '1 hour'
			from %s
			on conflict (id) do update
				set spoke = a.spoke | excluded.spoke,
					result = case
						when excluded.result is not null or a.deadline <= now() then 'failure'
						when a.spoke | excluded.spoke = 3 then 'success' end
				where a.result is null and a.spoke & excluded.spoke = 0
			returning id, result
		) select count(pg_notify('results', id || ' ' || result)) from upserted where result is not null`,
	read: func(notification string) (string, string, error) {
		id, result, _ := strings.Cut(notification, " ")
		return id, result, nil
	},
}
