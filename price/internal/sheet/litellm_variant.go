package sheet

import (
	"fmt"
	"strings"
)

// liteLLMVariant is an entry that prices another entry's model in one region, or at one size
// and quality of image. Its key has these in front of the model: "eu/gpt-4o",
// "hd/1024-x-1024/dall-e-3".
type liteLLMVariant struct {
	model           string
	region, quality string
	width, height   int

	section *Section
	row     *Row
	entry   *liteLLMEntry
}

// cutVariant reports whether a key, without its provider, is a variant's.
func cutVariant(provider, key string) (liteLLMVariant, bool) {
	parts := strings.Split(key, "/")
	n := len(parts) - 1
	v := liteLLMVariant{model: parts[n]}
	switch {
	case n == 0:
		return v, false
	case strings.Contains(parts[n-1], "-x-"):
		v.quality = strings.Join(parts[:n-1], "/")
		_, err := fmt.Sscanf(parts[n-1], "%d-x-%d", &v.width, &v.height)
		return v, err == nil && v.width > 0 && v.height > 0
	case provider == "azure" && (parts[0] == "us" || parts[0] == "eu"):
		v.region = parts[0]
		return v, true
	}
	// Bedrock's other keys with a slash name a data center, a commitment or a number of steps.
	return v, provider == "bedrock" && !strings.HasPrefix(key, "arn:")
}

// apply adds the variant to its model's price, and reports whether it could.
func (v *liteLLMVariant) apply() bool {
	rows := v.section.Models[v.model]
	if v.region != "" {
		return rows != nil && rows[0].Rates.setMultiplier("region."+v.region, v.row.Rates)
	}
	each := v.entry.imagePrice(float64(v.width), float64(v.height))
	if v.width == 0 || each == 0 {
		return false
	}
	if rows == nil {
		v.row.Rates = Rates{}
		rows = []*Row{v.row}
		v.section.Models[v.model] = rows
	}
	key := "image."
	if v.quality != "" {
		key += v.quality + "."
	}
	rows[0].Rates[fmt.Sprintf("%s%dx%d", key, v.width, v.height)] = each
	return true
}
