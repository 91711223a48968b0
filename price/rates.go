package price

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tollgate/tollgate/price/internal/sheet"
)

// field ties a key of the list format to a field of a Price or a LongContext. One of plain
// and optional is set.
type field struct {
	key      string
	plain    *float64
	optional **float64
}

func (p *Price) fields() [25]field {
	return [...]field{
		{key: "input", plain: &p.Input},
		{key: "output", plain: &p.Output},
		{key: "cache_read", optional: &p.CacheRead},
		{key: "cache_write", optional: &p.CacheWrite},
		{key: "cache_write_1h", optional: &p.CacheWrite1h},
		{key: "input_audio", optional: &p.InputAudio},
		{key: "input_image", optional: &p.InputImage},
		{key: "input_video", optional: &p.InputVideo},
		{key: "cache_read_audio", optional: &p.CacheReadAudio},
		{key: "cache_read_image", optional: &p.CacheReadImage},
		{key: "cache_read_video", optional: &p.CacheReadVideo},
		{key: "output_audio", optional: &p.OutputAudio},
		{key: "output_image", optional: &p.OutputImage},
		{key: "reasoning", optional: &p.Reasoning},
		{key: "audio_minute", plain: &p.AudioMinute},
		{key: "document", plain: &p.Document},
		{key: "search_unit", plain: &p.SearchUnit},
		{key: "characters", plain: &p.Characters},
		{key: "image", plain: &p.Image},
		{key: "web_search", plain: &p.WebSearch},
		{key: "web_search_prompt", plain: &p.WebSearchPrompt},
		{key: "file_search", plain: &p.FileSearch},
		{key: "code_session", plain: &p.CodeSession},
		{key: "request", plain: &p.Request},
		{key: "fast", plain: &p.Fast},
	}
}

func (l *LongContext) fields() [5]field {
	return [...]field{
		{key: "input", plain: &l.Input},
		{key: "output", plain: &l.Output},
		{key: "cache_read", optional: &l.CacheRead},
		{key: "cache_write", optional: &l.CacheWrite},
		{key: "cache_write_1h", optional: &l.CacheWrite1h},
	}
}

// setField sets the field with the given key, and reports whether there is one.
func setField(fields []field, key string, value float64) bool {
	i := slices.IndexFunc(fields, func(f field) bool { return f.key == key })
	switch {
	case i < 0:
		return false
	case fields[i].plain != nil:
		*fields[i].plain = value
	default:
		*fields[i].optional = new(value)
	}
	return true
}

// get returns the field's value, and whether it is set.
func (f field) get() (float64, bool) {
	if f.plain != nil {
		return *f.plain, *f.plain != 0
	}
	return orZero(*f.optional), *f.optional != nil
}

// setRates fills in a price from a list's numbers.
func (p *Price) setRates(rates sheet.Rates) error {
	fields := p.fields()
	for key, value := range rates {
		if !setField(fields[:], key, value) && !p.setQualified(key, value) {
			return fmt.Errorf("%q is no kind of price; the usual ones are input, output, cache_read and cache_write", key)
		}
	}
	// A price for both size and quality must precede one for either.
	slices.SortFunc(orZero(p.Images), func(a, b ImagePrice) int {
		return cmp.Or(cmp.Compare(b.Size, a.Size), cmp.Compare(b.Quality, a.Quality))
	})
	return p.Validate()
}

// setQualified sets a number that is not a plain field, and reports whether its key is known.
func (p *Price) setQualified(key string, value float64) bool {
	if base, threshold, isLong := strings.Cut(key, "@"); isLong {
		above, err := strconv.ParseInt(threshold, 10, 64)
		fields := p.longContext(above).fields()
		return err == nil && setField(fields[:], base, value)
	}
	switch kind, which, _ := strings.Cut(key, "."); {
	case key == "max_output":
		p.MaxOutput = int64(value)
	case kind == "tier" && which != "":
		p.Tiers = cmp.Or(p.Tiers, &Tiers{})
		(*p.Tiers)[Tier(which)] = value
	case kind == "region" && which != "":
		p.Regions = cmp.Or(p.Regions, &Regions{})
		(*p.Regions)[which] = value
	case kind == "image" && which != "":
		image := ImagePrice{Each: value}
		for part := range strings.SplitSeq(which, ".") {
			if strings.IndexAny(part, "0123456789") == 0 {
				image.Size = part
			} else {
				image.Quality = part
			}
		}
		p.Images = new(append(orZero(p.Images), image))
	default:
		return false
	}
	return true
}

// longContext returns the prices above a threshold, and links them in if they are new.
func (p *Price) longContext(above int64) *LongContext {
	link := &p.LongContext
	for *link != nil && (*link).Above < above {
		link = &(*link).Next
	}
	if *link == nil || (*link).Above != above {
		*link = &LongContext{Above: above, Next: *link}
	}
	return *link
}

// String returns the price as it would follow a model's name in a list: "input=2.5 output=10".
// Source and Markup are left out, as a list has them on lines of their own.
func (p Price) String() string {
	rates := sheet.Rates{}
	for _, f := range p.fields() {
		if value, ok := f.get(); ok {
			rates[f.key] = value
		}
	}
	for long, last := p.LongContext, int64(-1); long != nil && long.Above > last; long, last = long.Next, long.Above {
		for _, f := range long.fields() {
			if value, ok := f.get(); ok {
				rates[sheet.LongKey(f.key, long.Above)] = value
			}
		}
	}
	for tier, multiplier := range orZero(p.Tiers) {
		rates["tier."+string(tier)] = multiplier
	}
	for region, multiplier := range orZero(p.Regions) {
		rates["region."+region] = multiplier
	}
	for _, image := range slices.Backward(orZero(p.Images)) {
		rates[strings.Join(strings.Fields("image "+image.Quality+" "+image.Size), ".")] = image.Each
	}
	if p.MaxOutput != 0 {
		rates["max_output"] = float64(p.MaxOutput)
	}
	words := rates.Words()
	if p.Region != "" {
		words = append(words, "region="+p.Region)
	}
	return strings.Join(words, " ")
}
