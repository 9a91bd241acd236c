package capture

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func TestWarningsOfIdlePatterns(t *testing.T) {
	system, orders := change.TableName{Database: "mysql", Name: "user"}, change.TableName{Database: "shop", Name: "orders"}
	for name, c := range map[string]struct {
		tables, excluded []string
		visible          []change.TableName
		warnings         int
	}{
		"all is well":     {nil, nil, []change.TableName{system, orders}, 0},
		"no grants":       {nil, nil, nil, 1},
		"an empty server": {nil, nil, []change.TableName{system}, 1},
		"all is excluded": {[]string{"shop.*"}, []string{"*.orders"}, []change.TableName{orders}, 1},
		"a slip":          {[]string{"shop.ordres"}, nil, []change.TableName{orders}, 1},
	} {
		f, err := NewFilter(Rules{Tables: c.tables, ExcludeTables: c.excluded})
		if err != nil {
			t.Fatal(err)
		}
		var log strings.Builder
		f.warnOfIdleAmong(c.visible, slog.New(slog.NewTextHandler(&log, nil)))
		if strings.Count(log.String(), "level=WARN") != c.warnings {
			t.Errorf("%s: want %d warnings, got\n%s", name, c.warnings, &log)
		}
	}
}
