// Command browser drives one tab of headless Chromium for the status page's test.
// It is a module of its own, which keeps chromedp out of Millrace's go.mod.
//
//	browser PATH-OF-CHROMIUM
//
// It answers each JSON request on standard input with one JSON reply, and closes
// the browser when the input ends.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

type request struct {
	Action   string
	Selector string // of the element to click or to type into
	Value    string
}

type reply struct{ Text, Error string }

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: browser PATH-OF-CHROMIUM")
		os.Exit(2)
	}
	if err := serve(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serve(chromium string) error {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.WSURLReadTimeout(3*time.Minute), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, quit := chromedp.NewExecAllocator(context.Background(), options...)
	defer quit()
	ctx, closeTab := chromedp.NewContext(ctx)
	defer closeTab()

	var tab tab
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			tab.mu.Lock()
			tab.console = append(tab.console, message.String())
			tab.mu.Unlock()
		}
	}()

	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var r request
		if err := requests.Decode(&r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		text, err := tab.do(ctx, r)
		answer := reply{Text: text}
		if err != nil {
			answer.Error = err.Error()
		}
		if err := replies.Encode(answer); err != nil {
			return err
		}
	}
}

type tab struct {
	mu      sync.Mutex
	console []string // includes violations of the content security policy
}

func (t *tab) do(ctx context.Context, r request) (string, error) {
	switch r.Action {
	case "navigate":
		return "", chromedp.Do(ctx, chromedp.Navigate(r.Value))
	case "click":
		return "", chromedp.Do(ctx, chromedp.Click(chromedp.CSS(r.Selector)))
	case "type":
		return "", chromedp.Do(ctx, chromedp.SendKeys(chromedp.CSS(r.Selector), r.Value))
	case "evaluate":
		return chromedp.Run(ctx, chromedp.Evaluate[string]("String("+r.Value+")"))
	case "width":
		width, err := strconv.ParseInt(r.Value, 10, 64)
		if err != nil {
			return "", err
		}
		return "", chromedp.Do(ctx, chromedp.EmulateViewport(width, 800))
	case "color-scheme":
		features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: r.Value}}
		_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
		return "", err
	case "console":
		t.mu.Lock()
		defer t.mu.Unlock()
		return strings.Join(t.console, "\n"), nil
	}
	return "", fmt.Errorf("unknown action %q", r.Action)
}
