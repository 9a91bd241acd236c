package main

import (
	"fmt"
	"slices"
	"strings"
)

// A comparison divides a figure of one contender by that of another in the same table.
type comparison struct {
	title, table string
	figure       figure
	of, by       contender
}

var comparisons = []comparison{
	{"Rows a second beside tuned Debezium: bulk", "bulk", rate, millraceJSON, debeziumTuned},
	{"Rows a second beside tuned Debezium: one-row", "one-row", rate, millraceJSON, debeziumTuned},
	{"The same in Debezium's format: bulk", "bulk", rate, millraceDebezium, debeziumTuned},
	{"The same in Debezium's format: one-row", "one-row", rate, millraceDebezium, debeziumTuned},
	{"Rows a second beside tuned Debezium: snapshot", "snapshot", rate, millraceJSON, debeziumTuned},
	{"Rows a second beside tuned Debezium: wide rows", "wide", rate, millraceJSON, debeziumTuned},
	{"Rows a second beside tuned Debezium: 1,000 tables", "tables-1000", rate, millraceJSON, debeziumTuned},
	{"CPU beside the release: bulk", "bulk", cpu, millraceJSON, release},
	{"CPU beside the release: one-row", "one-row", cpu, millraceJSON, release},
	{"Rows a second with a distant broker, beside the release", "distance", rate, millraceDistant, releaseDistant},
	{"p99 at 2,000 transactions a second, beside Debezium tuned for latency", "latency-2000", p99, millraceJSON, debeziumPrompt},
}

// summary returns the headline figures as Markdown. A ratio is that of the medians,
// and its range spans every pairing of a run of one side with a run of the other.
func summary(all []series) string {
	values := func(table string, c contender, name figure) []float64 {
		if i := slices.IndexFunc(all, func(s series) bool { return s.table == table && s.contender == c.name }); i >= 0 {
			return all[i].values(name)
		}
		return nil
	}
	var rows strings.Builder
	for _, c := range comparisons {
		if of, by := values(c.table, c.of, c.figure), values(c.table, c.by, c.figure); of != nil && by != nil {
			fmt.Fprintf(&rows, "| %s | %d and %d | %s (%s–%s) times |\n", c.title, len(of), len(by),
				rounded(median(of)/median(by)), rounded(of[0]/by[len(by)-1]), rounded(of[len(of)-1]/by[0]))
		}
	}
	if shares := values("profile-bulk", millraceJSON, serialShare); shares != nil {
		fmt.Fprintf(&rows, "| Largest serial stage's share of the CPU, bulk | %d | %s%% |\n", len(shares), column{spread: true}.cell(shares))
	}
	var peaks []float64
	for _, s := range all {
		if strings.HasPrefix(s.table, "memory-") {
			peaks = append(peaks, s.values(memory)...)
		}
	}
	if peaks != nil {
		fmt.Fprintf(&rows, "| Peak memory, any format, 16 workers | %d | %s to %s MiB |\n",
			len(peaks), rounded(slices.Min(peaks)), rounded(slices.Max(peaks)))
	}
	if rows.Len() == 0 {
		return ""
	}
	return "## Summary\n\n| | Runs | Measured |\n|---|--:|--:|\n" + rows.String() + "\n"
}
