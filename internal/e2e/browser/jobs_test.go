package browser_test

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/e2e/program"
	"github.com/tollgate/tollgate/internal/testserver"
)

func logIn(p tab) {
	assert.Equal(p, p.proxy.URL+"/dashboard/", run(p, chromedp.Location()), "the secret is gone from the URL")
	assert.True(p, p.is(`document.cookie === ""`), "no script can read the session")
	assert.Regexp(p, `^Spend \$[\d,]+\.\d\d .* from \$`, p.text(".tile"))
	assert.True(p, p.is(`getComputedStyle(document.querySelector(".tiles")).display === "grid"`), "the style sheet applies")
}

// awaitTooltip waits until the one tooltip that shows is that of the nth period.
func (p tab) awaitTooltip(n int) {
	p.Helper()
	testserver.Await(p, fmt.Sprint("the values of period ", n, " show"), func() bool {
		return p.is(fmt.Sprintf(`[...document.querySelectorAll(".tooltip")].every((tip, i) => tip.getBoundingClientRect().height > 0 === (i === %d))`, n))
	})
}

func readTheChart(p tab) {
	const period = `document.querySelectorAll(".period > rect")[9]`
	x, y := p.point(period)
	run(p, chromedp.MouseEvent("mouseMoved", x, y))
	p.awaitTooltip(9)
	assert.Regexp(p, `\d{4} engineering \$\d+\.\d\d .* Total \$\d+\.\d\d$`, p.text(".period:hover .tooltip"))

	run(p, chromedp.MouseEvent("mouseMoved", 1, 1))
	run(p, chromedp.Focus(chromedp.CSS(`[aria-label="Export the chart as CSV"]`)))
	run(p, chromedp.KeyEvent(kb.Tab))
	p.awaitTooltip(29)
	run(p, chromedp.KeyEvent(kb.ArrowLeft+kb.ArrowLeft))
	p.awaitTooltip(27)
	p.load(chromedp.KeyEvent(kb.Enter))
	assert.Equal(p, "Spend by hour", p.text("h2"))
}

func goDownTheKeyTree(p tab) {
	p.click("engineering")
	p.click("agents")
	p.click("review")
	assert.Equal(p, "All keys / engineering / agents / review", p.text(".trail"))
	assert.Contains(p, p.text("table"), "claude-sonnet-4-5")

	run(p, chromedp.MouseClickXY(p.point(first("summary"))))
	p.fill("zone", "Asia/Tokyo")
	p.click("Apply")
	p.click("7 days")
	p.load(chromedp.MouseClickXY(p.point(first(".tile:nth-child(3)"))))
	p.load(chromedp.Navigate(run(p, chromedp.Location()))) // the URL has the whole view
	assert.Equal(p, "Tokens by day", p.text("h2"))
	assert.Contains(p, p.text("summary"), "Asia/Tokyo")
	assert.Contains(p, p.text(".trail"), "review")
	assert.True(p, p.is(`document.querySelectorAll(".period").length === 7`))
}

func findARequest(p tab) {
	p.click("Requests")
	p.fill("key", " support/ ", "model", "gpt-4o", "outcome", "succeeded")
	p.click("Search")
	p.click("Older")
	assert.Contains(p, p.text("tbody tr"), "support/assistant gpt-4o customer-")
	p.load(chromedp.MouseClickXY(p.point(first("tbody a"))))
	assert.Regexp(p, `Input [\d,]+ \$[\d.]+ \$0\.\d+ .* Total`, p.text("table"))

	id := p.text(".title code")
	p.click("Requests")
	p.fill("id", id)
	p.click("Search")
	assert.True(p, p.is(`document.querySelectorAll("tbody tr").length === 1`))
}

// ask returns the status with which the proxy answers a request with a token.
func (p tab) ask(secret string) int {
	p.Helper()
	status, _ := program.Send(p, p.proxy.URL+"/v1/chat/completions", secret, `{"model":"demo","messages":[{"role":"user","content":"Hi"}]}`)
	return status
}

func manageAToken(p tab) {
	p.click("Tokens")
	p.click("Issue a token")
	p.fill("name", "<b>Mine</b>", "key", "new//team", "models", "demo")
	p.click("Issue the token")
	assert.Contains(p, p.text("[role=alert]"), "empty segment")
	p.fill("key", "new/team")
	p.click("Issue the token")

	secret := p.text("#secret")
	assert.Contains(p, p.shell(run(p, chromedp.Evaluate[string](first("#curl")+".textContent"))), "demo model")
	p.load(chromedp.Reload())
	assert.NotContains(p, p.text("body"), secret)
	assert.Equal(p, 1, strings.Count(p.text("table"), "<b>Mine</b>"))

	p.click("Rotate", "Mine")
	p.fill("overlap", "0s")
	p.click("Rotate the token")
	rotated := p.text("#secret")
	assert.Equal(p, http.StatusUnauthorized, p.ask(secret))
	assert.Equal(p, http.StatusOK, p.ask(rotated))

	p.click("Done")
	p.click("Revoke", "Mine")
	assert.Equal(p, http.StatusOK, p.ask(rotated), "it has only asked")
	p.click("Revoke the token")
	assert.Equal(p, "The token has been revoked.", p.text("[role=status]"))
	assert.Equal(p, http.StatusUnauthorized, p.ask(rotated))
}

func manageALimit(p tab) {
	p.click("Budgets")
	assert.Contains(p, p.text("tbody tr"), "nothing left")
	p.click("Set a limit")
	p.fill("key", "demo", "max", "0", "per", "ever")
	p.click("Set the limit")
	require.Contains(p, p.text("table"), "demo All models $0.00 in all")
	assert.Equal(p, http.StatusPaymentRequired, p.ask(p.proxy.Token))

	p.click("Delete", "demo")
	p.click("Delete the limit")
	assert.Equal(p, http.StatusOK, p.ask(p.proxy.Token))
}

func fitAPhone(p tab) {
	run(p, chromedp.EmulateViewport(360, 740))
	defer run(p, chromedp.ResetViewport())
	for _, query := range []string{"", "by=model&range=12m", "page=requests", "page=budgets", "page=tokens", "page=issue-token", "page=set-limit"} {
		p.load(chromedp.Navigate(p.proxy.URL + "/dashboard?" + query))
		assert.True(p, p.is(`document.documentElement.scrollWidth <= innerWidth`), "%q is wider than the screen", query)
	}
}
