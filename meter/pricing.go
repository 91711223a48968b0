package meter

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/tollgate/tollgate/internal/response"
	"github.com/tollgate/tollgate/price"
)

// explanation is the Pricing of an event: where the price came from, and then what else explains
// the cost, as name=value with spaces between. docs/prices.md lists the names.
type explanation struct {
	source string
	rest   []byte
}

func explain(q *quote, model string, u *response.Usage, bill *price.Bill) explanation {
	x := explanation{source: cmp.Or(q.price.Source, "custom")}
	if q.model != model {
		x.text("model", q.model)
	}
	x.flag("refusal", u.Free)
	x.flag("long_context", bill.LongContext)
	x.text("tier", string(u.Tier))
	x.flag("fast", u.Fast)
	x.text("region", u.Region)
	x.factor("multiplier", bill.Multiplier)
	x.factor("markup", bill.Markup)
	x.number("characters", float64(u.Characters))
	x.number("images", float64(u.Images))

	x.number("audio_in", bill.InputAudio)
	x.number("image_in", bill.InputImage)
	x.number("video_in", bill.InputVideo)
	x.number("audio_out", bill.OutputAudio)
	x.number("image_out", bill.OutputImage)
	x.number("cache_write_1h", bill.CacheWrite1h)
	x.number("web_search", bill.WebSearch)
	x.number("file_search", bill.FileSearch)
	x.number("code_session", bill.CodeSession)
	x.number("request", bill.Request)
	return x
}

// explainStated is for a cost that the answer gave.
func explainStated(cost, markup float64) string {
	x := explanation{source: "stated"}
	x.number("cost", cost)
	x.factor("markup", markup)
	return x.String()
}

func (x *explanation) flag(name string, set bool) {
	if set {
		x.rest = append(append(x.rest, ' '), name...)
	}
}

func (x *explanation) text(name, value string) {
	if value != "" {
		x.flag(name+"="+quoteIfNeeded(value), true)
	}
}

func (x *explanation) number(name string, value float64) {
	if value != 0 {
		x.flag(name, true)
		const digits = 9 // which hides the noise of floats
		x.rest = strconv.AppendFloat(append(x.rest, '='), value, 'g', digits, 64)
	}
}

func (x *explanation) factor(name string, value float64) {
	if value != 1 {
		x.number(name, value)
	}
}

func (x *explanation) step(model string, cost float64) { x.number("step:"+quoteIfNeeded(model), cost) }

func (x *explanation) String() string { return x.source + string(x.rest) }

// quoteIfNeeded keeps a name, which a client or an upstream has chosen, from passing for more.
func quoteIfNeeded(name string) string {
	const most = 200
	if len(name) > most || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r == '=' || r == '"' }) {
		return strconv.Quote(name[:min(len(name), most)])
	}
	return name
}
