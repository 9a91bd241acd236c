package cli

import (
	"reflect"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/sinks"
)

func (a *app) runCommand() *cobra.Command {
	var stream streamFlags
	var streams connector.Streams
	var until string
	var watch bool
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Stream changes until stopped",
		Long: `Stream changes until stopped, resuming from each sink's checkpoint.

Flags work without a configuration file, or override it. With no sink, messages go to
standard output and no checkpoint is kept. SIGINT or SIGTERM finishes the current batch
and exits; a second signal exits at once.

Each file defines a stream. To run several, repeat -c or give a directory. A stream
that fails is restarted while the others keep running. Workers with the same --cluster
share the streams, and take over from a worker that dies.

SIGHUP reloads the files, and --watch reloads them when they change. Only the streams
that changed are restarted. If a file has an error, the reload changes nothing.`,
		Example: `  # Watch a database's changes
  millrace run --source mysql://root@127.0.0.1:3306 --tables 'shop.*'

  # Send them to Kafka
  millrace run --source mysql://root@127.0.0.1:3306 --kafka 127.0.0.1:9092

  # Send a snapshot of the existing rows, as well as the changes
  millrace run -c millrace.yaml --start snapshot

  # Deliver what has been committed so far, then exit
  millrace run -c millrace.yaml --until caught-up

  # Share a directory's streams with every other worker started like this
  millrace run -c /etc/millrace --cluster production`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			caughtUp := strings.EqualFold(until, "caught-up")
			if cmd.Flag("until").Changed && !caughtUp {
				return usagef("--until takes only caught-up")
			}
			if caughtUp && watch {
				return usagef("--watch keeps the process running, so it cannot be combined with --until")
			}
			reload, stopReloading, err := stream.reloading(cmd, streams.Cluster, watch)
			if err != nil {
				return err
			}
			defer stopReloading()
			if err := stream.loadAll(cmd, &streams); err != nil {
				return err
			}
			options := connector.RunOptions{Log: a.log, UntilCaughtUp: caughtUp, Reload: reload}
			if len(streams.Configs) == 1 { // there is one progress bar
				options.OnSnapshot = a.onSnapshot(streams.Configs[0])
			}
			return streams.Run(cmd.Context(), options)
		},
	}
	flags := cmd.Flags()
	stream.register(flags)
	flags.StringVar(&stream.format, "format", "", "the message `FORMAT` of every sink (default json)")
	flags.StringVar(&stream.start, "start", "", "`WHERE` to start if there is no checkpoint: latest (default), "+
		"snapshot, earliest, FILE:POS, a GTID set, a time or an age")
	flags.StringVar(&until, "until", "", "with `caught-up`, exit once everything committed before the start is delivered")
	flags.StringVar(&streams.Cluster, "cluster", "", "share the streams with the other workers of the cluster `NAME`")
	flags.BoolVar(&watch, "watch", false, "reload when the files change, and stay up even if every stream fails")
	flags.StringVar(&stream.http, "http", "", "serve metrics, health and the status page at this `ADDRESS`, such as 127.0.0.1:9464")
	flags.Lookup("config").Usage = "a configuration `FILE` in YAML or JSON, or a directory of them; may be repeated"
	suggest(cmd, "until", "caught-up")
	suggest(cmd, "start", "latest", "snapshot", "earliest")
	format, _ := reflect.TypeFor[sinks.Encoding]().FieldByName("Format")
	suggest(cmd, "format", strings.Split(format.Tag.Get("enum"), ",")...)
	return cmd
}

// suggest registers a flag's values for shell completion.
func suggest(cmd *cobra.Command, flag string, values ...string) {
	// It fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}
