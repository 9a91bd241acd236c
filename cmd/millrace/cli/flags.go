package cli

import (
	"cmp"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/filedump"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// streamFlags describe a stream, on their own or as overrides of a configuration file.
type streamFlags struct {
	files, shards          []string
	name, stateDir, source string
	brokers                []string
	dump, format, start    string
	http                   string
	tables                 []string
}

// register adds the flags that say which stream is meant.
func (f *streamFlags) register(flags *pflag.FlagSet) {
	f.registerKafka(flags)
	flags.StringVar(&f.source, "source", "", "the `URL` of the database, mysql://USER:PASSWORD@HOST:PORT, or file://DIR")
	flags.StringVar(&f.dump, "dump", "", "write a file dump in `DIR`")
	flags.StringArrayVar(&f.tables, "tables", nil, "capture these `PATTERNS`: database.table globs or /regex/, separated by commas")
}

// registerKafka adds only the flags that say which Kafka sink is meant.
func (f *streamFlags) registerKafka(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&f.files, "config", "c", nil, "a configuration `FILE` in YAML or JSON, or a directory of them; may be repeated")
	flags.Lookup("config").Annotations = map[string][]string{cobra.BashCompFilenameExt: {"yaml", "yml", "json"}}
	flags.StringSliceVar(&f.shards, "shard", nil, "only the shards with these `NAMES`, separated by commas (default all)")
	flags.StringSliceVar(&f.brokers, "kafka", nil, "send to these Kafka `BROKERS`, separated by commas")
	flags.StringVar(&f.name, "name", "", "the stream's `NAME` (default millrace)")
	flags.StringVar(&f.stateDir, "state-dir", "", "keep local state under `DIR` (default ./millrace-state)")
}

// load is loadEach for a command that applies to one stream.
func (f *streamFlags) load(cmd *cobra.Command) (connector.Config, error) {
	configs, err := f.loadEach(cmd)
	if err != nil {
		return connector.Config{}, err
	}
	return sole(cmd.Name(), configs)
}

// loadAll loads and validates the configurations from the files and the flags. The flags apply to
// each of them.
func (f *streamFlags) loadAll(cmd *cobra.Command, streams *connector.Streams) error {
	switch {
	case len(f.files) > 0:
		var ambiguous error
		streams.Shards = f.shards
		err := streams.Load(f.files, func(config *connector.Config) { ambiguous = cmp.Or(ambiguous, f.apply(config)) })
		return cmp.Or(ambiguous, err)
	case f.shards != nil:
		return usagef("--shard selects shards of a configuration file: give the file with -c FILE")
	case f.source == "":
		return usagef("name the stream with -c FILE or --source URL")
	}
	config := connector.DefaultConfig()
	if err := f.apply(&config); err != nil {
		return err
	}
	streams.Configs = []connector.Config{config}
	return config.Validate()
}

// loadSinks is load for the commands that never open the source.
func (f *streamFlags) loadSinks(cmd *cobra.Command) (connector.Config, error) {
	if err := f.spareSource(); err != nil {
		return connector.Config{}, err
	}
	return f.load(cmd)
}

// spareSource sets a placeholder source if neither --source nor a file is given.
func (f *streamFlags) spareSource() error {
	if len(f.files) == 0 && f.source == "" {
		if f.brokers == nil && f.dump == "" {
			return usagef("name the stream with -c FILE, or its sink with a flag such as --kafka BROKERS")
		}
		f.source = "file://" + os.DevNull
	}
	return nil
}

// applySource overrides the file's source, and the overrides of each chosen shard.
func (f *streamFlags) applySource(config *connector.Config) error {
	set := func(source *connector.SourceConfig) {
		override(&source.Start, f.start)
		if f.source != "" {
			source.URL, source.URLs = f.source, nil
		}
		if f.tables != nil {
			source.Tables = splitPatterns(f.tables)
		}
	}
	if len(config.Shards) == 0 {
		set(&config.Source)
	} else if f.source != "" && len(f.shards) != 1 {
		return usagef("--source could mean any of the file's shards: choose one with --shard")
	}
	for name, shard := range config.Shards {
		if isChosen(f.shards, name) {
			set(&shard.Source)
			config.Shards[name] = shard
		}
	}
	return nil
}

// isChosen reports whether the values of --shard select a shard.
func isChosen(shards []string, name string) bool {
	return len(shards) == 0 || slices.ContainsFunc(shards, func(shard string) bool { return strings.EqualFold(strings.TrimSpace(shard), name) })
}

func (f *streamFlags) apply(config *connector.Config) error {
	override(&config.Name, f.name)
	override(&config.StateDir, f.stateDir)
	override(&config.HTTP, f.http)
	if err := f.applySource(config); err != nil {
		return err
	}
	if f.brokers != nil {
		sink, err := soleSink[*kafka.Config](config, "kafka", "--kafka")
		if err != nil {
			return err
		}
		sink.Brokers = strings.Fields(strings.Join(f.brokers, " "))
	}
	if f.dump != "" {
		sink, err := soleSink[*filedump.Config](config, "file", "--dump")
		if err != nil {
			return err
		}
		sink.Dir = f.dump
	}
	if f.format != "" {
		return setFormat(config, strings.ToLower(f.format))
	}
	return nil
}

// durationFlag reads a duration as the configuration does.
type durationFlag time.Duration

func (d *durationFlag) String() string { return time.Duration(*d).String() }
func (d *durationFlag) Type() string   { return "duration" }

func (d *durationFlag) Set(text string) error {
	duration, err := connector.ParseDuration(text)
	*d = durationFlag(duration)
	return err
}

func override(setting *string, flag string) {
	if flag != "" {
		*setting = flag
	}
}

// soleSink returns the one sink of a type, which it adds if there is none.
func soleSink[C sinks.Config](config *connector.Config, sinkType, flag string) (sink C, err error) {
	found := sinksOfType[C](config)
	switch len(found) {
	case 0:
		sink = sinks.NewConfig(sinkType).(C)
		config.Sinks = append(config.Sinks, sink)
		return sink, nil
	case 1:
		return found[0], nil
	}
	return sink, usagef("%s could mean any of the file's %d %s sinks: change the file instead", flag, len(found), sinkType)
}

func sinksOfType[C sinks.Config](config *connector.Config) (found []C) {
	for _, sink := range config.Sinks {
		if typed, ok := sink.(C); ok {
			found = append(found, typed)
		}
	}
	return found
}

// setFormat sets the format of every sink; all built-in ones embed sinks.Encoding.
func setFormat(config *connector.Config, format string) error {
	if len(config.Sinks) == 0 {
		config.Sinks = []sinks.Config{sinks.NewConfig("stdout")}
	}
	for _, sink := range config.Sinks {
		if sink == nil {
			continue
		}
		field := reflect.ValueOf(sink).Elem().FieldByName("Format")
		if field.Kind() != reflect.String {
			return usagef("--format applies to every sink, and sink %s has no format to choose: set format in the file instead", sink.Common().Name)
		}
		field.SetString(format)
	}
	return nil
}

// splitPatterns splits each flag at its commas, except those in a /regular expression/.
func splitPatterns(flags []string) (patterns []string) {
	for _, flag := range flags {
		open := false
		for piece := range strings.SplitSeq(flag, ",") {
			if open {
				patterns[len(patterns)-1] += "," + piece
			} else {
				patterns = append(patterns, strings.TrimSpace(piece))
			}
			last := strings.TrimSpace(patterns[len(patterns)-1])
			open = strings.HasPrefix(last, "/") && !strings.HasSuffix(last[1:], "/")
		}
	}
	return slices.DeleteFunc(patterns, func(pattern string) bool { return pattern == "" })
}
