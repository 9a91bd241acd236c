package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

const olderPeers = ", beside Canal 1.1.7 and Maxwell 1.22.6"

// The chart has a group of bars for each of these tables, and a panel for each figure.
var (
	chartGroups = []struct{ table, title string }{
		{"bulk", "Bulk inserts, MySQL 8.4"}, {"one-row", "One-row transactions, MySQL 8.4"}, {"snapshot", "Snapshot, MySQL 8.4"},
		{"bulk-5.7", "Bulk inserts, MySQL 5.7" + olderPeers}, {"one-row-5.7", "One-row transactions, MySQL 5.7" + olderPeers},
	}
	chartContenders = []string{millraceJSON.name, debeziumTuned.name, debeziumDefaults.name, canal.name, maxwell.name}
	chartPanels     = []struct {
		figure
		title string
		// left is where the bars begin, and width the length of the longest.
		left, width float64
	}{{rate, "Rows a second", 150, 250}, {cpu, "CPU seconds a million rows", 480, 140}, {memory, "Peak memory, MiB", 690, 110}}
)

const (
	chartWidth = 860
	lineHeight = 20
)

// chart returns the headline medians as SVG, with its own background so that it is readable on dark pages.
func chart(all []series) string {
	var body strings.Builder
	var bars []series
	var tops []int
	y := 34
	for _, group := range chartGroups {
		heading := fmt.Sprintf(`<text x="16" y="%d" font-weight="600">%s</text>`+"\n", y+22, group.title)
		for _, contender := range chartContenders {
			i := slices.IndexFunc(all, func(s series) bool { return s.table == group.table && s.contender == contender })
			if i < 0 {
				continue
			}
			if heading != "" {
				body.WriteString(heading)
				heading, y = "", y+30
			}
			fmt.Fprintf(&body, `<text x="16" y="%d">%s</text>`+"\n", y+12, html.EscapeString(contender))
			bars, tops, y = append(bars, all[i]), append(tops, y), y+lineHeight
		}
	}
	for _, panel := range chartPanels {
		fmt.Fprintf(&body, `<text x="%g" y="26" fill="#59636e">%s</text>`+"\n", panel.left, panel.title)
		greatest := 0.0
		for _, bar := range bars {
			greatest = max(greatest, median(bar.values(panel.figure)))
		}
		for i, bar := range bars {
			value, colour := median(bar.values(panel.figure)), "#9aa4ae"
			if bar.contender == millraceJSON.name {
				colour = "#0b7285"
			}
			length := panel.width * value / greatest
			fmt.Fprintf(&body, `<rect x="%g" y="%d" width="%.1f" height="15" fill="%s"/><text x="%.1f" y="%d">%s</text>`+"\n",
				panel.left, tops[i], length, colour, panel.left+length+5, tops[i]+12, rounded(value))
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12" fill="#1f2328">
<title>Rows a second, CPU and memory of Millrace and its peers</title>
<rect width="%[1]d" height="%[2]d" rx="6" fill="#fff"/>
%[3]s</svg>
`, chartWidth, y+12, body.String())
}
