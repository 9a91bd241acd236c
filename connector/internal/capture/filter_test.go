package capture

import (
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func TestTheServersOwnColumnsExcuseNoRule(t *testing.T) {
	eachColumn := func(visit func(change.TableName, string)) error {
		visit(change.TableName{Database: "mysql", Name: "servers"}, "Password")
		visit(change.TableName{Database: "shop", Name: "users"}, "passwd")
		return nil
	}
	for _, c := range []struct {
		tables  []string
		rule    string
		refused bool
	}{
		{nil, "*.password", true},
		{nil, "*.passwd", false},
		{[]string{"mysql.servers"}, "*.password", false},
	} {
		f, err := NewFilter(Rules{Tables: c.tables, ExcludeColumns: []string{c.rule}})
		if err != nil {
			t.Fatal(err)
		}
		if err := f.checkAgainst(eachColumn); (err != nil) != c.refused {
			t.Errorf("%s with tables %q: %v", c.rule, c.tables, err)
		}
	}
}
