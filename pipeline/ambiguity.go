package pipeline

import (
	"errors"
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
	bound, err := t.layOut(m, definition.Certain())
	if err != nil {
		return nil, fmt.Errorf("the definition of %s disagrees with the binlog: %w", m.Name, err)
	}
	if len(t.tracker.Rivals(m.Name)) > 0 {
		t.tracker.Set(m.Name, bound.definition)
	}
	return bound, nil
}

var errAmbiguous = errors.New("the binlog does not show whether DDL referred to a permanent table or to a temporary table of the same name")

// ambiguity fails if a table's definition is right only if no temporary table has shadowed a
// permanent one. A table map, which may be nil, rules out the definitions that do not fit it.
func (t *tables) ambiguity(name change.TableName, definition *schema.Table, m *binlog.TableMap) error {
	possible := func(rival *schema.Table) bool { return m == nil || t.fits(m, rival) }
	if !t.noShadowing && (definition.Presumed() || slices.ContainsFunc(t.tracker.Rivals(name), possible)) {
		return fmt.Errorf("the definition of %s is uncertain, because %w", name, errAmbiguous)
	}
	return nil
}

func (t *tables) fits(m *binlog.TableMap, definition *schema.Table) bool {
	fitted, fits := definition.Fit(t.definedWidth(m, definition))
	if !fits {
		return false
	}
	_, err := binlog.NewLayout(m, fitted.Columns, nil)
	return err == nil
}
