package sheet

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/price/internal/name"
)

type genAIProvider struct {
	ID        string           `json:"id"`
	Models    []jsontext.Value `json:"models"`
	Fallbacks []string         `json:"fallback_model_providers"`
}

type genAIModel struct {
	ID     string         `json:"id"`
	Match  genAIRule      `json:"match"`
	Prices jsontext.Value `json:"prices"`
}

type genAIRule struct {
	Equals     string      `json:"equals"`
	StartsWith string      `json:"starts_with"`
	EndsWith   string      `json:"ends_with"`
	Contains   string      `json:"contains"`
	Or         []genAIRule `json:"or"`
}

type genAIPeriod struct {
	Constraint struct {
		StartDate string `json:"start_date"`
		StartTime string `json:"start_time"`
		EndTime   string `json:"end_time"`
	} `json:"constraint"`
	Prices map[string]jsontext.Value `json:"prices"`
}

type genAITiered struct {
	Base  *float64 `json:"base"`
	Tiers []struct {
		Start uint32  `json:"start"`
		Price float64 `json:"price"`
	} `json:"tiers"`
}

// parseGenAI reads the list of github.com/pydantic/genai-prices.
func parseGenAI(data []byte) (*Sheet, error) {
	list, err := decodeList[[]jsontext.Value](data)
	if err != nil {
		return nil, err
	}
	s := &Sheet{}
	providers := make([]genAIProvider, len(list))
	for i, value := range list {
		p := &providers[i]
		if err := json.Unmarshal(value, p); err != nil || name.Provider(p.ID) == "" {
			return nil, fmt.Errorf("entry %d: %w", i+1, errors.Join(errors.New("not a provider with an id and models"), err))
		}
		if err := p.addTo(s.Section(name.Provider(p.ID))); err != nil {
			return nil, err
		}
	}

	// A fallback goes one level deep, so it offers only a provider's own models.
	own := map[string]map[string][]*Row{}
	for provider, section := range s.Sections {
		own[provider] = maps.Clone(section.Models)
	}
	for _, p := range providers {
		for _, fallback := range p.Fallbacks {
			s.Section(name.Provider(p.ID)).claimAll(own[name.Provider(fallback)])
		}
	}
	// This list has one provider for the Gemini API and Vertex AI.
	if google := s.Sections["google"]; google != nil {
		s.Section("vertex").claimAll(google.Models)
	}
	return s, nil
}

func (s *Section) claimAll(models map[string][]*Row) {
	for model, rows := range models {
		s.Claim(model, rows)
	}
}

// addTo adds a provider's models. A rule such as starts_with would catch newer models too,
// so its text is taken as one more exact name, which yields to names that are spelled out.
func (p *genAIProvider) addTo(section *Section) error {
	implied := Section{Models: map[string][]*Row{}}
	for i, value := range p.Models {
		var m genAIModel
		err := json.Unmarshal(value, &m)
		where := Where{Entry: p.ID + "/" + m.ID}
		if m.ID == "" {
			return fmt.Errorf("entry %q: model %d has no id", p.ID, i+1)
		}
		if err != nil {
			return where.Wrap(err)
		}
		rows, err := m.rows(where)
		if err != nil {
			return where.Wrap(err)
		}
		m.Match.claim(section, &implied, rows)
		// Bedrock's "regional." ids stand for the bare id and for those with a region.
		implied.Claim(strings.TrimPrefix(name.Model(m.ID), "regional."), rows)
	}
	section.claimAll(implied.Models)
	return nil
}

func (r genAIRule) claim(exact, implied *Section, rows []*Row) {
	if r.Equals != "" {
		exact.Claim(name.Model(r.Equals), rows)
	}
	for _, part := range []string{r.StartsWith, r.EndsWith, r.Contains} {
		part = strings.TrimRight(part, "-@")
		if part != "" {
			implied.Claim(name.Model(part), rows)
		}
	}
	for _, rule := range r.Or {
		rule.claim(exact, implied, rows)
	}
}

func (m *genAIModel) rows(where Where) ([]*Row, error) {
	periods := make([]genAIPeriod, 1)
	var err error
	switch m.Prices.Kind() {
	case '{':
		err = json.Unmarshal(m.Prices, &periods[0].Prices)
	case '[':
		err = json.Unmarshal(m.Prices, &periods)
	default:
		err = errors.New("prices is neither an object nor a list")
	}
	if err != nil {
		return nil, err
	}
	if len(periods) == 0 {
		return nil, errors.New("prices is an empty list")
	}
	rows := make([]*Row, len(periods))
	for i, period := range periods {
		rows[i] = &Row{Rates: Rates{}, Source: "genai-prices", Where: where}
		if err := period.fill(rows[i]); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func (p *genAIPeriod) fill(row *Row) (err error) {
	if date := p.Constraint.StartDate; date != "" {
		if row.When.From, err = time.Parse(time.DateOnly, date); err != nil {
			return err
		}
	}
	if c := p.Constraint; c.StartTime != "" || c.EndTime != "" {
		if err := row.When.setHours("15:04:05Z07:00", c.StartTime, c.EndTime); err != nil {
			return err
		}
	}
	for _, field := range slices.Sorted(maps.Keys(p.Prices)) {
		if err := row.Rates.setGenAI(field, p.Prices[field]); err != nil {
			return fmt.Errorf("%s: %w", field, err)
		}
	}
	// Only an empty set of prices is free. One in units that are unknown here is not.
	if p.Prices == nil || len(p.Prices) > 0 && len(row.Rates) == 0 {
		return errors.New("no price in a known unit, such as input_mtok")
	}
	return nil
}

func (r Rates) setGenAI(field string, value jsontext.Value) error {
	var price genAITiered
	var err error
	if value.Kind() == '{' {
		err = json.Unmarshal(value, &price)
	} else {
		err = json.Unmarshal(value, &price.Base)
	}
	if err != nil {
		return err
	}
	if price.Base == nil {
		return errors.New("no number")
	}
	key, per := genAIKey(field)
	if key != "" {
		r[key] = Round(*price.Base/per, 12)
	}
	err = checkNumber("the price", *price.Base)
	for _, tier := range price.Tiers {
		if HasLongRate(key) {
			r[LongKey(key, int64(tier.Start))] = tier.Price
		}
		err = errors.Join(err, checkNumber("a tier's price", tier.Price))
	}
	return err
}

// genAIKey returns the key for one of the list's fields, or "", and what to divide it by.
func genAIKey(field string) (key string, per float64) {
	switch field {
	case "input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok",
		"input_audio_mtok", "input_image_mtok", "input_video_mtok", "output_audio_mtok", "output_image_mtok":
		return strings.TrimSuffix(field, "_mtok"), 1
	case "cache_audio_read_mtok", "cache_image_read_mtok", "cache_video_read_mtok":
		return "cache_read_" + strings.Split(field, "_")[1], 1
	case "output_reasoning_mtok":
		return "reasoning", 1
	case "web_searches_kcount":
		return "web_search", 1000
	case "requests_kcount":
		return "request", 1000
	}
	return "", 1
}
