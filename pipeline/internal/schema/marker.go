package schema

import (
	"fmt"
	"math/big"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/millrace-cdc/millrace/pipeline/internal/schema/lex"
)

// marker reads a statement that controls a transaction.
func marker(c *lex.Cursor) (Kind, string) {
	switch {
	case c.At("BEGIN NOT ATOMIC"):
	case c.Take("BEGIN", "START TRANSACTION"):
		return Begin, ""
	case c.Take("COMMIT"):
		return Commit, ""
	case c.Take("ROLLBACK TO", "ROLLBACK WORK TO"):
		if c.Peek(1).IsName() {
			c.Expect("SAVEPOINT")
		}
		return RollbackTo, foldSavepoint(c.Name())
	case c.Take("ROLLBACK"):
		return Rollback, ""
	case c.Take("SAVEPOINT"):
		return Savepoint, foldSavepoint(c.Name())
	case c.Take("RELEASE SAVEPOINT"):
		return ReleaseSavepoint, foldSavepoint(c.Name())
	case c.Take("XA START", "XA BEGIN"):
		return XAStart, xid(c)
	case c.Take("XA END"):
		return XAEnd, xid(c)
	case c.Take("XA COMMIT"):
		return XACommit, xid(c)
	case c.Take("XA ROLLBACK"):
		return XARollback, xid(c)
	}
	return Unknown, ""
}

// foldSavepoint follows utf8mb3_general_ci, which ignores case and accents.
func foldSavepoint(name string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == 'ß':
			return 's'
		case unicode.In(r, unicode.Latin, unicode.Greek) || r == 'ё' || r == 'Ё':
			r, _ = utf8.DecodeRuneInString(norm.NFD.String(string(r)))
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, name)
}

func xid(c *lex.Cursor) string {
	part := func() string {
		switch c.Peek(0).Kind {
		case lex.String:
			return c.Next().Raw
		case lex.Bytes:
		default:
			c.Unexpected()
		}
		return c.Next().Text
	}
	global, branch, format := part(), "", "1"
	if c.Take(",") {
		branch = part()
	}
	if c.Take(",") {
		token := c.Next()
		format = token.Text
		if token.Kind == lex.Bytes {
			format = new(big.Int).SetBytes([]byte(token.Text)).String()
		}
	}
	return fmt.Sprintf("X'%x',X'%x',%s", global, branch, format)
}
