package price_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/price"
)

const tolerance = 1e-12 // the error allowed in a cost

func assertAddsUp(t *testing.T, b price.Bill) {
	t.Helper()
	assert.InDelta(t, b.Total, b.Input+b.Output+b.CacheRead+b.CacheWrite+b.Tools, tolerance)
	assert.InDelta(t, b.Tools, b.WebSearch+b.FileSearch+b.CodeSession+b.Request, tolerance)
	assert.LessOrEqual(t, b.InputAudio+b.InputImage+b.InputVideo, b.Input+tolerance)
	assert.LessOrEqual(t, b.OutputAudio+b.OutputImage, b.Output+tolerance)
	assert.LessOrEqual(t, b.CacheWrite1h, b.CacheWrite)
}

// Each bill is computed from a literal price, and from the built-in list's if a model is named.
func TestWorkedExamples(t *testing.T) {
	type u = price.Usage
	gpt := price.Price{
		Input: 2.5, Output: 15, WebSearch: 0.01, FileSearch: 0.0025, CodeSession: 0.03,
		Tiers:   &price.Tiers{price.TierPriority: 2, price.TierFlex: 0.5, price.TierBatch: 0.5},
		Regions: &price.Regions{"eu": 1.1}, LongContext: &price.LongContext{Above: 272_000, Input: 5, Output: 22.5},
	}
	gemini := price.Price{Input: 1.25, Output: 10, WebSearchPrompt: 0.035, LongContext: &price.LongContext{Above: 200_000, Input: 2.5, Output: 15}}
	gemini3 := price.Price{Input: 2, Output: 12, WebSearch: 0.014, Tiers: &price.Tiers{price.TierPriority: 1.8}}
	sonnet := price.Price{Input: 3, Output: 15, CacheWrite: new(3.75), WebSearch: 0.01, LongContext: &price.LongContext{Above: 200_000, Input: 6, Output: 22.5}}
	opus := price.Price{Input: 5, Output: 25, Fast: 2, Regions: &price.Regions{"us": 1.1}, Tiers: &price.Tiers{price.TierBatch: 0.5}}

	for name, c := range map[string]struct {
		price           price.Price
		provider, model string
		usage           price.Usage
		want            float64
	}{
		"standard":           {gpt, "openai", "gpt-5.4", u{Input: 10_000, Output: 1000}, 0.04},
		"priority":           {gpt, "openai", "gpt-5.4", u{Input: 10_000, Output: 1000, Tier: price.TierPriority}, 0.08},
		"flex":               {gpt, "openai", "gpt-5.4", u{Input: 10_000, Output: 1000, Tier: price.TierFlex}, 0.02},
		"batch":              {gpt, "openai", "gpt-5.4", u{Input: 10_000, Output: 1000, Tier: price.TierBatch}, 0.02},
		"another tier":       {gpt, "openai", "gpt-5.4", u{Input: 10_000, Output: 1000, Tier: "scale"}, 0.04},
		"Gemini's priority":  {gemini3, "gemini", "gemini-3.1-pro-preview", u{Input: 10_000, Output: 1000, Tier: price.TierPriority}, 0.0576},
		"Anthropic's batch":  {opus, "anthropic", "claude-opus-4-8", u{Input: 10_000, Output: 1000, Tier: price.TierBatch}, 0.0375},
		"fast":               {opus, "anthropic", "claude-opus-5", u{Input: 10_000, Output: 1000, Fast: true}, 0.15},
		"at the threshold":   {gemini, "gemini", "gemini-2.5-pro", u{Input: 200_000, Output: 1000}, 0.26},
		"over the threshold": {gemini, "vertex", "gemini-2.5-pro", u{Input: 200_001, Output: 1000}, 0.5150025},
		"long Sonnet 4.5":    {sonnet, "anthropic", "claude-sonnet-4-5", u{Input: 300_000, Output: 1000}, 1.8225},
		"long GPT-5.4":       {gpt, "openai", "gpt-5.4", u{Input: 272_001}, 1.360005},
		"long Claude 4.6":    {opus, "vertex", "claude-opus-4-6", u{Input: 300_000}, 1.5},
		"cache writes":       {sonnet, "anthropic", "claude-sonnet-4-5", u{Input: 30_000, CacheWrite: 30_000, CacheWrite1h: 20_000}, 0.0375 + 0.12},
		"an hour's write":    {price.Price{Input: 3}, "bedrock", "global.anthropic.claude-sonnet-4-5-20250929-v1:0", u{Input: 1000, CacheWrite: 1000, CacheWrite1h: 1000}, 0.006},
		"cache reads":        {price.Price{Input: 2, CacheRead: new(0.2)}, "gemini", "gemini-3.1-pro-preview", u{Input: 1000, CacheRead: 800}, 0.00056},
		"audio":              {price.Price{Input: 2.5, InputAudio: new(32.0)}, "openai", "gpt-audio", u{Input: 1000, InputAudio: 600}, 0.0202},
		"image tokens":       {price.Price{Output: 2.5, OutputImage: new(30.0)}, "gemini", "gemini-2.5-flash-image", u{Output: 1304, OutputImage: 1290}, 0.038735},
		"Anthropic's search": {sonnet, "anthropic", "claude-sonnet-4-6", u{WebSearches: 3}, 0.03},
		"OpenAI's search":    {gpt, "openai", "gpt-4o-mini-2024-07-18", u{WebSearches: 1000}, 10},
		"file search":        {gpt, "openai", "gpt-5.4", u{FileSearches: 4}, 0.01},
		"code interpreter":   {gpt, "azure", "gpt-5.4", u{CodeSessions: 1}, 0.03},
		"image tool":         {price.Price{Input: 5, OutputImage: new(32.0)}, "openai", "gpt-image-1.5", u{Input: 100, Output: 4000, OutputImage: 4000}, 0.1285},
		"search by prompt":   {gemini, "gemini", "gemini-2.5-pro", u{WebSearches: 3}, 0.035},
		"search by query":    {gemini3, "gemini", "gemini-3.1-pro-preview", u{WebSearches: 3}, 0.042},
		"main step":          {sonnet, "anthropic", "claude-sonnet-4-6", u{Input: 2000, Output: 500}, 0.0135},
		"compaction step":    {sonnet, "anthropic", "claude-sonnet-4-6", u{Input: 100_000, Output: 2000}, 0.33},
		"advisor step":       {opus, "anthropic", "claude-opus-4-8", u{Input: 1000, Output: 1000}, 0.03},
		"global":             {opus, "anthropic", "claude-opus-4-8", u{Input: 10_000, Output: 1000, Region: "global"}, 0.075},
		"US only":            {opus, "anthropic", "claude-opus-4-8", u{Input: 10_000, Output: 1000, Region: "us"}, 0.0825},
		"US only and fast":   {opus, "anthropic", "claude-opus-4-8", u{Input: 10_000, Output: 1000, Region: "us", Fast: true}, 0.165},
		"regional OpenAI":    {gpt, "openai", "gpt-5.4", u{Input: 10_000, Output: 1000, Region: "eu"}, 0.044},
		"regional Azure":     {gpt, "azure", "gpt-5.4", u{Input: 10_000, Output: 1000, Region: "eu"}, 0.044},
		"regional Vertex":    {price.Price{Input: 3, Regions: &price.Regions{"*": 1.1}}, "vertex", "claude-sonnet-4-5@20250929", u{Input: 10_000, Region: "europe-west1"}, 0.033},
		"global Vertex":      {price.Price{Input: 3, Regions: &price.Regions{"*": 1.1}}, "vertex", "claude-sonnet-4-5@20250929", u{Input: 10_000, Region: "global"}, 0.03},
		"regional Bedrock":   {price.Price{Input: 3.3}, "bedrock", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", u{Input: 10_000, Region: "us"}, 0.033},
		"speech":             {price.Price{Characters: 15}, "openai", "tts-1", u{Input: 250, Characters: 1000}, 0.015},
		"transcript":         {price.Price{AudioMinute: 0.006}, "openai", "whisper-1", u{AudioSeconds: 90}, 0.009},
		"rerank":             {price.Price{SearchUnit: 0.002}, "cohere", "rerank-v3.5", u{SearchUnits: 3, Documents: 5}, 0.006},
		"rerank, no units":   {price.Price{SearchUnit: 0.002}, "cohere", "rerank-v3.5", u{Documents: 101}, 0.004},
		"images": {
			price.Price{Image: 0.04, Images: &price.Images{{Size: "1792x1024", Quality: "hd", Each: 0.12}}},
			"openai", "dall-e-3", u{Images: 2, ImageSize: "1792x1024", ImageQuality: "HD"}, 0.24,
		},
		"wide image": {
			price.Price{Image: 0.04, Images: &price.Images{{Size: "1792x1024", Quality: "standard", Each: 0.08}}},
			"openai", "dall-e-3", u{Images: 1, ImageSize: "1792x1024"}, 0.08,
		},
		"image, counted twice": {
			price.Price{Input: 5, OutputImage: new(40.0), Image: 0.167},
			"openai", "gpt-image-1", u{Input: 100, Output: 4160, Images: 1, ImageQuality: "high"}, 0.1669,
		},
	} {
		t.Run(name, func(t *testing.T) {
			listed, ok := price.Builtin().LookupAt(c.provider, c.model, listDate)
			require.True(t, ok)
			for _, p := range []price.Price{c.price, listed} {
				bill := price.Cost(p, c.usage)
				assert.InDelta(t, c.want, bill.Total, tolerance, "%v", p)
				assertAddsUp(t, bill)
			}
		})
	}
}

func TestWorkIsChargedOnce(t *testing.T) {
	type u = price.Usage
	for name, c := range map[string]struct {
		price price.Price
		usage price.Usage
		want  float64
	}{
		"audio by the token":    {price.Price{Input: 1, InputAudio: new(6.0), AudioMinute: 1}, u{Input: 1000, InputAudio: 900, AudioSeconds: 60}, 0.0055},
		"audio by the minute":   {price.Price{Input: 1, AudioMinute: 1}, u{Input: 1000, InputAudio: 900, AudioSeconds: 60}, 1.0001},
		"only minutes counted":  {price.Price{InputAudio: new(6.0), AudioMinute: 1}, u{AudioSeconds: 30}, 0.5},
		"image by the token":    {price.Price{OutputImage: new(30.0), Image: 1}, u{Output: 1000, OutputImage: 1000, Images: 1}, 0.03},
		"image by the piece":    {price.Price{Output: 10, Image: 1}, u{Output: 1100, OutputImage: 1000, Images: 1}, 1.001},
		"only images counted":   {price.Price{OutputImage: new(30.0), Image: 1}, u{Images: 2}, 2},
		"image without a price": {price.Price{Output: 10}, u{Output: 1000, OutputImage: 1000, Images: 1}, 0.01},
		"text by the token":     {price.Price{Input: 1, Characters: 15}, u{Input: 250, Characters: 1000}, 0.00025},
		"only text counted":     {price.Price{Input: 1, Characters: 15}, u{Characters: 1000}, 0.015},
		"rerank by the token":   {price.Price{Input: 1, SearchUnit: 1}, u{Input: 1000, SearchUnits: 1}, 0.001},
		"documents":             {price.Price{Document: 0.001}, u{Input: 1000, Documents: 7}, 0.007},
		"documents or queries":  {price.Price{Document: 0.001, SearchUnit: 1}, u{Documents: 7, SearchUnits: 1}, 0.007},
		"reasoning":             {price.Price{Output: 8, Reasoning: new(3.0)}, u{Output: 1000, Reasoning: 600}, 0.005},
		"no work, no fee":       {price.Price{Request: 1, WebSearchPrompt: 1}, u{}, 0},
	} {
		assert.InDelta(t, c.want, price.Cost(c.price, c.usage).Total, tolerance, name)
	}
}

func TestBillExplainsItself(t *testing.T) {
	p := price.Price{
		Input: 1, Output: 10, CacheRead: new(0.1), CacheWrite: new(1.25), InputAudio: new(4.0), CacheReadAudio: new(0.5),
		InputImage: new(2.0), InputVideo: new(3.0), OutputAudio: new(20.0), OutputImage: new(30.0),
		WebSearch: 1, FileSearch: 2, CodeSession: 3, Request: 4, Tiers: &price.Tiers{"flex": 0.5}, Markup: 2,
		LongContext: &price.LongContext{Above: 10, Input: 9, Next: &price.LongContext{Above: 100, Input: 2, Output: 15}},
	}
	const m = 1_000_000
	got := price.Cost(p, price.Usage{
		Input: 20 * m, CacheRead: 3 * m, CacheWrite: 3 * m, CacheWrite1h: m, InputAudio: 3 * m, CacheReadAudio: m, InputImage: m, InputVideo: m,
		Output: 3 * m, OutputAudio: m, OutputImage: m, WebSearches: 1, FileSearches: 1, CodeSessions: 1, Tier: price.TierFlex,
	})
	assert.Equal(t, price.Bill{
		Input: 46, InputAudio: 16, InputImage: 4, InputVideo: 6, CacheRead: 1.4, CacheWrite: 9, CacheWrite1h: 4,
		Output: 90, OutputAudio: 30, OutputImage: 45, Tools: 20, WebSearch: 2, FileSearch: 4, CodeSession: 6, Request: 8,
		Total: 166.4, LongContext: true, Multiplier: 0.5, Markup: 2,
	}, got)
}

func TestImpossibleCountsStayWithinTheWhole(t *testing.T) {
	p := price.Price{
		Input: 1, Output: 2, CacheRead: new(1.0), CacheWrite: new(1.0), CacheWrite1h: new(1.0), InputAudio: new(1.0),
		CacheReadImage: new(1.0), OutputAudio: new(2.0), OutputImage: new(2.0), Reasoning: new(2.0), AudioMinute: 1,
	}
	random := rand.New(rand.NewPCG(1, 2))
	counts := []int64{0, 1, 500, 1000, 5000, -1, math.MaxInt64, math.MinInt64}
	for range 5000 {
		var u price.Usage
		for _, field := range reflect.ValueOf(&u).Elem().Fields() {
			if field.CanInt() {
				field.SetInt(counts[random.IntN(len(counts))])
			}
		}
		u.Input, u.Output = 1000, 1000
		u.AudioSeconds = []float64{-1, math.NaN(), math.Inf(1)}[random.IntN(3)]
		bill := price.Cost(p, u)
		// All parts cost the same here, so however they are cut, the whole does too.
		require.InDelta(t, 0.003, bill.Total, tolerance, "%+v", u)
		require.GreaterOrEqual(t, min(bill.Input, bill.Output, bill.CacheRead, bill.CacheWrite), 0.0, "%+v", u)
	}
	assert.Zero(t, price.Cost(p, price.Usage{Input: -5, Output: -5, CacheRead: 10}).Total)
}

// Reflection makes this test cover every number that Price gains.
func TestValidateSeesEveryNumber(t *testing.T) {
	for _, bad := range []float64{-1, math.NaN(), math.Inf(1)} {
		p := price.Price{LongContext: &price.LongContext{Next: &price.LongContext{Above: 1}}}
		for _, owner := range []reflect.Value{reflect.ValueOf(&p).Elem(), reflect.ValueOf(p.LongContext.Next).Elem()} {
			for field, value := range owner.Fields() {
				switch field.Type {
				case reflect.TypeFor[float64]():
					value.SetFloat(bad)
				case reflect.TypeFor[*float64]():
					value.Set(reflect.ValueOf(&bad))
				default:
					continue
				}
				assert.ErrorContains(t, p.Validate(), field.Name+" is")
				value.SetZero()
			}
		}
		require.NoError(t, p.Validate())
		assert.Error(t, price.Price{Tiers: &price.Tiers{"flex": bad}}.Validate())
		assert.Error(t, price.Price{Regions: &price.Regions{"us": bad}}.Validate())
		assert.Error(t, price.Price{Images: &price.Images{{Each: bad}}}.Validate())
	}
	assert.Error(t, price.Price{MaxOutput: -1}.Validate())

	loop := &price.LongContext{Input: 2}
	loop.Next = loop
	p := price.Price{Input: 1, LongContext: loop}
	assert.ErrorContains(t, p.Validate(), "must rise")
	assert.InDelta(t, 2, price.Cost(p, price.Usage{Input: 1_000_000}).Total, tolerance)
}

func TestPriceAsJSON(t *testing.T) {
	var p price.Price
	require.NoError(t, json.Unmarshal([]byte(`{"Input":2.5,"Output":10,"CacheRead":1.25}`), &p))
	assert.Equal(t, price.Price{Input: 2.5, Output: 10, CacheRead: new(1.25)}, p)
	assert.True(t, reflect.TypeFor[price.Price]().Comparable() && reflect.TypeFor[price.Usage]().Comparable())

	listed, _ := price.Builtin().Lookup("openai", "gpt-5.4")
	text, err := json.Marshal(listed)
	require.NoError(t, err)
	var decoded price.Price
	require.NoError(t, json.Unmarshal(text, &decoded))
	assert.Equal(t, listed, decoded)
}
