package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/cmd/millrace/internal/report"
	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/sinks"
)

func checkCommand() *cobra.Command {
	var stream streamFlags
	var asJSON bool
	var list string
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Test the source and the sinks, and show how to fix each problem",
		Long: `Test the source's settings, grants and tables, each sink, and whether the stream
can resume from its checkpoint. The exit code is 1 if there are errors; warnings
do not change it.

The check changes nothing, and is safe to run while the stream runs. Given several
files, it also reports streams that can write equal keys to one topic.`,
		Example: `  millrace check -c millrace.yaml
  millrace check -c millrace.yaml --json | jq -r '.errors[].fix[]?'

  # What an administrator must provide
  millrace check -c millrace.yaml --print grants
  millrace check -c millrace.yaml --print acls
  millrace check -c millrace.yaml --print topics`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			lister, known := provisions[strings.ToLower(strings.TrimSpace(list))]
			if cmd.Flag("print").Changed && !known {
				return usagef("--print is topics, acls or grants, not %q", list)
			}
			var streams connector.Streams
			if err := stream.loadAll(cmd, &streams); err != nil {
				return err
			}
			if known {
				lists, errs := askEach(streams.Configs, func(config connector.Config) ([]string, error) { return lister(cmd.Context(), config) })
				if err := errors.Join(errs...); err != nil {
					return err
				}
				return printLines(cmd.OutOrStdout(), joinProvisions(lists), asJSON)
			}
			found, err := streams.Check(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				err = printFindingsJSON(cmd.OutOrStdout(), commonName(streams.Configs), found)
			} else {
				_, err = io.WriteString(cmd.OutOrStdout(), findingsText(found, len(streams.Configs)))
			}
			if len(found.At(sinks.LevelError)) > 0 {
				return errors.Join(err, errors.New("the check failed"))
			}
			return err
		},
	}
	stream.register(cmd.Flags())
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&list, "print", "", "instead of testing, print `WHAT` an administrator must create: topics, "+
		"acls or grants")
	suggest(cmd, "print", "topics", "acls", "grants")
	return cmd
}

var provisions = map[string]func(context.Context, connector.Config) ([]string, error){
	"topics": connector.TopicCommands,
	"acls":   connector.ACLCommands,
	"grants": connector.GrantStatements,
}

// joinProvisions concatenates the streams' commands without duplicates. An IAM policy is kept whole.
func joinProvisions(lists [][]string) (all []string) {
	seen := map[string]bool{}
	for _, lines := range lists {
		isPolicy := len(lines) > 0 && strings.HasPrefix(lines[0], "{")
		all = append(all, slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return seen[line] && !isPolicy })...)
		for _, line := range lines {
			seen[line] = true
		}
	}
	return all
}

func printLines(w io.Writer, lines []string, asJSON bool) error {
	if asJSON {
		return printJSON(w, lines)
	}
	_, err := fmt.Fprintln(w, strings.Join(lines, "\n"))
	return err
}

func printFindingsJSON(w io.Writer, stream string, found sinks.Findings) error {
	return printJSON(w, struct {
		Name     string         `json:"name"`
		OK       bool           `json:"ok"`
		Errors   sinks.Findings `json:"errors"`
		Warnings sinks.Findings `json:"warnings"`
		Passed   sinks.Findings `json:"passed"`
	}{stream, len(found.At(sinks.LevelError)) == 0, found.At(sinks.LevelError), found.At(sinks.LevelWarning), found.At(sinks.LevelPassed)})
}

// findingsText puts the most important findings last, where they stay visible in a terminal.
func findingsText(found sinks.Findings, streams int) string {
	var b strings.Builder
	subject := ""
	for _, finding := range found.At(sinks.LevelPassed) {
		if finding.Subject != subject {
			subject = finding.Subject
			fmt.Fprintf(&b, "%s\n", report.Printable(subject))
		}
		fmt.Fprintf(&b, "  ok  %-13s %s\n", finding.Check, report.Printable(finding.Message))
	}
	warnings, errs := found.At(sinks.LevelWarning), found.At(sinks.LevelError)
	for _, finding := range append(warnings, errs...) {
		fmt.Fprintf(&b, "\n%s  %s: %s\n", strings.ToUpper(string(finding.Level)), report.Printable(finding.Subject), finding.Check)
		writeWrapped(&b, report.Printable(strings.ReplaceAll(finding.Message, "\n", " ")))
		writeFix(&b, finding.Fix)
	}
	verdict := "The stream can run"
	switch {
	case streams > 1 && len(errs) > 0:
		verdict = fmt.Sprintf("The %d streams are not all ready", streams)
	case streams > 1:
		verdict = fmt.Sprintf("The %d streams can run", streams)
	case len(errs) > 0:
		verdict = "The stream is not ready"
	}
	fmt.Fprintf(&b, "\n%s: %s, %s.\n", verdict, counted(len(errs), "error"), counted(len(warnings), "warning"))
	return strings.TrimLeft(b.String(), "\n")
}

func writeWrapped(b *strings.Builder, text string) {
	const width = 100
	line := " "
	for word := range strings.SplitSeq(text, " ") {
		if len(line) > 1 && len(line)+len(word) >= width {
			b.WriteString(line + "\n")
			line = " "
		}
		line += " " + word
	}
	b.WriteString(line + "\n")
}

// writeFix does not wrap lines, so that they can be pasted.
func writeFix(b *strings.Builder, fix []string) {
	const most = 10
	label := "fix:"
	for _, line := range fix[:min(len(fix), most)] {
		fmt.Fprintf(b, "  %4s %s\n", label, report.Printable(line))
		label = ""
	}
	if len(fix) > most {
		fmt.Fprintf(b, "       and %d more, which --json lists\n", len(fix)-most)
	}
}

func counted(n int, noun string) string {
	switch n {
	case 0:
		return "no " + noun + "s"
	case 1:
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
