package migrate

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

func (t *translation) debeziumTables() {
	databases, databasesKey := t.expressions("database.include.list", "database.whitelist")
	tables, key := t.expressions("table.include.list", "table.whitelist")
	switch {
	case len(tables) == 0:
		for _, database := range databases {
			tables, key = append(tables, inDatabase(database)), databasesKey
		}
	case len(databases) > 0: // a table must be on both lists
		tables = t.within(databases, tables, databasesKey, key)
	}
	setList(t.source, "tables", patterns(tables), key)

	excluded, key := t.expressions("table.exclude.list", "table.blacklist")
	databases, databasesKey = t.expressions("database.exclude.list", "database.blacklist")
	for _, database := range databases {
		excluded = append(excluded, inDatabase(database))
	}
	setList(t.source, "exclude_tables", append(patterns(excluded), systemTables(patterns(tables))...), cmp.Or(key, databasesKey))
}

// These split an expression into one for its database and one for its table.
var (
	withEscapedDot = regexp.MustCompile(`^((?:[^\\()\[]|\\[^.]|\[[^.\]]*\]|\([^().]*\))+?)(?:\\\.|\[\.\])([^*+?{].*)$`)
	withBareDot    = regexp.MustCompile(`^([\w-]+|\.\*)\.([\w(\[].*|\.[*+])$`)
	// asPrefix has no dot of its own, so shop.* also matches the tables of shop2.
	asPrefix = regexp.MustCompile(`^([\w-]*)\.[*+]$`)
)

func splitTableExpression(expression string) (database, table string, ok bool) {
	expression = part(expression)
	if asPrefix.MatchString(expression) {
		return expression[:len(expression)-1] + "*", ".*", true
	}
	for _, form := range []*regexp.Regexp{withEscapedDot, withBareDot} {
		if match := form.FindStringSubmatch(expression); match != nil {
			return match[1], match[2], true
		}
	}
	return "", "", false
}

// within restricts the table expressions to the databases that the database expressions match. If
// it cannot split a table expression, it leaves the restriction to source.databases.
func (t *translation) within(databases, tables []string, databasesKey, key string) (narrowed []string) {
	anyDatabase := part(strings.Join(databases, "|"))
	listed := t.compile(key, anyDatabase)
	names := splitOutsideBrackets(strings.Join(databases, "|"), "|")
	for i := range names {
		names[i] = part(names[i])
	}
	allPlain := !slices.ContainsFunc(names, func(name string) bool { return !plainName.MatchString(name) })
	size := 0
	keep := func(database, table string) {
		narrowed, size = append(narrowed, database+`\.`+table), size+len(database)+len(table)
	}
	for _, expression := range tables {
		database, table, ok := splitTableExpression(expression)
		switch {
		case listed == nil:
		case size > maxSettingsSize:
			t.refuse(key, "it grows too long when combined with database.include.list: remove that setting")
		case ok && plainName.MatchString(database):
			if listed.MatchString(database) {
				keep(database, table)
			}
		case ok && slices.Contains(names, database):
			keep(database, table)
		case ok && database == ".*":
			keep(anyDatabase, table)
		case ok && allPlain:
			matcher := t.compile(key, database)
			for _, name := range names {
				if matcher != nil && matcher.MatchString(name) {
					keep(name, table)
				}
			}
		default:
			narrowed = append(narrowed, expression)
			t.source.set("databases", []string{"/" + anyDatabase + "/"}, databasesKey)
		}
	}
	if len(narrowed) == 0 {
		t.refuse(key, "none of its tables is in database.include.list")
	}
	return narrowed
}
