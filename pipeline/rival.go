package pipeline

import (
	"fmt"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema"
)

// bindTracked binds a table map to the tracked definition, unless an alternative definition
// (a rival) also fits the map.
func (t *tables) bindTracked(m *binlog.TableMap, definition *schema.Table) (*binding, error) {
	rivals := t.tracker.Rivals(m.Name)
	if slices.ContainsFunc(rivals, func(rival *schema.Table) bool { return t.fits(m, rival) }) {
		return nil, rivalError(m.Name)
	}
	definition, err := t.confirm(m, definition)
	if err != nil {
		return nil, err
	}
	bound, err := t.layOut(m, definition)
	if err != nil {
		return nil, fmt.Errorf("the definition of %s disagrees with the binlog: %w", m.Name, err)
	}
	if len(rivals) > 0 {
		t.tracker.Set(m.Name, bound.definition)
	}
	return bound, nil
}

func (t *tables) fits(m *binlog.TableMap, definition *schema.Table) bool {
	fitted, fits := definition.Fit(t.definedWidth(m, definition))
	if !fits {
		return false
	}
	_, err := binlog.NewLayout(m, fitted.Columns, nil)
	return err == nil
}

func rivalError(name change.TableName) error {
	return fmt.Errorf("the definition of %s is uncertain, "+
		"because the binlog does not say whether DDL applied to it or to a temporary table of the same name", name)
}
