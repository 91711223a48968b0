package calendar

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // the proxies of a fleet must agree on midnight, whether or not their images have zones
)

// zones caches the zones that exist, by their names in lower case.
var zones sync.Map

var word = regexp.MustCompile(`[a-z]+`)

// LoadZone finds an IANA zone by its name, or by its name in the wrong letter case. It returns
// the same pointer each time.
func LoadZone(name string) (*time.Location, error) {
	name = strings.TrimSpace(name)
	lower := strings.ToLower(name)
	if zone, ok := zones.Load(lower); ok {
		return zone.(*time.Location), nil
	}
	title := word.ReplaceAllStringFunc(lower, func(w string) string {
		switch w {
		case "us", "utc", "gmt":
			return strings.ToUpper(w)
		case "au", "es", "of":
			return w
		default:
			return strings.ToUpper(w[:1]) + w[1:]
		}
	})
	for _, spelling := range []string{title, name, strings.ToUpper(name)} {
		// The local zone may differ from one proxy to the next.
		if zone, err := time.LoadLocation(spelling); err == nil && lower != "local" && lower != "localtime" {
			cached, _ := zones.LoadOrStore(lower, zone)
			return cached.(*time.Location), nil
		}
	}
	return nil, fmt.Errorf("%q is not an IANA time zone, such as Asia/Tokyo", name)
}
