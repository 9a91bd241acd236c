package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// usageError is an error in the command line that cobra cannot see.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

var databaseURL = regexp.MustCompile(`(?i)^\s*(jdbc:)?(mysql|mariadb)://`)

// refuseSlips catches common mistakes before parsing. The parser would misread -config as -c onfig,
// and would echo a stray URL with its password.
func refuseSlips(root *cobra.Command, args []string) error {
	cmd, _, _ := root.Find(args) // the root, if the command is unknown
	for i, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		switch afterSource := i > 0 && args[i-1] == "--source"; {
		case arg == cobra.ShellCompRequestCmd || arg == cobra.ShellCompNoDescRequestCmd:
			return nil
		case len(name) > 2 && name[0] == '-' && cmd.Flag(name[1:]) != nil:
			return usagef("long flags take two dashes: write -%s", name)
		case cmd == root && slices.Contains([]string{"-c", "--config", "--source"}, name):
			return usagef("name a command, as in: millrace run %s ...", name)
		case databaseURL.MatchString(arg) && !afterSource:
			return usagef("a database's URL goes after --source, as in: millrace run --source URL")
		}
	}
	return nil
}

// refuseEmptyFlags keeps an unset shell variable from silently meaning "all tables", "every sink"
// or "no cluster".
func refuseEmptyFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
			if flag.Value.Type() == "stringSlice" { // already split at its commas
				values = []string{strings.Join(values, ",")}
			}
		}
		if slices.ContainsFunc(values, func(value string) bool { return strings.Trim(value, ", \t") == "" }) {
			err = usagef("--%s is empty", flag.Name)
		}
	})
	return err
}

// noArgs is like cobra.NoArgs, but gives advice instead of echoing the argument, which might be a secret.
func noArgs(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case cmd.Flag("config") != nil && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(args[0]))):
		return usagef("put -c before each configuration file")
	case cmd.HasSubCommands():
		return needsSubcommand(cmd, args)
	}
	return usagef("%s takes only flags; put patterns with * in quotes, so that the shell leaves them alone", cmd.Name())
}

func needsSubcommand(cmd *cobra.Command, args []string) error {
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	if len(args) > 0 {
		return usagef("unknown subcommand: %s has %s", cmd.Name(), strings.Join(names, ", "))
	}
	return usagef("%s needs a subcommand: %s", cmd.Name(), strings.Join(names, ", "))
}

// explainFlagError keeps pflag from echoing all of -sorce=URL.
func explainFlagError(_ *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() != "" {
		return usagef("unknown flag -%s", unknown.GetSpecifiedName())
	}
	return err
}

// addStrictBuiltins adds cobra's own commands, which would answer a wrong argument
// with help and exit code 0.
func addStrictBuiltins(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "completion":
			cmd.Args, cmd.RunE = noArgs, needsSubcommand
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		}
	}
}
