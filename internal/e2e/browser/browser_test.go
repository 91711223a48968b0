// Package browser_test does the dashboard's main jobs in headless Chromium, on the example proxy.
package browser_test

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/e2e/program"
	"github.com/tollgate/tollgate/internal/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// patience is for a browser on a slow machine. No step is expected to need it.
const patience = 2 * time.Minute

// tab is a page of the browser, which is logged in to a proxy.
type tab struct {
	*testing.T
	ctx   context.Context
	proxy *program.Proxy
}

func TestDashboard(t *testing.T) {
	testserver.Slow(t)
	proxy := program.StartProxy(t, program.Build(t, "proxy"), "-demo-data")
	ctx := startChromium(t)
	complaints := watchConsole(ctx)

	for _, job := range []struct {
		name string
		do   func(tab)
	}{
		{"log in", logIn},
		{"read the chart", readTheChart},
		{"go down the key tree", goDownTheKeyTree},
		{"find a request", findARequest},
		{"issue, rotate and revoke a token", manageAToken},
		{"set and delete a limit", manageALimit},
		{"fit a phone", fitAPhone},
	} {
		t.Run(job.name, func(t *testing.T) {
			page := tab{t, ctx, proxy}
			page.load(chromedp.Navigate(proxy.LoginURL))
			job.do(page)
		})
	}
	assert.Empty(t, complaints(), "errors of scripts, and breaches of the content security policy")
}

func startChromium(t *testing.T) context.Context {
	t.Helper()
	// chromedp finds the browser, gives it an empty profile, and adds --no-sandbox for root alone.
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
		chromedp.WindowSize(1280, 1000), chromedp.WSURLReadTimeout(patience))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	require.NoError(t, chromedp.Do(ctx), "Chromium must be installed: see .ci/install-tools")
	return ctx
}

// watchConsole returns a function that gives the errors so far.
func watchConsole(ctx context.Context) func() []string {
	var mu sync.Mutex
	var complaints []string
	messages := chromedp.Console(ctx)
	go func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			// The status of a wrong form is logged too.
			if (m.Type == "error" || m.Type == chromedp.ConsoleException) && !strings.Contains(m.Text, "status of 422") {
				mu.Lock()
				complaints = append(complaints, m.Text)
				mu.Unlock()
			}
		}
	}()
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return complaints
	}
}

type step = chromedp.Action[chromedp.Void]

func run[T any](p tab, action chromedp.Action[T]) T {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	require.NoError(p, err)
	return result
}

// load does a step that leads to another page, and waits until that has loaded.
func (p tab) load(leave step) {
	p.Helper()
	run(p, chromedp.Evaluate[bool](`window.left = true`))
	run(p, leave)
	testserver.Await(p, "the next page has loaded", func() bool {
		ctx, cancel := context.WithTimeout(p.ctx, patience)
		defer cancel()
		// It fails while there is no page.
		loaded, _ := chromedp.Run(ctx, chromedp.Evaluate[bool](`!window.left && document.readyState === "complete"`))
		return loaded
	})
}

// point returns the middle of the element that a script gives, once it is in view.
func (p tab) point(element string) (x, y float64) {
	p.Helper()
	at := run(p, chromedp.Evaluate[[2]float64](`(element => {
		element.scrollIntoView({block: "center"});
		const box = element.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(`+element+`)`))
	return at[0], at[1]
}

func first(selector string) string { return fmt.Sprintf(`document.querySelector(%q)`, selector) }

// click presses the mouse on the first link or button with that text, in the first row that has the
// text of row if that is given, and waits for the next page.
func (p tab) click(text string, row ...string) {
	p.Helper()
	within := "document"
	if len(row) > 0 {
		within = fmt.Sprintf(`[...document.querySelectorAll("tr")].find(row => row.innerText.includes(%q))`, row[0])
	}
	p.load(chromedp.MouseClickXY(p.point(fmt.Sprintf(`[...%s.querySelectorAll("a, button")].find(e => e.textContent.trim() === %q)`, within, text))))
}

// fill takes pairs of the name of a field and its value.
func (p tab) fill(pairs ...string) {
	p.Helper()
	for i := 0; i < len(pairs); i += 2 {
		run(p, chromedp.Evaluate[string](fmt.Sprintf(`%s.value = %q`, first("[name="+pairs[i]+"]:not([type=hidden])"), pairs[i+1])))
	}
}

// text returns what is visible of the first element that selector finds, with single spaces.
func (p tab) text(selector string) string {
	p.Helper()
	return strings.Join(strings.Fields(run(p, chromedp.Evaluate[string](first(selector)+".innerText"))), " ")
}

func (p tab) is(condition string) bool {
	p.Helper()
	return run(p, chromedp.Evaluate[bool](condition))
}

func (p tab) shell(command string) string {
	p.Helper()
	output, err := exec.CommandContext(p.Context(), "sh", "-c", command+" --silent --noproxy '*'").Output()
	require.NoError(p, err)
	return string(output)
}
