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
		Short: "Check that Kafka topics match their tables",
		Long: `Reduce each table's topic to the latest row per key, and compare that with the table.
Writes may continue meanwhile. The stream must be running.

The command reports keys that are missing, stale or extra in the topic. It exits
with 1 if there are any, or if it cannot prove that there are none. A TABLE is
database.table, a glob or a /regex/; the default is all captured tables.

A key that is not in the table counts as extra only if this stream is known to have
written its last message. Otherwise it is reported as unowned, and is never deleted.`,
		Example: `  millrace verify -c millrace.yaml
  millrace verify shop.orders -c millrace.yaml --json

  # Have the stream repair the differences, then verify again
  millrace verify -c millrace.yaml --repair || millrace verify -c millrace.yaml`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			options.Tables, options.Log = splitPatterns(args), a.log
			switch {
			case len(args) > 0 && len(options.Tables) == 0:
				return usagef("a TABLE is empty")
			case options.Timeout <= 0:
				return usagef("--timeout must be a duration such as 30s")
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
	flags.StringVar(&options.Sink, "sink", "", "verify only the Kafka sink with this `NAME` (default all)")
	flags.BoolVar(&options.Repair, "repair", false, "have the stream send the correct rows, "+
		"and deletions for the extra keys")
	flags.BoolVar(&options.SoleWriter, "sole-writer", false,
		"declare that nothing else has ever written to the topics, so that unowned keys count as extra")
	flags.BoolVar(&options.FromSource, "from-source", false, "read the tables from the source instead of the replica "+
		"in snapshot.url")
	options.Timeout = 30 * time.Second
	flags.Var((*durationFlag)(&options.Timeout), "timeout", "give up when the stream makes no progress for this `TIME`")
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
		return fmt.Errorf("%d of %d tables differ from their topics; "+
			"verify again to confirm that the stream has repaired them", different, len(results))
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
