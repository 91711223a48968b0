package price

import (
	"fmt"
	"io"
	"os"

	"github.com/tollgate/tollgate/price/internal/sheet"
)

// Load reads a price list in tollgate's own format, genai-prices' or LiteLLM's. An error names
// the line or the entry that is wrong. The list knows only its own models: see [List.Over].
//
// The own format has a line for each model, in dollars per million tokens:
//
//	[azure]
//	gpt-4o     input=2.2 output=8.8 cache_read=1.1
//	prod-chat  -> gpt-4o
//
//	[ollama]
//	*          free
//
// The project's docs/prices.md has all of it.
func Load(r io.Reader) (*List, error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, fmt.Errorf("price list: %w", err)
	}
	list, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("price list: %w", err)
	}
	return list, nil
}

// LoadFile is [Load] for the file at path.
func LoadFile(path string) (*List, error) {
	file, err := os.Open(path) //nolint:gosec // The caller chooses the file.
	if err != nil {
		return nil, err
	}
	defer file.Close()
	list, err := Load(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return list, nil
}

func parse(data []byte) (*List, error) {
	s, err := sheet.Parse(data)
	if err != nil {
		return nil, err
	}
	top := &layer{sections: map[string]func() *section{}}
	for provider, from := range s.Sections {
		compiled, err := compile(from)
		if err != nil {
			return nil, err
		}
		if provider == "" {
			top.everywhere = compiled
		} else {
			top.sections[provider] = func() *section { return compiled }
		}
	}
	return &List{layers: []*layer{top}, skipped: s.Skipped}, nil
}

// compile turns a section's rows into prices.
func compile(from *sheet.Section) (*section, error) {
	s := &section{models: make(map[string][]*entry, len(from.Models)), markup: from.Markup}
	compiled := map[*sheet.Row]*entry{}
	for model, rows := range from.Models {
		entries := make([]*entry, len(rows))
		for i, row := range rows {
			if compiled[row] == nil {
				e := &entry{price: Price{Source: row.Source, Region: row.Region}, alias: row.Alias, when: row.When}
				if err := e.price.setRates(row.Rates); err != nil {
					return nil, row.Where.Wrap(err)
				}
				compiled[row] = e
			}
			entries[i] = compiled[row]
		}
		s.models[model], s.longest = entries, max(s.longest, len(model))
	}
	s.rest = s.models["*"]
	return s, nil
}
