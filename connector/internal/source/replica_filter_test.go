package source

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func TestReplicaFilter(t *testing.T) {
	for filter, want := range map[replicaFilter]bool{
		{}:                                             true,
		{doDB: "crm"}:                                  false,
		{doDB: "crm,MY_SHOP"}:                          true,
		{doDB: "my_shop", ignoreDB: "my_shop"}:         true,
		{ignoreDB: "crm,my_shop"}:                      false,
		{ignoreDB: "shop"}:                             true,
		{doTable: "my_shop.items"}:                     false,
		{ignoreTable: "my_shop.orders"}:                false,
		{wildDo: "crm.%"}:                              false,
		{wildDo: `crm.%,my\_shop.order_`}:              true,
		{wildIgnore: "my%.%"}:                          false,
		{wildIgnore: `my\_sho\_.%`}:                    true,
		{doTable: "my_shop.orders", wildIgnore: "%.%"}: true,
	} {
		if got := filter.passes(change.TableName{Database: "my_shop", Name: "orders"}); got != want {
			t.Errorf("%+v passes my_shop.orders: %t", filter, got)
		}
	}
}

func FuzzAnyLike(f *testing.F) {
	f.Add(`a_b%.(c\`)
	escape := strings.NewReplacer(`\`, `\\`, "%", `\%`, "_", `\_`, ",", "_")
	f.Fuzz(func(t *testing.T, text string) {
		anyLike(text, text)
		if utf8.ValidString(text) && (!anyLike(escape.Replace(text), text) || anyLike(escape.Replace(text), text+"x")) {
			t.Errorf("the pattern for %q does not match just that", text)
		}
	})
}
