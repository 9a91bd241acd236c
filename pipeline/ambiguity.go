package pipeline

import (
	"fmt"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema"
)

// bindTracked binds a table map to the tracked definition, unless that is ambiguous.
func (t *tables) bindTracked(m *binlog.TableMap, definition *schema.Table) (*binding, error) {
	if err := t.ambiguity(m.Name, definition, m); err != nil {
		return nil, err
	}
	bound, err := t.layOut(m, definition)
	if err != nil {
		return nil, fmt.Errorf("the definition of %s disagrees with the binlog: %w", m.Name, err)
	}
	if len(t.tracker.Rivals(m.Name)) > 0 {
		t.tracker.Set(m.Name, bound.definition)
	}
	return bound, nil
}

// ambiguity fails if a table's definition is right only if no temporary table has shadowed a
// permanent one. A table map, which may be nil, rules out the definitions that do not fit it.
func (t *tables) ambiguity(name change.TableName, definition *schema.Table, m *binlog.TableMap) error {
	const advice = "(if no temporary table ever has a permanent table's name, set source.assume_no_shadowing)"
	possible := func(rival *schema.Table) bool { return m == nil || t.fits(m, rival) }
	source, presumed := definition.PresumedLike()
	switch {
	case t.noShadowing:
	case slices.ContainsFunc(t.tracker.Rivals(name), possible):
		return fmt.Errorf("the definition of %s is uncertain, "+
			"because the binlog does not say whether DDL applied to it or to a temporary table of the same name %s", name, advice)
	case presumed && (m == nil || !hasFullMetadata(m)):
		return fmt.Errorf("%s was created LIKE %s, which may have been a temporary table %s", name, source, advice)
	}
	return nil
}

// hasFullMetadata reports whether a table map has column names, which a definition must then match.
func hasFullMetadata(m *binlog.TableMap) bool {
	_, _, full := m.Definition()
	return full
}

func (t *tables) fits(m *binlog.TableMap, definition *schema.Table) bool {
	fitted, fits := definition.Fit(t.definedWidth(m, definition))
	if !fits {
		return false
	}
	_, err := binlog.NewLayout(m, fitted.Columns, nil)
	return err == nil
}
