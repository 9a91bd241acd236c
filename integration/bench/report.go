package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

const (
	tablesFile = "tables.md"
	chartFile  = "performance.svg"
)

func writeReport(dir string) error {
	samples, err := readSamples(dir)
	if err != nil {
		return err
	}
	all := collate(samples)
	return cmp.Or(
		os.WriteFile(filepath.Join(dir, tablesFile), []byte(summary(all)+tables(all)), 0o600),
		os.WriteFile(filepath.Join(dir, chartFile), []byte(chart(all)), 0o600),
	)
}

type column struct {
	figure
	heading string
	spread  bool
}

var (
	throughputColumns = []column{
		{rate, "Rows a second", true}, {cpu, "CPU s a million rows", true}, {memory, "Peak MiB", true},
		{brokerCPU, "Kafka's CPU", false}, {sourceCPU, "MySQL's CPU", false},
	}
	latencyColumns = []column{{p50, "p50 ms", true}, {p99, "p99 ms", true}, {rate, "Transactions a second", false}}
	shareColumns   = []column{
		{serialShare, "Largest serial stage, %", true}, {receiveShare, "Receive", false}, {parseShare, "Parse", false},
		{decodeShare, "Decode", false}, {sendShare, "Send", false}, {runtimeShare, "Runtime", false},
	}
	startColumns = []column{{firstMessage, "Seconds to the first message", true}}
)

// tables returns Markdown: medians, each with the minimum and maximum of its runs.
func tables(all []series) string {
	var names []string
	for _, s := range all {
		if !slices.Contains(names, s.table) {
			names = append(names, s.table)
		}
	}
	var text strings.Builder
	for _, name := range names {
		rows := slices.DeleteFunc(slices.Clone(all), func(s series) bool { return s.table != name })
		columns := throughputColumns
		for _, other := range [][]column{latencyColumns, shareColumns, startColumns} {
			if rows[0].values(other[0].figure) != nil {
				columns = other
			}
		}
		fmt.Fprintf(&text, "## %s\n\n| | Runs |", name)
		for _, c := range columns {
			fmt.Fprintf(&text, " %s |", c.heading)
		}
		fmt.Fprintf(&text, "\n|---|%s\n", strings.Repeat("--:|", 1+len(columns)))
		for _, s := range rows {
			if s.disturbed {
				s.contender += " (disturbed)"
			}
			fmt.Fprintf(&text, "| %s | %d |", s.contender, len(s.runs))
			for _, c := range columns {
				fmt.Fprintf(&text, " %s |", c.cell(s.values(c.figure)))
			}
			text.WriteString("\n")
		}
		text.WriteString("\n")
	}
	return text.String()
}

func (c column) cell(sorted []float64) string {
	switch {
	case len(sorted) == 0:
		return ""
	case len(sorted) == 1 || !c.spread:
		return rounded(median(sorted))
	}
	return fmt.Sprintf("%s (%s–%s)", rounded(median(sorted)), rounded(sorted[0]), rounded(sorted[len(sorted)-1]))
}

// rounded writes three significant digits, and no more than two decimals.
func rounded(value float64) string {
	value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'e', 2, 64), 64) // It parses what it has just formatted.
	decimals := 2
	if size := math.Abs(value); size >= 100 {
		decimals = 0
	} else if size >= 10 {
		decimals = 1
	}
	return message.NewPrinter(language.English).Sprintf("%.*f", decimals, value)
}
