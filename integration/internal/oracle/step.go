package oracle

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// A step is some SQL and the tables on either side of it.
type step struct {
	sql           string
	before, after state
	partial       bool // the session logged partial row images
}

// explainedBy returns nil if the messages turn the tables before into those after.
func (s step) explainedBy(messages []message) error {
	ddl, err := hasDDL(messages)
	if err != nil {
		return err
	}
	// DDL may rewrite rows without logging them, so then only the rows that it
	// does log are checked: those of CREATE ... SELECT, which fill a new table.
	replica := map[tableName][]row{}
	if !ddl {
		if !maps.EqualFunc(s.before, s.after, sameShape) {
			return errors.New("the tables changed, and no DDL message says so")
		}
		for name, table := range s.before {
			replica[name] = slices.Clone(table.rows)
		}
	}
	for _, m := range messages {
		if m.Op == "ddl" {
			continue
		}
		name := tableName{m.Source.DB, m.Source.Table}
		if s.after[name] == nil {
			return fmt.Errorf("a row of %s, which is no table", name)
		}
		if replica[name], err = s.apply(m, s.after[name], replica[name]); err != nil {
			return fmt.Errorf("%q message of %s: %w", m.Op, name, err)
		}
	}
	for name, rows := range replica {
		selected := slices.Clone(s.after[name].rows)
		for _, streamed := range rows {
			if _, selected, err = take(selected, streamed); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		if len(selected) > 0 {
			return fmt.Errorf("%s: the stream lacks %d rows, such as %.40v", name, len(selected), selected[0])
		}
	}
	return nil
}

func hasDDL(messages []message) (bool, error) {
	seen := map[string]bool{}
	for _, m := range messages {
		if m.Op != "ddl" {
			continue
		}
		statement := fmt.Sprintf("%s:%d %s", m.Source.File, m.Source.Pos, m.SQL)
		if seen[statement] {
			return true, fmt.Errorf("two DDL messages for %.200s", statement)
		}
		seen[statement] = true
	}
	return len(seen) > 0, nil
}

func sameShape(a, b *table) bool {
	return slices.Equal(a.columns, b.columns) && maps.Equal(a.kinds, b.kinds)
}

// apply does to rows what a consumer would do with the message.
func (s step) apply(m message, table *table, rows []row) ([]row, error) {
	var keyed []row
	current := row{}
	if m.Before != nil {
		before, err := table.image(m.Before, s.partial)
		if err != nil {
			return nil, err
		}
		var old row
		if old, rows, err = take(rows, before); err != nil {
			return nil, fmt.Errorf("before image: %w", err)
		}
		maps.Copy(current, old)
		keyed = append(keyed, old)
	}
	if m.After != nil {
		after, err := table.image(m.After, s.partial)
		if err != nil {
			return nil, err
		}
		maps.Copy(current, after)
		rows, keyed = append(rows, current), append(keyed, current)
	}
	// Both images of an update must fit its key, as a change of key is a
	// delete and a create. That is not promised of partial images.
	if s.partial {
		return rows, nil
	}
	return rows, table.checkKey(m.record, keyed...)
}

// take removes a selected row that agrees with a streamed one. If there is
// none, the error shows where the nearest differs.
func take(selected []row, streamed row) (taken row, rest []row, err error) {
	var nearest row
	var differing []string
	for i, candidate := range selected {
		columns := differences(candidate, streamed)
		if len(columns) == 0 {
			return candidate, slices.Delete(selected, i, i+1), nil
		}
		if nearest == nil || len(columns) < len(differing) {
			nearest, differing = candidate, columns
		}
	}
	if nearest == nil {
		return nil, nil, fmt.Errorf("SELECT has no row left for %.40v", streamed)
	}
	column := slices.Min(differing)
	got, want := fromDifference(streamed[column], nearest[column])
	return nil, nil, fmt.Errorf("column %s is %.120s, SELECT gives %.120s", column, got, want)
}

// differences returns the columns that both rows have, with different values.
func differences(a, b row) []string {
	var columns []string
	for column, value := range a {
		if other, ok := b[column]; ok && other != value {
			columns = append(columns, column)
		}
	}
	return columns
}

// fromDifference removes a long common prefix from two texts.
func fromDifference(a, b string) (string, string) {
	const context = 40
	x, y, same := []rune(a), []rune(b), 0
	for same < min(len(x), len(y)) && x[same] == y[same] {
		same++
	}
	if same <= context {
		return a, b
	}
	return "..." + string(x[same-context:]), "..." + string(y[same-context:])
}
