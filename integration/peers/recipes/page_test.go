//go:build peers

package recipes_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// A page has the fenced code blocks that a test has yet to take, in order under their headings.
type page struct {
	t      *testing.T
	blocks map[string][]string
}

var fencedBlock = regexp.MustCompile("(?ms)^```\\w*\n(.*?)^```$")

// readSections returns the code blocks of a page of the manual, by heading.
func readSections(t *testing.T, file string, names *strings.Replacer) map[string][]string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", "..", "docs", file))
	must(t, err)
	blocks := map[string][]string{}
	for section := range strings.SplitSeq(string(text), "\n## ") {
		heading, body, _ := strings.Cut(section, "\n")
		for _, block := range fencedBlock.FindAllStringSubmatch(body, -1) {
			blocks[heading] = append(blocks[heading], names.Replace(block[1]))
		}
	}
	return blocks
}

// readPage reads a page of the manual. The test fails if it leaves a block untaken.
func readPage(t *testing.T, file string, names *strings.Replacer) *page {
	t.Helper()
	p := &page{t: t, blocks: readSections(t, file, names)}
	t.Cleanup(func() {
		for heading, left := range p.blocks {
			if len(left) > 0 && !t.Failed() && !t.Skipped() {
				t.Errorf("%s: a block under %q was never run:\n%s", file, heading, left[0])
			}
		}
	})
	return p
}

// take returns the next block under a heading.
func (p *page) take(heading string) string {
	p.t.Helper()
	blocks := p.blocks[heading]
	if len(blocks) == 0 {
		p.t.Fatalf("no code block is left under %q", heading)
	}
	p.blocks[heading] = blocks[1:]
	return blocks[0]
}
