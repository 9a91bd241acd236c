package cli

import (
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/millrace-cdc/millrace/cmd/millrace/internal/report"
	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/sinks"
)

// progressBar keeps a snapshot's progress on a terminal's last line. Log lines are
// written through it, and scroll by above.
type progressBar struct {
	out   io.Writer
	width func() int

	mu   sync.Mutex
	line string
}

const eraseLine = "\r\x1b[K"

// newProgressBar returns nil unless w is a terminal that can erase a line.
func newProgressBar(w io.Writer) *progressBar {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return nil
	}
	return &progressBar{out: w, width: func() int {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			return width
		}
		return 80
	}}
}

// showsProgress makes logs pass through a progress bar, if w can show one.
func (a *app) showsProgress(w io.Writer) io.Writer {
	a.bar = newProgressBar(w)
	if a.bar != nil {
		return a.bar
	}
	return w
}

// onSnapshot returns nil if progress should be logged instead. Messages printed to the terminal
// would corrupt the bar.
func (a *app) onSnapshot(config connector.Config) func(*connector.SnapshotProgress) {
	printsMessages := len(config.Sinks) == 0
	for _, sink := range config.Sinks {
		printsMessages = printsMessages || reflect.TypeOf(sink) == reflect.TypeOf(sinks.NewConfig("stdout"))
	}
	if a.bar == nil || printsMessages && term.IsTerminal(int(os.Stdout.Fd())) {
		return nil
	}
	return a.bar.show
}

// Write takes whole lines.
func (b *progressBar) Write(lines []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.line == "" {
		return b.out.Write(lines)
	}
	if _, err := fmt.Fprintf(b.out, "%s%s%s", eraseLine, lines, b.line); err != nil {
		return 0, err
	}
	return len(lines), nil
}

// show draws the bar, or removes it for nil.
func (b *progressBar) show(p *connector.SnapshotProgress) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.line = ""
	if p != nil {
		b.line = drawProgress(p, b.width()-1) // a line that wrapped could not be erased
	}
	fmt.Fprint(b.out, eraseLine, b.line)
}

func drawProgress(p *connector.SnapshotProgress, width int) string {
	// The total is the server's estimate, so the bar is never full.
	done := min(float64(p.Rows)/float64(max(p.Estimate, 1)), 0.99)
	figures := fmt.Sprintf("%2.0f%%  %s rows  %s/s", 100*done, abbreviate(float64(p.Rows)), abbreviate(p.RowsPerSecond))
	if left := p.TimeLeft(); left >= time.Second {
		figures += fmt.Sprintf("  %s left", left)
	}
	if p.Waits != "" {
		figures = "waiting: " + report.Printable(p.Waits)
	}
	if p.TablesLeft > 1 {
		figures += fmt.Sprintf("  %d more to copy", p.TablesLeft-1)
	}
	line := report.Printable(p.Table.String())
	if cells := min(width-columns(line)-len(figures)-len(" [] "), 30); cells >= 5 {
		full := int(done * float64(cells))
		line += " [" + strings.Repeat("#", full) + strings.Repeat("-", cells-full) + "]"
	}
	runes := []rune(line + " " + figures)
	for len(runes) > 0 && columns(string(runes)) > width {
		runes = runes[:len(runes)-1]
	}
	return string(runes)
}

// columns returns an upper bound on the width of text on a terminal.
func columns(text string) (n int) {
	const firstWide = 0x1100
	for _, r := range text {
		n++
		if r >= firstWide {
			n++
		}
	}
	return n
}

func abbreviate(n float64) string {
	switch {
	case n >= 1e9:
		return fmt.Sprintf("%.1fG", n/1e9)
	case n >= 1e6:
		return fmt.Sprintf("%.1fM", n/1e6)
	case n >= 1e3:
		return fmt.Sprintf("%.1fk", n/1e3)
	}
	return fmt.Sprintf("%.0f", n)
}
