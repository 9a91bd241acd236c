package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/filedump"
)

func (a *app) dumpCatCommand() *cobra.Command {
	var choice queryFlags
	var follow bool
	cmd := &cobra.Command{
		Use:   "cat DIR",
		Short: "Print a dump's messages",
		Long:  "Print the row and DDL messages up to the dump's checkpoint, one per line, in commit order.",
		Example: `  millrace dump cat ./dump | jq .after
  millrace dump cat ./dump --database shop --from binlog.000042:157
  millrace dump cat ./dump --table shop.orders --since 15m --follow`,
		Args: oneDir,
		RunE: func(cmd *cobra.Command, args []string) error {
			query, err := choice.query(time.Now())
			if err != nil {
				return err
			}
			query.Follow = follow
			query.Overtaken = a.warnOfGap
			defer a.warnOfIdleFilters(cmd.Context(), args[0], query)()

			out := bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10)
			err = filedump.Read(cmd.Context(), args[0], query, func(record *change.Record) error {
				if record.Value == nil { // a tombstone
					return nil
				}
				_, _ = out.Write(record.Value) // the writer keeps its first error
				if err := out.WriteByte('\n'); err != nil || !follow {
					return err
				}
				return out.Flush()
			})
			if follow && errors.Is(err, context.Canceled) {
				err = nil
			}
			return cmp.Or(err, out.Flush())
		},
	}
	choice.register(cmd.Flags())
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing messages as they are committed")
	return cmd
}
