package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
)

// A row is one workload of the comparison with release 0.1.0 and with PostgreSQL.
type row struct {
	name, what  string
	flags       string // the generator's
	clients     int
	credentials bool
	// postgres, unless nil, gives the settings whose best rate the target refers to. Otherwise it refers to 0.1.0.
	postgres func(l lab, url string) []*contender
	target   string
}

var rows = []row{
	{name: "conversations", what: "3A4 conversations, 256 in flight", flags: "-work conversations", clients: 256,
		target: "at least 2.5"},
	{name: "alone", what: "the same, one alone", flags: "-work conversations", clients: 1,
		target: "at most 0.5"},
	{name: "credentials", what: "the same, 256 in flight, with credentials", flags: "-work conversations", clients: 256,
		credentials: true, target: "at least 2"},
	{name: "signed", what: "agreements with credentials, all signed", flags: "-work agreements -sign", clients: 512,
		credentials: true, target: "at least 2"},
	{name: "plain", what: "512 plain NATS clients, beside plain PostgreSQL", flags: "-work plain", clients: 256,
		postgres: lab.plainPostgres, target: "at least 5"},
	{name: "client", what: "Go client, 512 in flight, beside recorded PostgreSQL", flags: "-work agreements", clients: 512,
		postgres: func(l lab, url string) []*contender { return l.batchedPostgres(url, recorded) }, target: "at least 1.25"},
}

// alone reports whether the row is about the cost of one operation, and not about a rate.
func (r row) alone() bool { return r.clients == 1 }

func rowNames() (names []string) {
	for _, r := range rows {
		names = append(names, r.name)
	}
	return names
}

// chooseRows takes names with commas between them.
func (l *lab) chooseRows(list string) error {
	l.rows = nil
	for name := range strings.SplitSeq(list, ",") {
		i := slices.Index(rowNames(), name)
		if i < 0 {
			return fmt.Errorf("there is no row %q", name)
		}
		l.rows = append(l.rows, rows[i])
	}
	return nil
}

// compare measures release 0.1.0, today's code and PostgreSQL in turns.
func (l lab) compare(ctx context.Context) error {
	old, err := l.buildFirstRelease(ctx)
	if err != nil {
		return err
	}
	today, err := l.buildToday(ctx)
	if err != nil {
		return err
	}
	measure := func(url string) error {
		var lines []line
		var all []*contender
		for _, r := range l.rows {
			ln := line{row: r, old: old.trial(r), today: today.trial(r)}
			if r.postgres != nil {
				ln.theirs = r.postgres(l, url)
			}
			lines, all = append(lines, ln), slices.Concat(all, []*contender{&ln.old.contender, &ln.today.contender}, ln.theirs)
		}
		if err := l.measureInTurns(ctx, all); err != nil {
			return err
		}
		return printComparison(lines)
	}
	if slices.ContainsFunc(l.rows, func(r row) bool { return r.postgres != nil }) {
		return l.withPostgres(ctx, measure)
	}
	return measure("")
}

// A line is a row with its measurements.
type line struct {
	row
	old, today *trial
	theirs     []*contender
}

func printComparison(lines []line) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "\nwork\t0.1.0\ttoday\tPostgreSQL\tratio\ttarget")
	beside := func(what, format string, old, today float64, target string) {
		_, _ = fmt.Fprintf(table, "%s\t"+format+"\t"+format+"\t\t%.2f x 0.1.0\t%s\n", what, old, today, today/old, target)
	}
	for _, ln := range lines {
		old, today := ln.old, ln.today
		switch {
		case ln.alone():
			beside(ln.what, "%.1f ms", median(old.p50), median(today.p50), ln.target)
			beside("  stored writes for each", "%.1f", median(old.writes), median(today.writes), "at most 20 writes")
			beside("  stored bytes for each", "%.1f KB", median(old.bytes)/1e3, median(today.bytes)/1e3, "none")
		case ln.theirs == nil:
			beside(ln.what, "%.0f/s", old.rate(), today.rate(), ln.target)
		default:
			_, _ = fmt.Fprintf(table, "%s\t%.0f/s\t%.0f/s\t%.0f/s\t%.2f x PostgreSQL\t%s\n",
				ln.what, old.rate(), today.rate(), best(ln.theirs), today.rate()/best(ln.theirs), ln.target)
		}
	}
	return table.Flush()
}
