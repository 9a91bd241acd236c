package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-cdc/millrace/connector"
)

// loadEach returns every stream that the flags name: those of each file and directory,
// and one for each shard.
func (f *streamFlags) loadEach(cmd *cobra.Command) ([]connector.Config, error) {
	var streams connector.Streams
	err := f.loadAll(cmd, &streams)
	return streams.Configs, err
}

// loadEachSinks is loadEach for the commands that never open the source.
func (f *streamFlags) loadEachSinks(cmd *cobra.Command) ([]connector.Config, error) {
	if err := f.spareSource(); err != nil {
		return nil, err
	}
	return f.loadEach(cmd)
}

// namesMany reports whether the flags can name several streams: shards, a directory or several
// files. The output then always has the same form, however many streams there currently are.
func (f *streamFlags) namesMany(configs []connector.Config) bool {
	return len(configs) > 1 || configs[0].Shard.Name != "" || slices.ContainsFunc(f.files, func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && info.IsDir()
	})
}

// commonName returns the name of the streams' file, or "" if they have several.
func commonName(configs []connector.Config) string {
	nameOf := func(config connector.Config) string { return cmp.Or(config.Shard.Of, config.Name) }
	if slices.ContainsFunc(configs, func(config connector.Config) bool { return nameOf(config) != nameOf(configs[0]) }) {
		return ""
	}
	return nameOf(configs[0])
}

// sole returns the only stream, or a usage error that says that what applies to one stream.
func sole(what string, configs []connector.Config) (connector.Config, error) {
	switch {
	case len(configs) == 1:
		return configs[0], nil
	case commonName(configs) != "":
		return connector.Config{}, usagef("%s applies to one stream: choose a shard, for example with --shard %s", what, configs[0].Shard.Name)
	}
	return connector.Config{}, usagef("%s applies to one stream: give one configuration file", what)
}

// askEach calls ask for several streams concurrently. The answers are in the streams' order. With
// several streams, each error names its stream.
func askEach[T any](configs []connector.Config, ask func(connector.Config) (T, error)) (answers []T, errs []error) {
	const atOnce = 8
	answers, errs = make([]T, len(configs)), make([]error, len(configs))
	var asking errgroup.Group
	asking.SetLimit(atOnce)
	for i, config := range configs {
		asking.Go(func() error {
			answers[i], errs[i] = ask(config)
			if errs[i] != nil && len(configs) > 1 {
				errs[i] = fmt.Errorf("stream %s: %w", config.Name, errs[i])
			}
			return nil
		})
	}
	_ = asking.Wait() // the errors are in errs
	return answers, errs
}

// section is a command's output for one stream.
type section struct {
	text     string
	document any
}

// printSections prints each stream's section, even if there are errors. It skips nil sections.
func (f *streamFlags) printSections(w io.Writer, configs []connector.Config, asJSON bool, ask func(connector.Config) (*section, error)) error {
	sections, errs := askEach(configs, ask)
	many, documents := f.namesMany(configs), []any{}
	var texts []string
	for i, s := range sections {
		switch {
		case s == nil:
			continue
		case many:
			s.text = titled(configs[i], s.text)
		}
		texts, documents = append(texts, s.text), append(documents, s.document)
	}
	var err error
	switch {
	case !asJSON:
		_, err = io.WriteString(w, strings.Join(texts, "\n"))
	case many:
		err = printJSON(w, map[string]any{"streams": documents})
	case len(documents) > 0:
		err = printJSON(w, documents[0])
	}
	return errors.Join(append(errs, err)...)
}

// titled indents a text under its stream's name.
func titled(config connector.Config, text string) string {
	var b strings.Builder
	b.WriteString("stream " + config.Name + "\n")
	for line := range strings.Lines(text) {
		if line != "\n" {
			b.WriteString("  ")
		}
		b.WriteString(line)
	}
	return b.String()
}

// planEach returns the streams' plans as one. It fails unless every stream has one.
func planEach[P plan](configs []connector.Config, makePlan func(connector.Config) (P, error)) (plan, error) {
	made, errs := askEach(configs, makePlan)
	switch err := errors.Join(errs...); {
	case err != nil:
		return nil, err
	case len(made) == 1:
		return made[0], nil
	}
	all := plans{configs: configs}
	for _, p := range made {
		all.plans = append(all.plans, p)
	}
	return all, nil
}

type plans struct {
	configs []connector.Config
	plans   []plan
}

func (p plans) String() string {
	var texts []string
	for i, its := range p.plans {
		texts = append(texts, titled(p.configs[i], strings.TrimSpace(its.String())))
	}
	return strings.Join(texts, "\n\n")
}

// Apply continues after a failure, and its error says which streams were changed.
func (p plans) Apply(ctx context.Context) error {
	var errs []error
	var done []string
	for i, its := range p.plans {
		if err := its.Apply(ctx); err != nil {
			errs = append(errs, fmt.Errorf("stream %s: %w", p.configs[i].Name, err))
		} else {
			done = append(done, p.configs[i].Name)
		}
	}
	if errs != nil && done != nil {
		errs = append(errs, errors.New("the plan was applied to "+strings.Join(done, ", ")))
	}
	return errors.Join(errs...)
}
