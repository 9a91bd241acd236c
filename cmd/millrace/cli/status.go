package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/hashicorp/go-multierror"
	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/cmd/millrace/internal/report"
	"github.com/millrace-cdc/millrace/connector"
)

const (
	usualPort     = "9464"
	usualHTTP     = "127.0.0.1:" + usualPort
	statusVersion = 1
	statusTimeout = 10 * time.Second
	maxStatusSize = 64 << 20
)

func statusCommand() *cobra.Command {
	var files, shards []string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status [ADDRESS]",
		Short: "Show what a running Millrace is doing",
		Long: `Show the streams of a running Millrace: their state, lag, throughput and last error.

The command queries ADDRESS, or the http address in the configuration file, or else
` + usualHTTP + `. The exit code is 0 only if every stream shown is ready or paused.`,
		Example: `  millrace status -c millrace.yaml
  millrace status worker-2:9464 --json | jq '.streams[].lag_seconds'`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			target, err := statusTarget(files, args, shards...)
			if err != nil {
				return err
			}
			document, status, err := fetchStatus(cmd.Context(), target)
			if err != nil {
				return err
			}
			switch asked := target.Query()["stream"]; {
			case asJSON:
				_, err = cmd.OutOrStdout().Write(document)
			case len(asked) > 1:
				err = status.printTable(cmd.OutOrStdout(), asked)
			default:
				err = status.print(cmd.OutOrStdout())
			}
			if err == nil && !status.Ready {
				err = errors.New("not ready")
			}
			return err
		},
	}
	cmd.Flags().StringArrayVarP(&files, "config", "c", nil, "show the streams of this configuration `FILE`, "+
		"or of a directory of them; may be repeated")
	cmd.Flags().StringSliceVar(&shards, "shard", nil, "only the shards with these `NAMES`, "+
		"separated by commas (default all)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print status.json")
	return cmd
}

func statusTarget(files, args []string, shards ...string) (*url.URL, error) {
	address, query := usualHTTP, url.Values{}
	if files != nil {
		named := strings.Join(files, ", ")
		configs, err := loadNamesAndAddresses(files, shards)
		if err != nil {
			return nil, err
		}
		address = configs[0].HTTP
		for _, config := range configs {
			query.Add("stream", config.Name)
			if config.HTTP != address && len(args) == 0 {
				return nil, usagef("the streams of %s have different http addresses: give one of the files, or an ADDRESS", named)
			}
		}
		if address == "" && len(args) == 0 {
			return nil, usagef("%s has no http key: give the ADDRESS of `run --http`, add `http: %s` and reload, or use `millrace position`",
				named, usualHTTP)
		}
	} else if shards != nil {
		return nil, usagef("--shard selects shards of a configuration file: give the file with -c FILE")
	}
	if len(args) > 0 {
		address = args[0]
	}
	address = strings.TrimSpace(address)
	if strings.Trim(address, "0123456789") == "" {
		address = ":" + address
	}
	if !strings.Contains(address, "://") {
		if !strings.ContainsAny(address, ":/") {
			address += ":" + usualPort
		}
		address = "http://" + address
	}
	target, err := url.Parse(address)
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Host == ":" || target.Host == "" {
		return nil, usagef("write the address as HOST:PORT, such as %s", usualHTTP)
	}
	if host := target.Hostname(); host == "" || net.ParseIP(host).IsUnspecified() {
		target.Host = net.JoinHostPort("127.0.0.1", target.Port())
	}
	target.RawQuery = query.Encode()
	return target.JoinPath("status.json"), nil
}

// loadNamesAndAddresses ignores errors in other keys, so that the status command needs none of the
// streams' secrets.
func loadNamesAndAddresses(files, shards []string) ([]connector.Config, error) {
	var read []connector.Config
	streams := connector.Streams{Shards: shards}
	err := streams.Load(files, func(config *connector.Config) { read = append(read, config.Split()...) })
	if problems, ok := errors.AsType[*multierror.Error](err); ok && !slices.ContainsFunc(problems.Errors, func(err error) bool {
		configErr, ok := errors.AsType[*connector.ConfigError](err)
		return !ok || slices.Contains([]string{"", "name", "http", "shards"}, configErr.Key)
	}) {
		return slices.DeleteFunc(read, func(config connector.Config) bool { return !isChosen(shards, config.Shard.Name) }), nil
	}
	return streams.Configs, err
}

func fetchStatus(ctx context.Context, target *url.URL) (document []byte, status processStatus, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, status, err
	}
	request.Close = true
	response, err := (&http.Client{Timeout: statusTimeout}).Do(request)
	if err == nil {
		defer response.Body.Close()
		document, err = io.ReadAll(io.LimitReader(response.Body, maxStatusSize))
	}
	if err != nil {
		return nil, status, fmt.Errorf("no answer from %s; is Millrace running with that http address? %w", target.Host, err)
	}
	err = json.Unmarshal(document, &status)
	switch name := strings.Join(target.Query()["stream"], " or "); {
	case response.StatusCode == http.StatusNotFound && name != "":
		return nil, status, fmt.Errorf("%s runs no stream named %.300s", target.Host, name)
	case status.Version > statusVersion:
		return nil, status, fmt.Errorf("%s runs a newer Millrace: use that version to query it", target.Host)
	case err != nil || status.Version == 0:
		return nil, status, fmt.Errorf("%s answered with HTTP %d, but not with a Millrace status", target.Host, response.StatusCode)
	}
	return document, status, nil
}

// processStatus is the part of status.json that a terminal shows.
type processStatus struct {
	Version int
	Time    time.Time
	Ready   bool
	Streams []streamStatus
	Reload  struct {
		Time  time.Time
		Error string
	}
}

type streamStatus struct {
	Name, State, Bottleneck string
	Lag                     float64   `json:"lag_seconds"`
	RowRate                 float64   `json:"rows_per_second"`
	PausedSince             time.Time `json:"paused_since"`
	Source                  struct {
		Address, Server, Position string
		Headroom                  *float64 `json:"headroom_seconds"`
	}
	Stages []struct {
		Name          string
		Busy, Blocked float64
	}
	Sinks []struct {
		Name, State, Position string
		Lag                   float64 `json:"lag_seconds"`
		RowRate               float64 `json:"rows_per_second"`
		Retries, Missed       uint64
		Fallback              struct {
			Position string
			Bytes    float64
			MaxBytes float64 `json:"max_bytes"`
		}
	}
	Snapshot *struct {
		Table         string
		Rows          uint64
		EstimatedRows uint64 `json:"estimated_rows"`
		TablesLeft    int    `json:"tables_left"`
		Waits         string
	}
	Verify    *verifyStatus
	LastError *struct {
		Time    time.Time
		Message string
	} `json:"last_error"`
}

func (p processStatus) print(w io.Writer) error {
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if len(p.Streams) == 0 {
		fmt.Fprintln(out, "standing by: no stream runs here")
	}
	for i, stream := range p.Streams {
		if i > 0 {
			fmt.Fprintln(out)
		}
		fmt.Fprintln(out, report.Printable("stream "+stream.Name+": "+stream.State))
		stream.describe(p.Time, func(label, format string, args ...any) {
			fmt.Fprintf(out, "  %s\t%s\n", report.Printable(label), report.Printable(fmt.Sprintf(format, args...)))
		})
	}
	p.printRefusal(out)
	return out.Flush()
}

func (p processStatus) printRefusal(w io.Writer) {
	if p.Reload.Error != "" {
		fmt.Fprintf(w, "\nThe new configuration was rejected %s ago; the streams keep running unchanged:\n%s\n",
			roughly(p.Time.Sub(p.Reload.Time).Seconds()), printableLines(p.Reload.Error))
	}
}

func (s streamStatus) describe(now time.Time, line func(label, format string, args ...any)) {
	if !s.PausedSince.IsZero() {
		line("paused", "for %s, until `millrace resume`", roughly(now.Sub(s.PausedSince).Seconds()))
	}
	if s.Source.Address != "" {
		line("source", "%s, %s", s.Source.Address, s.Source.Server)
	}
	if s.Source.Position != "" {
		line("binlog end", "%s", s.Source.Position)
	}
	if s.Source.Headroom != nil {
		line("headroom", "%s until a purge", roughly(*s.Source.Headroom))
	}
	for _, stage := range s.Stages {
		mark := ""
		if stage.Name == s.Bottleneck {
			mark = "  <- bottleneck"
		}
		line(stage.Name, "%3.0f%% busy, %3.0f%% blocked%s", 100*stage.Busy, 100*stage.Blocked, mark)
	}
	for _, sink := range s.Sinks {
		line("sink "+sink.Name, "%s, %s behind, %.0f rows/s, %d retries, %d missed", sink.State, roughly(sink.Lag), sink.RowRate, sink.Retries, sink.Missed)
		if sink.Position != "" {
			line("  position", "%s", sink.Position)
		}
		if f := sink.Fallback; f.Position != "" {
			line("  fallback", "%.1f of %.0f MiB, up to %s", f.Bytes/(1<<20), f.MaxBytes/(1<<20), f.Position)
		}
	}
	if copying := s.Snapshot; copying != nil && copying.Waits != "" {
		line("snapshot", "%s is waiting: %s; tables left: %d", copying.Table, copying.Waits, copying.TablesLeft)
	} else if copying != nil {
		line("snapshot", "%s: %d of about %d rows; tables left: %d", copying.Table, copying.Rows, copying.EstimatedRows, copying.TablesLeft)
	}
	if s.Verify != nil {
		s.Verify.describe(now, line)
	}
	if s.LastError != nil {
		line("last error", "%s ago: %s", roughly(now.Sub(s.LastError.Time).Seconds()), strings.Join(strings.Fields(s.LastError.Message), " "))
	}
}

func roughly(seconds float64) string {
	switch d := time.Duration(seconds * float64(time.Second)); {
	case d > 48*time.Hour:
		return fmt.Sprintf("%.1f days", d.Hours()/24)
	case d.Abs() > 10*time.Second:
		return d.Round(time.Second).String()
	default:
		return d.Round(time.Millisecond).String()
	}
}
