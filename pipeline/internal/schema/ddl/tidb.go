package ddl

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/mysql"
	_ "github.com/pingcap/tidb/pkg/parser/test_driver" // the parser needs a package for its values, and this is the small one
	"github.com/pingcap/tidb/pkg/parser/types"

	"github.com/millrace-cdc/millrace/pipeline/internal/schema/lex"
)

var parsers = sync.Pool{New: func() any { return parser.New() }}

// parseColumns completes columns from what the pre-pass left of each.
func parseColumns(columns []*Column, d lex.Dialect) error {
	for _, column := range columns {
		definition, err := parseColumn(column.reduced, d)
		if err != nil {
			return fmt.Errorf("column %.64q: cannot read %.200q", column.Name, column.reduced)
		}
		column.setType(definition.Tp)
		for _, option := range definition.Options {
			switch option.Tp {
			case ast.ColumnOptionNull:
				column.Null, column.NotNull = true, false
			case ast.ColumnOptionNotNull:
				column.NotNull, column.SaysNotNull = true, true
			case ast.ColumnOptionAutoIncrement:
				column.AutoIncrement, column.NotNull = true, true
			case ast.ColumnOptionPrimaryKey:
				column.Primary = true
			case ast.ColumnOptionUniqKey:
				column.Unique = true
			default:
				return fmt.Errorf("column %.64q: unknown attribute in %.200q", column.Name, column.reduced)
			}
		}
	}
	return nil
}

func parseColumn(text string, d lex.Dialect) (definition *ast.ColumnDef, err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("the parser failed: %v", panicked)
		}
	}()
	p := parsers.Get().(*parser.Parser)
	p.SetStrictDoubleTypeCheck(false)
	p.SetSQLMode(0)
	if d.Has(lex.RealAsFloat) {
		p.SetSQLMode(mysql.ModeRealAsFloat)
	}
	statement, err := p.ParseOneStmt("CREATE TABLE t (c "+text+")", "", "")
	parsers.Put(p) // not after a panic
	if err != nil {
		return nil, err
	}
	columns := statement.(*ast.CreateTableStmt).Cols
	if len(columns) != 1 || columns[0].Tp == nil {
		return nil, errors.New("not a column")
	}
	return columns[0], nil
}

func (c *Column) setType(t *types.FieldType) {
	c.Length, c.Scale = t.GetFlen(), t.GetDecimal()
	c.Unsigned, c.Zerofill = mysql.HasUnsignedFlag(t.GetFlag()), mysql.HasZerofillFlag(t.GetFlag())
	if c.standsIn {
		return
	}
	c.Type = strings.ToLower(types.TypeStr(t.GetType()))
	if t.GetCharset() == "binary" {
		c.Charset = cmp.Or(c.Charset, "binary")
	}
}
