package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/millrace-cdc/millrace/cmd/millrace/internal/report"
)

// worstFirst lists the states of a stream. An unknown state sorts first.
var worstFirst = []string{"failed", "source-away", "sink-away", "starting", "paused", "streaming"}

// printTable prints a line for each stream, worst first, and names the requested streams that do
// not run at the address.
func (p processStatus) printTable(w io.Writer, asked []string) error {
	slices.SortStableFunc(p.Streams, func(a, b streamStatus) int {
		return cmp.Or(slices.Index(worstFirst, a.State)-slices.Index(worstFirst, b.State), cmp.Compare(b.Lag, a.Lag))
	})
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "STREAM\tSTATE\tLAG\tROWS/S\tSOURCE OR ERROR")
	for _, s := range p.Streams {
		remark := s.Source.Address
		if s.LastError != nil && s.State != "streaming" {
			remark = strings.Join(strings.Fields(s.LastError.Message), " ")
		}
		fmt.Fprintf(out, "%s\t%s\t%s\t%.0f\t%s\n", report.Printable(s.Name), report.Printable(s.State), roughly(s.Lag), s.RowRate, report.Printable(remark))
		asked = slices.DeleteFunc(asked, func(name string) bool { return name == s.Name })
	}
	if len(asked) > 0 {
		fmt.Fprintln(out, "\nNot at this address:", strings.Join(asked, ", "))
	}
	p.printRefusal(out)
	return out.Flush()
}
