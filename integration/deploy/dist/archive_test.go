package main

import "testing"

func TestLinksInAnArchive(t *testing.T) {
	files := contents{"deploy/unit": {}, "docs/b.md": {}, "docs/a.md": []byte(
		"[b](b.md#x), [here](#y), [web](https://example.com), [the unit](../integration/deploy/unit), [code](../connector/x.go)")}
	files.fixLinks("docs/a.md")
	const want = "[b](b.md#x), [here](#y), [web](https://example.com), [the unit](../deploy/unit), code (`connector/x.go` in a clone)"
	if got := string(files["docs/a.md"]); got != want {
		t.Errorf("got %s", got)
	}
}
