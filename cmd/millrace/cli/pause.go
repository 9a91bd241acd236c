package cli

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/cmd/millrace/internal/report"
	"github.com/millrace-cdc/millrace/connector"
)

func pauseCommand() *cobra.Command {
	var stream streamFlags
	var force, noWait bool
	timeout := 30 * time.Second
	cmd := &cobra.Command{
		Use:   "pause",
		Short: "Pause a stream without stopping its process",
		Long: `Pause a stream until "millrace resume", and return once it has stopped.

The pause is stored in the stream's state, so it reaches the stream on any machine
and survives restarts. "millrace position set" works on a paused stream. Meanwhile,
changes wait in the source's binlog, which the source keeps purging.`,
		Example: `  millrace pause -c millrace.yaml
  millrace position set 1h -c millrace.yaml --yes
  millrace resume -c millrace.yaml

  # Pause a stream that is not running, so that it starts paused
  millrace pause -c millrace.yaml --no-wait`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if timeout <= 0 {
				return usagef("--timeout must be a duration such as 30s")
			}
			configs, err := stream.loadEachSinks(cmd)
			if err != nil {
				return err
			}
			for _, config := range configs {
				if config.Source.SemiSync && !force {
					return fmt.Errorf("stream %s has source.semi_sync: while it is paused, "+
						"commits on the source wait for the server's semi-sync timeout, "+
						"and then complete unacknowledged. Nothing was paused; add --force to accept that", config.Name)
				}
			}
			return steer(cmd, configs, func(config connector.Config) (string, error) {
				if err := connector.Pause(cmd.Context(), config); err != nil || noWait {
					return "the pause is stored", err
				}
				still, err := connector.AwaitPause(cmd.Context(), config, timeout)
				return describeStandstill(still), err
			})
		},
	}
	flags := cmd.Flags()
	stream.register(flags)
	flags.Var((*durationFlag)(&timeout), "timeout", "fail if no process has confirmed the pause within this `TIME`")
	flags.BoolVar(&noWait, "no-wait", false, "return once the pause is stored")
	flags.BoolVar(&force, "force", false, "pause even a semi-sync stream, which makes commits on the source wait")
	return cmd
}

func describeStandstill(still connector.Standstill) string {
	text := "paused on " + still.Host
	if len(still.Fallbacks) > 0 {
		text += ", where changes wait in the fallback of sink " + strings.Join(still.Fallbacks, " and ")
	}
	return text
}

func resumeCommand() *cobra.Command {
	var stream streamFlags
	cmd := &cobra.Command{
		Use:   "resume",
		Short: "Resume a paused stream",
		Long: `Resume a paused stream from its checkpoints. The process that runs the stream
restarts it within moments.`,
		Example: `  millrace resume -c millrace.yaml`,
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			configs, err := stream.loadEachSinks(cmd)
			if err != nil {
				return err
			}
			return steer(cmd, configs, func(config connector.Config) (string, error) {
				wasPaused, err := connector.Resume(cmd.Context(), config)
				if !wasPaused {
					return "was not paused", err
				}
				return "resumed", err
			})
		},
	}
	stream.register(cmd.Flags())
	return cmd
}

// steer sends an order to all streams concurrently, and prints a line for each that accepted it.
func steer(cmd *cobra.Command, configs []connector.Config, order func(connector.Config) (outcome string, err error)) error {
	outcomes, errs := make([]string, len(configs)), make([]error, len(configs))
	var orders sync.WaitGroup
	for i, config := range configs {
		orders.Go(func() { outcomes[i], errs[i] = order(config) })
	}
	orders.Wait()
	for i, config := range configs {
		if errs[i] != nil {
			errs[i] = fmt.Errorf("stream %s: %w", config.Name, errs[i])
		} else {
			_, errs[i] = fmt.Fprintln(cmd.OutOrStdout(), report.Printable("stream "+config.Name+": "+outcomes[i]))
		}
	}
	return errors.Join(errs...)
}
