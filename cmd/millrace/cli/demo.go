package cli

import (
	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/cmd/millrace/internal/demo"
)

func (a *app) demoCommand() *cobra.Command {
	var source string
	var tables []string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run an end-to-end demo with nothing else installed",
		Long: `Replay a binlog recorded from MySQL 8.4 through the real pipeline and Kafka sender
into an in-process broker, read the topics back, and exit.

With --source, stream your own database instead, until interrupted. The broker
listens on 127.0.0.1, so your own consumer can connect. It keeps everything in memory.`,
		Example: `  millrace demo
  millrace demo --source mysql://root@127.0.0.1:3306 --tables 'shop.*'`,
		Args: noArgs,
		PreRunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flag("log-level").Changed {
				return nil
			}
			a.logLevel = "warn" // keeps the demo's output readable
			return a.openLog(cmd, args)
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			options := demo.Options{Out: cmd.OutOrStdout(), Log: a.log, Tables: splitPatterns(tables)}
			if cmd.Flag("source").Changed {
				return demo.Follow(cmd.Context(), source, options)
			}
			return demo.Replay(cmd.Context(), options)
		},
	}
	cmd.Flags().StringVar(&source, "source", "", "stream the database at this `URL`, mysql://USER:PASSWORD@HOST:PORT")
	cmd.Flags().StringArrayVar(&tables, "tables", nil, "capture these `PATTERNS`: database.table globs or /regex/, separated by commas")
	return cmd
}
