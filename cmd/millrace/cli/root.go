package cli

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"
)

// app holds what all commands share.
type app struct {
	version             string
	logLevel, logFormat string
	// log is nil until the command line has been accepted.
	log *slog.Logger
	// bar is nil unless text logs go to a terminal.
	bar *progressBar
}

func (a *app) rootCommand(stdout, stderr io.Writer) *cobra.Command {
	root := &cobra.Command{
		Use:   "millrace",
		Short: "Change data capture (CDC) from MySQL and MariaDB to Kafka",
		Long: `Millrace is a change data capture (CDC) connector. It reads a MySQL or MariaDB binlog
and delivers every committed change to Kafka or to local files, exactly once and in order.

Logs go to standard error. The exit code is 0 on success or a clean stop, 1 on
failure, and 2 for a usage or configuration error.`,
		Example: `  millrace demo
  millrace run --source mysql://root@127.0.0.1:3306 --kafka 127.0.0.1:9092
  millrace run -c millrace.yaml`,
		SilenceErrors: true,
		SilenceUsage:  true,
		Version:       describeBuild(a.version),
		PersistentPreRunE: func(cmd *cobra.Command, args []string) error {
			return cmp.Or(refuseEmptyFlags(cmd), a.openLog(cmd, args))
		},
	}
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.SetFlagErrorFunc(explainFlagError)
	root.SetVersionTemplate("millrace {{.Version}}\n")
	root.PersistentFlags().StringVar(&a.logLevel, "log-level", "info", "the lowest `LEVEL` to log: debug, info, "+
		"warn or error")
	root.PersistentFlags().StringVar(&a.logFormat, "log-format", "text", "the `FORMAT` of logs: text or json")
	root.AddCommand(a.demoCommand(), a.runCommand(), checkCommand(), statusCommand(), positionCommand(), snapshotCommand(),
		pauseCommand(), resumeCommand(), a.verifyCommand(), a.waitCommand(), cutCommand(), a.tailCommand(),
		a.dumpCommand(), importCommand(), schemaCommand(), a.versionCommand())
	addStrictBuiltins(root)
	return root
}

func (a *app) openLog(cmd *cobra.Command, _ []string) error {
	var level slog.Level
	if level.UnmarshalText([]byte(strings.Replace(strings.ToLower(a.logLevel), "warning", "warn", 1))) != nil {
		return usagef("--log-level must be debug, info, warn or error, not %q", a.logLevel)
	}
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: asText}
	a.logFormat = strings.ToLower(a.logFormat)
	switch a.logFormat {
	case "text":
		a.log = slog.New(slog.NewTextHandler(a.showsProgress(cmd.ErrOrStderr()), options))
	case "json":
		a.log = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options))
	default:
		return usagef("--log-format must be text or json, not %q", a.logFormat)
	}
	slog.SetDefault(a.log)
	return nil
}

// asText logs a value through its String method. The JSON handler would list the value's fields,
// including a password that String omits.
func asText(_ []string, attr slog.Attr) slog.Attr {
	if value, ok := attr.Value.Any().(fmt.Stringer); ok && attr.Value.Kind() != slog.KindTime {
		attr.Value = slog.StringValue(value.String())
	}
	return attr
}
