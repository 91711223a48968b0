package main

import (
	"maps"
	"regexp"
	"strconv"
	"strings"

	"github.com/tollgate/tollgate/price/internal/name"
	"github.com/tollgate/tollgate/price/internal/sheet"
)

// prune removes what the lists have that would be a wrong bill.
func prune(first, second *sheet.Sheet) {
	for _, provider := range []string{"openai", "azure"} {
		maps.DeleteFunc(first.Section(provider).Models, func(model string, _ []*sheet.Row) bool {
			// OpenAI does not serve its open weights, so whoever does so under its name is a
			// compatible server.
			return strings.HasPrefix(model, "gpt-oss")
		})
	}
	for provider, section := range second.Sections {
		maps.DeleteFunc(section.Models, func(model string, rows []*sheet.Row) bool {
			// This list writes 0 for a price that it does not know, and has keys that are no models.
			unknown := !rows[0].Rates.Charges() && rows[0].Mode != "moderation"
			return unknown || name.SelfHosted([]byte(provider)) || strings.ContainsAny(model, " *,=#")
		})
		for _, rows := range section.Models {
			rates := rows[0].Rates
			maps.DeleteFunc(rates, func(key string, value float64) bool {
				// Audio that is cheaper than text was copied from an older model's entry.
				return value == 0 && key != "input" || key == "input_audio" && value < rates["input"]
			})
		}
	}
}

// correct adds what the providers publish and the lists lack.
func correct(s *sheet.Sheet) {
	for _, provider := range []string{"google", "vertex"} {
		// The first list covers these names with rules that would catch other models too.
		section := s.Section(provider)
		for model, suffix := range map[string]string{"gemini-2.5-pro": "-preview", "claude-3-5-sonnet": "-v2"} {
			if rows := section.Models[model]; rows != nil {
				section.Claim(model+suffix, clone(rows))
			}
		}
	}
	for provider, section := range s.Sections {
		for model, rows := range section.Models {
			for i, row := range rows {
				if !row.Rates.Charges() {
					continue
				}
				switch {
				case strings.Contains(model, "claude"):
					correctClaude(provider, model, row.Rates, i == len(rows)-1)
				case provider == "openai" || provider == "azure":
					correctOpenAI(model, row.Rates)
				case provider == "google" || provider == "vertex":
					correctGemini(model, row.Rates)
				}
			}
		}
	}
}

var claudeVersion = regexp.MustCompile(`claude-(?:[a-z]+-)?(\d)(?:[-.](\d)\b)?`)

func correctClaude(provider, model string, r sheet.Rates, current bool) {
	version := 0 // 45 is 4.5
	if match := claudeVersion.FindStringSubmatch(model); match != nil {
		version, _ = strconv.Atoi((match[1] + match[2] + "0")[:2])
	}
	switch provider {
	case "anthropic":
		r["tier.batch"], r["region.us"] = 0.5, 1.1
		if strings.Contains(model, "opus") && (version == 48 || version == 50) {
			r["fast"] = 2
		}
	case "vertex", "google":
		if version >= 45 {
			r["region.*"] = 1.1
		}
	case "azure", "bedrock": // Bedrock's ids carry their region, and so do their prices.
	default:
		return
	}
	r["web_search"] = 0.01
	if version >= 46 && current {
		maps.DeleteFunc(r, func(key string, _ float64) bool { return isLong(key) })
	}
}

var openAIWithTools = regexp.MustCompile(`^(ft:)?(gpt-(4o|4\.1|[5-9]|chat)|o\d|codex|computer-use)`)

func correctOpenAI(model string, r sheet.Rates) {
	if strings.HasPrefix(model, "gpt-image") && r["output_image"] == 0 {
		r["output_image"] = r["output"] // These write nothing but images.
	}
	if openAIWithTools.MatchString(model) && !strings.Contains(model, "search-preview") {
		r["web_search"], r["file_search"], r["code_session"] = 0.01, 0.0025, 0.03
	}
}

func correctGemini(model string, r sheet.Rates) {
	switch {
	case r["web_search"]+r["web_search_prompt"] > 0:
	case strings.HasPrefix(model, "gemini-2"):
		r["web_search_prompt"] = 0.035
	case strings.HasPrefix(model, "gemini-3"):
		r["web_search"] = 0.014
	}
}
