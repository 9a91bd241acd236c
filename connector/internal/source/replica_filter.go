package source

import (
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// replicaFilter holds the rules by which a channel chooses what it applies. Each is a
// comma-separated list, as the server prints it.
type replicaFilter struct {
	doDB, ignoreDB, doTable, ignoreTable, wildDo, wildIgnore string
}

// replicaFilterNames are MariaDB's variables. The columns of the replica status differ only in case.
var replicaFilterNames = []string{
	"replicate_do_db", "replicate_ignore_db", "replicate_do_table", "replicate_ignore_table",
	"replicate_wild_do_table", "replicate_wild_ignore_table",
}

func readReplicaFilter(values map[string]string) replicaFilter {
	lower := map[string]string{}
	for name, value := range values {
		lower[strings.ToLower(name)] = value
	}
	rule := func(i int) string { return lower[replicaFilterNames[i]] }
	return replicaFilter{rule(0), rule(1), rule(2), rule(3), rule(4), rule(5)}
}

// passes reports whether the channel may apply a table's rows. Servers differ in whether case
// matters, so it ignores case only in the rules that include rows.
func (f replicaFilter) passes(table change.TableName) bool {
	return f.judge(table, strings.ToLower, asItIs)
}

// surelyPasses is like passes, but ignores case only in the rules that exclude rows.
func (f replicaFilter) surelyPasses(table change.TableName) bool {
	return f.judge(table, asItIs, strings.ToLower)
}

func asItIs(text string) string { return text }

// judge applies the rules. It normalizes names with do for the rules that include rows, and with
// ignore for those that exclude them.
func (f replicaFilter) judge(table change.TableName, do, ignore func(string) string) bool {
	name := table.Database + "." + table.Name
	listed := func(list, item string) bool { return strings.Contains(","+list+",", ","+item+",") }
	switch {
	case f.doDB != "" && !listed(do(f.doDB), do(table.Database)), f.doDB == "" && listed(ignore(f.ignoreDB), ignore(table.Database)):
		return false
	case listed(do(f.doTable), do(name)):
		return true
	case listed(ignore(f.ignoreTable), ignore(name)):
		return false
	case anyLike(do(f.wildDo), do(name)):
		return true
	}
	return f.doTable == "" && f.wildDo == "" && !anyLike(ignore(f.wildIgnore), ignore(name))
}

// anyLike reports whether a text matches one of a list of LIKE patterns.
func anyLike(patterns, text string) bool {
	return slices.ContainsFunc(strings.Split(patterns, ","), func(pattern string) bool {
		expression := likeTokens.ReplaceAllStringFunc(pattern, func(token string) string {
			switch token {
			case "%":
				return ".*"
			case "_":
				return "."
			case `\`:
				return `\\`
			}
			return regexp.QuoteMeta(strings.TrimPrefix(token, `\`))
		})
		matched, _ := regexp.MatchString("(?s)^"+expression+"$", text) // only invalid UTF-8 fails, which no name has
		return matched
	})
}

var likeTokens = regexp.MustCompile(`(?s)\\?.`)
