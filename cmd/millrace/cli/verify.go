package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/cmd/millrace/internal/report"
	"github.com/millrace-cdc/millrace/connector"
)

func (a *app) verifyCommand() *cobra.Command {
	var stream streamFlags
	var options connector.VerifyOptions
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "verify [TABLE...]",
		Short: "Prove that topics and tables agree",
		Long: `Fold each table's topic to the latest row for each key, and compare that with the
table while writes go on. The stream must be running.

It reports the keys that are missing from the topic, stale in it, or extra, and
exits with 1 if there are any or if no proof is possible. A TABLE is database.table,
a glob or a /regex/; the default is all that the stream captures.

A key that the table lacks is extra only if this stream is known to have written its
last message. Other such keys are reported as unowned, and are never deleted.`,
		Example: `  millrace verify -c millrace.yaml
  millrace verify shop.orders -c millrace.yaml --json

  # Have the stream mend the differences, then see that it has
  millrace verify -c millrace.yaml --repair || millrace verify -c millrace.yaml`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			options.Tables, options.Log = splitPatterns(args), a.log
			switch {
			case len(args) > 0 && len(options.Tables) == 0:
				return usagef("a TABLE is empty")
			case options.Timeout <= 0:
				return usagef("--timeout must be a time such as 30s")
			}
			var streams connector.Streams
			if err := stream.loadAll(cmd, &streams); err != nil {
				return err
			}
			name := commonName(streams.Configs)
			results, err := streams.Verify(cmd.Context(), options)
			if results == nil {
				return err
			}
			if err == nil {
				err = summarize(results)
			}
			if asJSON {
				return errors.Join(err, printJSON(cmd.OutOrStdout(), map[string]any{"name": name, "equal": err == nil, "tables": results}))
			}
			_, printErr := io.WriteString(cmd.OutOrStdout(), describeVerifications(results, name == ""))
			return errors.Join(err, printErr)
		},
	}
	flags := cmd.Flags()
	stream.register(flags)
	flags.StringVar(&stream.format, "format", "", "the message `FORMAT` that the stream runs with (default json)")
	flags.StringVar(&options.Sink, "sink", "", "verify only the Kafka sink of this `NAME` (default all)")
	flags.BoolVar(&options.Repair, "repair", false, "have the stream send the right rows, and deletions for the extra keys")
	flags.BoolVar(&options.SoleWriter, "sole-writer", false,
		"vouch that nothing else has ever written to the topics, so that unowned keys count as extra")
	flags.BoolVar(&options.FromSource, "from-source", false, "read the tables from the source, and not from the replica in snapshot.url")
	options.Timeout = 30 * time.Second
	flags.Var((*durationFlag)(&options.Timeout), "timeout", "give up when the stream stands still for this `TIME`")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// summarize returns nil if something was compared and all of it is equal.
func summarize(results []connector.Verification) error {
	verdicts := map[string]int{}
	var repairs uint64
	for _, result := range results {
		verdicts[result.Verdict]++
		repairs += result.Repairs
	}
	switch different, unproven := verdicts["different"], verdicts["unproven"]; {
	case repairs > 0:
		return fmt.Errorf("%d of %d tables differ from their topics; verify again to see that the stream has repaired them", different, len(results))
	case different > 0:
		return fmt.Errorf("%d of %d tables differ from their topics", different, len(results))
	case unproven > 0:
		return fmt.Errorf("%d of %d tables could not be proven equal to their topics", unproven, len(results))
	case verdicts["equal"] == 0:
		return errors.New("no table could be compared")
	}
	return nil
}

func describeVerifications(results []connector.Verification, severalFiles bool) string {
	var text strings.Builder
	line := func(format string, args ...any) {
		text.WriteString(report.Printable(fmt.Sprintf(format, args...)) + "\n")
	}
	keys := func(kind string, count uint64, shown []json.RawMessage) {
		for _, key := range shown {
			line("  %-8s %s", kind, key)
		}
		if more := count - uint64(len(shown)); more > 0 {
			line("  %-8s and %d more", kind, more)
		}
	}
	severalSinks := slices.ContainsFunc(results, func(r connector.Verification) bool { return r.Sink != results[0].Sink })
	for _, r := range results {
		name := r.Table.String()
		if severalFiles {
			name += " of stream " + r.Stream
		} else if r.Shard != "" {
			name += " on shard " + r.Shard
		}
		if severalSinks {
			name += " at sink " + r.Sink
		}
		switch r.Verdict {
		case "equal":
			line("%s: equal, %d rows", name, r.Rows)
		case "different":
			line("%s: DIFFERENT from topic %s: %d missing, %d stale, %d extra, of %d rows", name, r.Topic, r.Missing, r.Stale, r.Extra, r.Rows)
		default:
			line("%s: %s", name, r.Verdict)
		}
		keys("missing", r.Missing, r.MissingKeys)
		keys("stale", r.Stale, r.StaleKeys)
		keys("extra", r.Extra, r.ExtraKeys)
		keys("unowned", r.Unowned, r.UnownedKeys)
		if r.Repairs > 0 {
			line("  keys that the stream was asked to repair: %d", r.Repairs)
		}
		for _, note := range r.Notes {
			line("  %s", note)
		}
	}
	return text.String()
}
