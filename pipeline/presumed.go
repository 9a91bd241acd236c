package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema"
)

// confirm checks a definition that is only presumed (see [schema.Table.PresumedLike]), before its first
// use.
//
// It uses the server's definition if that is provably the one at the stream's position. Otherwise it
// looks at the rest of the binlog, because a session that logs its temporary tables also logs dropping
// them. If there is no such sign, the presumption stands. Stopping instead would leave no way past a
// procedure that builds a table and then renames or drops it.
func (t *tables) confirm(m *binlog.TableMap, definition *schema.Table) (*schema.Table, error) {
	source, presumed := definition.PresumedLike()
	if !presumed {
		return definition, nil
	}
	if _, _, full := m.Definition(); full { // full row metadata: the definition must then match it
		return definition, nil
	}
	name := m.Name
	doubt := presumedError(name, source)
	confirmed, err := t.reread(name, doubt)
	if err == nil || isSourceError(err) || errors.Is(err, context.Canceled) {
		return confirmed, err
	}
	if refuted, err := t.rereader.dropsTemporary(source); err != nil || refuted {
		return nil, cmp.Or(err, doubt)
	}
	t.log.Warn("presuming that a table was created LIKE a permanent table, not a temporary table of the same name; "+
		"binlog_row_metadata=FULL removes this doubt", "table", name, "like", source, "cause", err)
	accepted := definition.Accepted()
	t.tracker.Set(name, accepted)
	return accepted, nil
}

// forgetRefuted marks a table unknown when it is created, while the drop of the temporary table is
// still ahead in the binlog.
func (t *tables) forgetRefuted(effect schema.Effect) error {
	if effect.Kind != change.CreateTable || len(effect.Changes) == 0 || effect.Changes[0].New == nil {
		return nil
	}
	c := &effect.Changes[0]
	source, presumed := c.New.PresumedLike()
	if !presumed {
		return nil
	}
	refuted, err := t.rereader.dropsTemporary(source)
	if refuted {
		c.New, c.Err = nil, presumedError(c.NewName, source)
		t.tracker.Forget(c.NewName, c.Err.Error())
	}
	return err
}

// forgetPresumed handles a DROP TEMPORARY TABLE that was not yet in the binlog when forgetRefuted
// looked. Once the stream has passed the statement, confirm can no longer find it.
func (t *tables) forgetPresumed(s *schema.Statement) {
	if changes := t.tracker.ForgetPresumed(*s); changes != nil {
		clear(t.mapped)
		t.rereadChanged(changes)
	}
}

func (r *rereader) dropsTemporary(name change.TableName) (bool, error) {
	if r.live == nil {
		return false, nil
	}
	if err := r.scan(); err != nil {
		return false, liveError(r.ctx, "look for a temporary table "+name.String(), err)
	}
	return r.upcoming.DropsTemporary(name), nil
}

func presumedError(name, source change.TableName) error {
	return fmt.Errorf("%s was created LIKE %s, which may have been a temporary table", name, source)
}
