package change

import (
	"slices"
	"strings"
	"testing"
)

func TestPatternsAreBoundedAsWrittenOut(t *testing.T) {
	_, err := ParsePatterns("/" + strings.Repeat("a{1000}", 1100) + "/")
	if err == nil || !strings.Contains(err.Error(), "too large") {
		t.Errorf("got %v, want a refusal", err)
	}
	patterns, err := ParsePatterns(slices.Repeat([]string{`/shop_\d{2}\.\w{1,64}/`}, 1000)...)
	if err != nil || !patterns.Match("SHOP_07.orders") || patterns.Match("shop_7.orders") {
		t.Errorf("a thousand everyday expressions do not work: %v", err)
	}
}
