package sheet

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tollgate/tollgate/price/internal/name"
)

// The words of the format that are not rates.
const (
	arrow = "->"
	free  = "free"
	clock = "15:04"
)

// ParseText reads tollgate's own format, which docs/prices.md describes.
func ParseText(text string) (*Sheet, error) {
	p := textParser{sheet: &Sheet{}, source: "custom"}
	p.section = p.sheet.Section("")
	for line := range strings.Lines(text) {
		p.where.Line++
		if err := p.line(line); err != nil {
			return nil, p.where.Wrap(err)
		}
	}
	return p.sheet, nil
}

type textParser struct {
	sheet   *Sheet
	section *Section
	source  string
	where   Where
}

func (p *textParser) line(line string) error {
	if !isText(line) {
		return errors.New("this is not UTF-8 text")
	}
	line, _, _ = strings.Cut(line, "#")
	line = strings.TrimSpace(line)
	if line == "" {
		return nil
	}
	if line[0] == '[' {
		return p.heading(line)
	}

	words := split(line)
	if strings.Contains(words[0], "=") {
		return p.settings(words)
	}
	models, words, err := cutModels(words)
	if err != nil {
		return err
	}
	row, err := p.row(words)
	if err != nil {
		return err
	}
	for _, model := range models {
		if p.section.leadsTo(row, model) {
			return fmt.Errorf("the alias %s leads back to itself", model)
		}
		rows := p.section.Models[model]
		if i := slices.IndexFunc(rows, func(r *Row) bool { return r.When == row.When }); i >= 0 {
			return fmt.Errorf("%s is on line %d already", model, rows[i].Where.Line)
		}
		rows = append(rows, row)
		// Whatever the order of the lines, a later date and then a time of day come last, and win.
		slices.SortStableFunc(rows, func(a, b *Row) int { return a.When.compare(b.When) })
		p.section.Models[model] = rows
	}
	return nil
}

// leadsTo reports whether a chain of the section's aliases goes from row to model.
func (s *Section) leadsTo(row *Row, model string) bool {
	for row.Alias.Model != "" && row.Alias.Provider == "" {
		rows := s.Models[row.Alias.Model]
		if row.Alias.Model == model || len(rows) == 0 {
			return row.Alias.Model == model
		}
		row = rows[len(rows)-1]
	}
	return false
}

// split cuts a line into words, and joins "input = 2" into one.
func split(line string) []string {
	fields := strings.Fields(strings.ReplaceAll(line, arrow, " "+arrow+" "))
	words := fields[:1]
	for _, field := range fields[1:] {
		last := &words[len(words)-1]
		if field[0] == '=' || field[0] == ',' || strings.HasSuffix(*last, "=") {
			*last += field
		} else {
			words = append(words, field)
		}
	}
	return words
}

func (p *textParser) heading(line string) error {
	inside, closed := strings.CutSuffix(line[1:], "]")
	provider := name.Provider(strings.TrimSpace(inside))
	if !closed || provider == "" || len(provider) > name.Max || strings.ContainsAny(provider, "[],\"\t") {
		return fmt.Errorf("%q is not a heading like [openai]", line)
	}
	if provider == "*" {
		provider = ""
	}
	p.section = p.sheet.Section(provider)
	return nil
}

func (p *textParser) settings(words []string) error {
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		switch key = strings.ToLower(key); {
		case key == "source" && value != "":
			p.source = value
		case key == "markup" && p.section.Markup != 0:
			return errors.New("this section has a markup already")
		case key == "markup":
			number, isPercent := strings.CutSuffix(value, "%")
			percent, err := strconv.ParseFloat(number, 64)
			markup := (100 + percent) / 100
			if !isPercent || err != nil || markup == 0 || checkNumber(key, markup) != nil {
				return fmt.Errorf("markup %q is not a percentage above -100%%, like 20%%", value)
			}
			p.section.Markup = markup
		default:
			return fmt.Errorf("%q is neither source=NAME nor markup=N%%; a price begins with its model, and an alias is NAME -> MODEL", word)
		}
	}
	return nil
}

// cutModels takes the comma-separated names off the start of a line.
func cutModels(words []string) (models, rest []string, err error) {
	n := 1
	for n < len(words) && strings.HasSuffix(words[n-1], ",") {
		n++
	}
	for model := range strings.SplitSeq(strings.Join(words[:n], ""), ",") {
		if err := checkModel(model); err != nil {
			return nil, nil, err
		}
		models = append(models, name.Model(model))
	}
	return models, words[n:], nil
}

func checkModel(model string) error {
	switch {
	case model == "" || model == arrow || len(model) > name.Max || strings.ContainsAny(model, `=",`):
		return fmt.Errorf("%q is not a model's name", model)
	case model != "*" && strings.Contains(model, "*"):
		return fmt.Errorf("%q is a pattern; name each model, or write * alone for all", model)
	}
	return nil
}

// row reads what follows the names.
func (p *textParser) row(words []string) (*Row, error) {
	row := &Row{Rates: Rates{}, Source: p.source, Where: p.where}
	isFree := len(words) > 0 && strings.EqualFold(words[0], free)
	if isFree {
		words = words[1:]
	} else if len(words) > 0 && words[0] == arrow {
		var err error
		if row.Alias, words, err = cutAlias(words[1:]); err != nil {
			return nil, err
		}
	}
	for _, word := range words {
		if err := row.set(word); err != nil {
			return nil, err
		}
	}

	isAlias := row.Alias.Model != ""
	switch {
	case isAlias && len(row.Rates) > 0:
		return nil, errors.New("an alias takes its model's rates, and has none of its own")
	case isFree && row.Rates.Charges():
		return nil, errors.New("a free model has no rates")
	case !isAlias && !isFree && !row.Rates.hasBase():
		return nil, errors.New("no price: write rates like input=2.5 output=10, or free, or -> and another model")
	}
	return row, nil
}

func cutAlias(words []string) (alias Alias, rest []string, err error) {
	n := slices.IndexFunc(words, func(word string) bool { return strings.Contains(word, "=") })
	if n < 0 {
		n = len(words)
	}
	if n != 1 && n != 2 {
		return Alias{}, nil, errors.New("-> takes a model, or a provider and a model")
	}
	if n == 2 {
		alias.Provider = name.Provider(words[0])
	}
	alias.Model = name.Model(words[n-1])
	return alias, words[n:], checkModel(alias.Model)
}

// set reads one key=value.
func (r *Row) set(word string) (err error) {
	key, value, ok := strings.Cut(strings.ToLower(strings.TrimSuffix(word, ",")), "=")
	if !ok || value == "" {
		return fmt.Errorf("%q is not like input=2.5", word)
	}
	switch key {
	case "region":
		r.Region = value
	case "from":
		if r.When.From, err = time.Parse(time.DateOnly, value); err != nil {
			return fmt.Errorf("from %q is not a date like 2026-09-01", value)
		}
	case "hours":
		start, end, _ := strings.Cut(value, "-")
		if r.When.setHours(clock, start, end) != nil {
			return fmt.Errorf("hours %q is not a span like 16:30-00:30", value)
		}
	default:
		return r.Rates.set(key, value)
	}
	return nil
}

func (r Rates) set(key, value string) error {
	if base, threshold, isLong := strings.Cut(key, "@"); isLong {
		above, err := parseTokens(threshold)
		if err != nil {
			return err
		}
		key = LongKey(base, above)
	}
	if _, repeated := r[key]; repeated {
		return fmt.Errorf("%s is given twice", key)
	}
	if key == "max_output" {
		tokens, err := parseTokens(value)
		r[key] = float64(tokens)
		return err
	}
	number, err := strconv.ParseFloat(strings.TrimPrefix(value, "$"), 64)
	if err != nil {
		return fmt.Errorf("%s: %q is not a number like 2.5", key, value)
	}
	r[key] = number
	return checkNumber(key, number)
}

func parseTokens(text string) (int64, error) {
	digits, thousands := strings.CutSuffix(text, "k")
	if thousands && digits != "" {
		digits += "000"
	}
	tokens, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || tokens < 0 || tokens > math.MaxInt32 {
		return 0, fmt.Errorf("%q is not a number of tokens like 200000 or 200k", text)
	}
	return tokens, nil
}
